"""The peers, each as its own documentation drives it: one round on Bernoulli arms.

Every function takes the arms' endless rewards, and returns a function that plays one round.
"""

import contextlib
import io
import random
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any

import scipy.special

Rewards = Sequence[Iterator[int]]
Round = Callable[[], None]


def river_ucb(rewards: Rewards) -> Round:
    return _river(import_module("river.bandit").UCB(delta=1, seed=0), rewards)


def river_thompson(rewards: Rewards) -> Round:
    belief = import_module("river.proba").Beta()
    return _river(import_module("river.bandit").ThompsonSampling(belief, seed=0), rewards)


def _river(policy: Any, rewards: Rewards) -> Round:
    arms = list(range(len(rewards)))

    def play() -> None:
        arm = policy.pull(arms)
        policy.update(arm, next(rewards[arm]))

    return play


def vowpal_wabbit(rewards: Rewards) -> Round:
    arms = range(len(rewards))
    workspace = import_module("vowpalwabbit").Workspace(f"--cb_explore {len(arms)}", quiet=True)
    choices = random.Random(0).choices

    def play() -> None:
        chances = workspace.predict("| x")
        (arm,) = choices(arms, chances)
        workspace.learn(f"{arm + 1}:{-next(rewards[arm])}:{chances[arm]} | x")

    return play


def mabwiser_ucb1(rewards: Rewards) -> Round:
    return _mabwiser("UCB1", rewards)


def mabwiser_thompson(rewards: Rewards) -> Round:
    return _mabwiser("ThompsonSampling", rewards)


def _mabwiser(name: str, rewards: Rewards) -> Round:
    mab, arms = import_module("mabwiser.mab"), list(range(len(rewards)))
    policy = mab.MAB(arms, getattr(mab.LearningPolicy, name)(), seed=0)
    policy.fit(arms, [next(each) for each in rewards])

    def play() -> None:
        arm = policy.predict()
        policy.partial_fit([arm], [next(rewards[arm])])

    return play


def smpybandits_klucb(rewards: Rewards) -> Round:
    return _smpybandits("klUCB", rewards)


def smpybandits_thompson(rewards: Rewards) -> Round:
    return _smpybandits("Thompson", rewards)


def _smpybandits(name: str, rewards: Rewards) -> Round:
    vars(scipy.special)["btdtri"] = scipy.special.betaincinv  # It imports SciPy's former name.
    with contextlib.redirect_stdout(io.StringIO()):
        policy = getattr(import_module("SMPyBandits.Policies"), name)(len(rewards))
    policy.startGame()

    def play() -> None:
        arm = policy.choice()
        policy.getReward(arm, next(rewards[arm]))

    return play


PEERS: dict[str, Callable[[Rewards], Round]] = {
    "river UCB": river_ucb,
    "river Thompson": river_thompson,
    "Vowpal Wabbit --cb_explore": vowpal_wabbit,
    "MABWiser UCB1": mabwiser_ucb1,
    "MABWiser Thompson": mabwiser_thompson,
    "SMPyBandits klUCB": smpybandits_klucb,
    "SMPyBandits Thompson": smpybandits_thompson,
}
