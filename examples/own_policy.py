"""Compare a policy of your own with the built-in ones. No server is needed.

python examples/own_policy.py [--runs 20] [--rounds 5000]
"""

import argparse
import random
from collections.abc import Set

from markov_bandit import Bandit, Choice, OwnPolicy, simulate


class EpsilonGreedy:
    """Plays the best means, and now and then gives the last slot to the arm whose turn it is."""

    def __init__(self, seed: int, epsilon: float = 0.1) -> None:
        self.seed = seed
        self.epsilon = epsilon

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        means = {
            position: arm.evidence.weighted.mean
            for position, arm in enumerate(bandit.arms)
            if arm.usage.active and arm.evidence.lifetime.count and position not in excluded
        }
        leaders = sorted(means, key=lambda position: -means[position])[: bandit.plays]
        # A draw that follows from the seed and the round would survive a restart.
        explore = random.Random(f"{self.seed} {bandit.round}").random() < self.epsilon
        if explore and challenger not in leaders:
            return [*leaders[:-1], challenger], challenger
        return leaders, None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5000)
    options = parser.parse_args()
    simulation = simulate(
        "komiyama-1",
        [OwnPolicy("epsilon-greedy", EpsilonGreedy), "thompson", "uniform"],
        runs=options.runs,
        rounds=options.rounds,
    )
    for result in simulation.results:
        print(f"{result.label:15} {result.regret_mean:7.1f} ± {result.regret_se or 0:.1f}")


if __name__ == "__main__":
    main()
