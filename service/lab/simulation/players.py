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
from service.lab.simulation.feedback import Rewards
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


class Player(Protocol):
    def decide(self, round_: int, subject: str | None) -> Sequence[int]:
        """The arms of that round, by slot."""

    def report(self, rewards: Rewards) -> None: ...

    def watch(self) -> None:
        """Called before the first round if `look` will be. A verdict needs more statistics."""

    def look(self) -> Look: ...


Stage = Callable[[World, Contender, Episode], Player]
"""Sets up the player of one run."""


class BanditPlayer:
    """The fast path: the core's `Bandit`, with no experiment around it."""

    def __init__(self, world: World, contender: Contender, episode: Episode) -> None:
        seed, arms = episode.policy_seed(), len(world.arms)
        self._model = contender.model
        self._bandit = Bandit(
            contender.model,
            contender.build(seed),
            arms,
            world.plays,
            contender.half_life,
            seed=seed,
        )
        self._bandit.set_shares(contender.shares)
        self._observed = [ObservedRuns() for _ in range(arms)]

    def decide(self, round_: int, subject: str | None) -> Sequence[int]:
        return self._bandit.decide().arms

    def report(self, rewards: Rewards) -> None:
        bandit, model = self._bandit, self._model
        for arm, play in rewards:
            play.value = model.rewards[play.state] if model.rewards else model.score(play.value)
            before, after = self._observed[arm].insert(play)
            bandit.arrived(arm, Arrival(play.round, play.play, "reported", 0, 0, play.value))
            bandit.observe(arm, play, (before, after) if after else None)

    def watch(self) -> None:
        watch(self._bandit)

    def look(self) -> Look:
        assessment = Assessment(self._bandit)
        return assessment.verdict.state, assessment.leaders
