"""What a run talks to: a bare bandit here, or a whole experiment in `experiment_player`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from service.core.analysis.verdict import Assessment, watch
from service.core.bandit import Bandit, Policy
from service.core.model import Model
from service.core.observation import Arrival, ObservedRuns
from service.core.state import ShareBounds
from service.experiments.schemas.policies import PolicySpec
from service.lab.simulation.feedback import Feedback, Rewards
from service.lab.simulation.world import Episode, World

Look = tuple[str, Sequence[int]]
"""A verdict's state, and the leaders that it is about."""


@dataclass(frozen=True)
class Contender:
    """A policy as entered in a comparison. `build` makes a new one from each run's seed.

    `spec` is its `policy` object, if the service offers it.
    """

    policy: str
    label: str
    model: Model
    build: Callable[[int], Policy]
    half_life: float | None = None
    shares: ShareBounds | None = None
    spec: PolicySpec | None = None


@dataclass(frozen=True)
class Run:
    """One contender in one episode, whose verdict will be read `looks` times."""

    world: World
    contender: Contender
    episode: Episode
    feedback: Feedback
    looks: int


class Player(Protocol):
    def decide(self, round_: int, subject: str | None) -> Sequence[int]:
        """The arms of that round, by slot."""

    def report(self, rewards: Rewards) -> None: ...

    def look(self) -> Look: ...


Stage = Callable[[Run], Player]
"""Sets up the player of a run."""


class BanditPlayer:
    """The fast path: the core's `Bandit`, with no experiment around it."""

    def __init__(self, run: Run) -> None:
        contender, seed, arms = run.contender, run.episode.policy_seed(), len(run.world.arms)
        policy, model = contender.build(seed), contender.model
        self._bandit = Bandit(model, policy, arms, run.world.plays, contender.half_life, seed=seed)
        self._bandit.set_shares(contender.shares)
        if run.looks:
            watch(self._bandit)
        self._observed = [ObservedRuns() for _ in range(arms)] if run.feedback.jitter else None

    def decide(self, round_: int, subject: str | None) -> Sequence[int]:
        return self._bandit.decide().arms

    def report(self, rewards: Rewards) -> None:
        bandit, model, observed = self._bandit, self._bandit.model, self._observed
        for arm, play in rewards:
            play.value = model.rewards[play.state] if model.rewards else model.score(play.value)
            bandit.arrived(arm, Arrival(play.round, play.play, "reported", 0, 0, play.value))
            bandit.observe(arm, play, observed[arm].insert(play) if observed else None)

    def look(self) -> Look:
        assessment = Assessment(self._bandit)
        return assessment.verdict.state, assessment.leaders
