"""Coverage and width of the report's interval, beside the textbook one for independent rewards.

    python -m benchmarks.interval_coverage [--runs 1000] [--observations 10000]

A run is one arm, started from its stationary law. It counts as covered only if its interval holds
the true mean at every look: after each of the first 100 observations, and then every 2% more.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from service.core.assessment import Assessment
from service.core.bandit import Bandit
from service.core.families.base import Floats
from service.core.families.chains import stationary_law
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.policies.round_robin import RoundRobinKLUCB

Z_95 = 1.959964


@dataclass(frozen=True)
class Case:
    """An arm's true mean and asymptotic variance, and a chain or a sampler for its rewards."""

    name: str
    model: Model
    mean: float
    variance: float
    chain: Floats | None = None
    sampler: Callable[[np.random.Generator, int], Floats] | None = None
    loss: float = 0.0

    def learned(self) -> "Case":
        return replace(self, model=Model(None, self.model.rewards))


@dataclass(frozen=True)
class Measured:
    """Widths are medians at the last look, as multiples of the correct single-look interval's."""

    coverage: float
    width: float
    naive_coverage: float
    naive_last_coverage: float
    naive_width: float


def markov_case(name: str, generator: Floats, rewards: list[float], mean: float) -> Case:
    family = MarkovFamily(generator, rewards)
    variance = float(family.variances(np.array([mean]))[0])
    return Case(name, Model(family, tuple(rewards)), mean, variance, family.member_with_mean(mean))


def two_states(switch: float, mean: float) -> Case:
    generator = np.array([[1 - switch, switch], [switch, 1 - switch]])
    return markov_case(f"Switch rate {switch:g}, mean {mean:g}", generator, [0, 1], mean)


def coin(mean: float) -> Case:
    chain = np.array([[1 - mean, mean]] * 2)
    model = Model(Bernoulli(), (0.0, 1.0))
    return Case(f"Bernoulli, mean {mean:g}", model, mean, mean * (1 - mean), chain)


def cases() -> Iterator[Case]:
    yield from (coin(0.5), coin(0.01))
    yield from (two_states(0.05, 0.5), two_states(0.01, 0.3), two_states(0.01, 0.95))
    yield from (two_states(0.001, 0.5), two_states(0.99, 0.5))
    yield replace(two_states(0.05, 0.7), name="Switch rate 0.05, 90% of rewards lost", loss=0.9)
    yield replace(two_states(0.99, 0.5), name="Switch rate 0.99, 50% of rewards lost", loss=0.5)
    ladder = 0.02 * (np.eye(4, k=1) + np.eye(4, k=-1))
    ladder += np.diag(1 - ladder.sum(axis=1))
    yield markov_case("Birth-death, 4 states, rate 0.02", ladder, [0, 1, 2, 3], 1.8)
    outages = np.array([[0.995, 0.0025, 0.0025], [0.001, 0.499, 0.5], [0.001, 0.5, 0.499]])
    yield markov_case("Rare long outages, 3 states", outages, [0, 0.8, 1], 0.75)
    blocks = np.kron([[0.995, 0.005], [0.005, 0.995]], np.full((2, 2), 0.5))
    yield markov_case("Two regimes of 2 states", blocks, [0, 2, 1, 3], 1.5)
    yield Case("Gaussian", Model(Gaussian(1)), 0, 1, sampler=lambda rng, n: rng.normal(size=n))
    yield Case(
        "Poisson, mean 2",
        Model(Poisson()),
        2,
        2,
        sampler=lambda r, n: r.poisson(2, n).astype(float),
    )
    yield Case("Exponential", Model(Exponential()), 1, 1, sampler=lambda r, n: r.exponential(1, n))


class Runs:
    """Many runs as the arms of one bandit, whose tallies are filled in bulk."""

    def __init__(self, case: Case, runs: int, seed: int) -> None:
        self.bandit = Bandit(case.model, RoundRobinKLUCB(), runs)
        self.count, self.totals, self.squares = 0, np.zeros(runs), np.zeros(runs)
        self._case, self._generator = case, np.random.default_rng(seed)
        states = len(case.model.rewards)
        self._visits = np.zeros((runs, states))
        self._transitions, self._adjacent = np.zeros((2, runs, states, states))
        self._copies = [
            (memoryview(tallied), counted[run].ravel().data)
            for run, arm in enumerate(self.bandit.arms)
            for tallied, counted in (
                (arm.evidence.lifetime.state_counts, self._visits),
                (arm.evidence.lifetime.transitions, self._transitions),
                (arm.evidence.adjacent, self._adjacent),
            )
        ]
        if case.chain is not None:
            self._states = self._generator.choice(states, runs, p=stationary_law(case.chain))
            powers = [np.linalg.matrix_power(case.chain, steps) for steps in range(300)]
            self._cumulative = np.cumsum(powers, axis=-1)[..., :-1]

    def advance_to(self, count: int) -> Bandit:
        while self.count < count:
            sampler = self._case.sampler
            values = sampler(self._generator, len(self.totals)) if sampler else self._step()
            self.totals += values
            self.squares += values**2
            self.count += 1
        for arm, total in zip(self.bandit.arms, self.totals.tolist(), strict=True):
            tally = arm.evidence.lifetime
            tally.count, tally.total, tally.mean = count, total, total / count
        for tallied, counted in self._copies:
            tallied[:] = counted
        return self.bandit

    def _step(self) -> Floats:
        runs, before = np.arange(len(self.totals)), self._states
        plays = np.minimum(self._generator.geometric(1 - self._case.loss, len(runs)), 299)
        chance = self._generator.random((len(runs), 1))
        self._states = after = (chance > self._cumulative[plays, before]).sum(axis=1)
        self._visits[runs, after] += 1
        if self.count:
            self._transitions[runs, before, after] += 1
            self._adjacent[runs, before, after] += plays == 1
        return np.asarray(np.take(self._case.model.rewards, after), dtype=float)


def looks(observations: int, growth: float) -> Iterator[int]:
    count = 1
    while count < observations:
        yield count
        count = max(count + 1, int(count * growth))
    yield observations


def measure(case: Case, runs: int, observations: int, growth: float = 1.02) -> Measured:
    sample = Runs(case, runs, seed=0)
    covered, naive_covered = np.ones((2, runs), dtype=bool)
    for count in looks(observations, growth):
        lows, highs = Assessment(sample.advance_to(count)).estimates.plain_bounds
        covered &= (lows <= case.mean) & (case.mean <= highs)
        means = sample.totals / count
        margins = Z_95 * np.sqrt(np.maximum(sample.squares / count - means**2, 0) / count)
        naive_holds = np.abs(means - case.mean) <= margins
        if count >= 100:  # Nobody would trust the normal approximation sooner.
            naive_covered &= naive_holds
    marginal = float(np.median(sample.squares / observations - means**2))
    variance = (1 - case.loss) * case.variance + case.loss * marginal
    single_look = 2 * Z_95 * np.sqrt(variance / observations)
    return Measured(
        float(covered.mean()),
        float(np.median(highs - lows) / single_look),
        float(naive_covered.mean()),
        float(naive_holds.mean()),
        float(np.median(2 * margins) / single_look),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--observations", type=int, default=10_000)
    options = parser.parse_args()
    print("| Arm | Covered, dynamics known | Width | Covered, learned | Width", end=" ")
    print("| Covered, naive | Naive, last look only | Width |")
    print("|---|" + "--:|" * 7)
    for case in cases():
        known = measure(case, options.runs, options.observations)
        cells = [case.name, f"{known.coverage:.1%}", f"{known.width:.2f}", "", ""]
        if case.chain is not None:
            learned = measure(case.learned(), options.runs, options.observations)
            cells[3:] = f"{learned.coverage:.1%}", f"{learned.width:.2f}"
        cells += f"{known.naive_coverage:.1%}", f"{known.naive_last_coverage:.1%}"
        print("|", " | ".join(cells), f"| {known.naive_width:.2f} |", flush=True)


if __name__ == "__main__":
    main()
