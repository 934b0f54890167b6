"""What a run plays against the arms: a bare bandit, or a whole experiment through its API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from types import MappingProxyType
from typing import Any

import orjson

from service.core.analysis.sums import Setting
from service.core.assessment import Assessment, watch
from service.core.observation import Arrival, Observation, ObservedRuns
from service.experiments.commands.deciding import Decide
from service.experiments.commands.events import TakeEvents
from service.experiments.commands.guarding import EnforceGuardrails
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.in_memory import InMemory
from service.experiments.records import SECOND
from service.experiments.refusals import Refusal
from service.experiments.reporting.metrics import Scorecard
from service.experiments.reporting.report import report
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.events import EventsRequest
from service.experiments.schemas.models import MarkovModel
from service.experiments.schemas.requests import DecisionRequest, RewardsRequest
from service.lab.errors import BadInput
from service.lab.simulation.contenders import Contender, definition_for
from service.lab.simulation.feedback import Feedback, Rewards
from service.lab.simulation.traffic import Group, Visitor
from service.lab.simulation.world import SECRET, Episode, World

Look = tuple[str, Sequence[int]]
"""A verdict's state, and the leaders that it is about."""


@dataclass(frozen=True)
class Run:
    """One contender in one episode, whose verdict will be read `looks` times."""

    world: World
    contender: Contender
    episode: Episode
    feedback: Feedback
    looks: int


class Player(ABC):
    """`retired` has the plays after which a guardrail took an arm out. `segments_differ` says
    whether a segment has been said to differ at any look."""

    retired: Mapping[int, int] = MappingProxyType({})
    segments_differ: bool | None = None

    @abstractmethod
    def decide(self, round_: int, visitor: Visitor) -> Sequence[int]:
        """The arms of that round, by slot."""

    @abstractmethod
    def report(self, rewards: Rewards) -> None: ...

    @abstractmethod
    def look(self) -> Look: ...

    def measure(self, round_: int, arm: int, values: Mapping[str, float]) -> None:
        """A play's further values, which come at once. Only a whole experiment reads them."""
        return


Stage = Callable[[Run], Player]
"""Sets up the player of a run."""


class BanditPlayer(Player):
    """The fast path: the core's `Bandit`, with no experiment around it."""

    def __init__(self, run: Run, setting: Setting | None = None) -> None:
        arms, self._setting = len(run.world.arms), setting or Setting()
        self._bandit = run.contender.bandit(arms, run.world.plays, run.episode.policy_seed())
        if run.looks:
            watch(self._bandit)
        self._observed = [ObservedRuns() for _ in range(arms)] if run.feedback.jitter else None

    def decide(self, round_: int, visitor: Visitor) -> Sequence[int]:
        return self._bandit.decide().arms

    def report(self, rewards: Rewards) -> None:
        bandit, model, observed = self._bandit, self._bandit.model, self._observed
        for arm, play in rewards:
            play.value = model.rewards[play.state] if model.rewards else model.score(play.value)
            bandit.arrived(arm, Arrival(play.round, play.play, "reported", 0, 0, play.value))
            bandit.observe(arm, play, observed[arm].insert(play) if observed else None)

    def look(self) -> Look:
        assessment = Assessment(self._bandit, self._setting)
        return assessment.state, assessment.leaders


Json = dict[str, Any]
Call = Callable[[str, Json | None], Any]
"""Sends a body to one of an experiment's routes, such as `decisions`, and returns the answer."""

_ITEMS_PER_REQUEST = 2_000
_ROUNDS_BETWEEN_GUARDS = 100  # A server checks every few seconds.


class ExperimentPlayer(Player):
    """Like a real client, it sends nothing for a play that earned what its window assumes."""

    def __init__(self, call: Call, definition: Definition, groups: Sequence[Group] = ()) -> None:
        self._call, self._definition, self._groups = call, definition, groups
        self._positions = {name: position for position, name in enumerate(definition.arms)}
        self._states = definition.model.states if isinstance(definition.model, MarkovModel) else []
        self._unreported = None if definition.learns_early else definition.default_outcome()
        self._visits: list[tuple[str, str | None]] = []  # Each round's decision and subject.
        self._event_ids = map(str, count())

    def decide(self, round_: int, visitor: Visitor) -> Sequence[int]:
        decision = self._call("decisions", self._request(visitor))
        self._visits.append((decision["id"], visitor.subject))
        return [self._positions[name] for name in decision["arms"]]

    def report(self, rewards: Rewards) -> None:
        if self._definition.unit == "subject":
            self._send("events", [self._event(play) for _, play in rewards if play.value])
        else:
            told = (each for each in rewards if (each[1].state, each[1].value) != self._unreported)
            self._send("rewards", [self._reward(arm, play) for arm, play in told])

    def measure(self, round_: int, arm: int, values: Mapping[str, float]) -> None:
        decision_id, subject = self._visits[round_ - 1]
        if self._definition.unit == "subject":
            named = ({"name": name, "value": value} for name, value in values.items())
            events = [{"id": next(self._event_ids), "subject": subject, **each} for each in named]
            self._send("events", events)
        elif values:
            play = {"decision_id": decision_id, "arm": self._definition.arms[arm]}
            self._send("rewards", [{**play, "metrics": values}])

    def look(self) -> Look:
        report = self._call("report", None)
        return report["verdict"]["state"], [self._positions[name] for name in report["leaders"]]

    def _request(self, visitor: Visitor) -> Json:
        if visitor.subject is None:
            return {}
        group = self._groups[visitor.group]
        exclude = [self._definition.arms[arm] for arm in group.exclude]
        covariate = self._definition.covariate
        context = group.context | ({covariate: visitor.factor} if covariate else {})
        request = {"subject": visitor.subject, "exclude": exclude, "context": context}
        return {field: value for field, value in request.items() if value}

    def _event(self, play: Observation) -> Json:
        _, subject = self._visits[play.round - 1]
        return {"id": next(self._event_ids), "subject": subject, "value": play.value}

    def _reward(self, arm: int, play: Observation) -> Json:
        decision_id, _ = self._visits[play.round - 1]
        reward = {"decision_id": decision_id, "arm": self._definition.arms[arm]}
        # A value other than its state's reward is a measurement, which the service sorts itself.
        if self._states and self._states[play.state].reward == play.value:
            return {**reward, "state": self._states[play.state].name}
        return {**reward, "value": play.value}

    def _send(self, route: str, items: list[Json]) -> None:
        for start in range(0, len(items), _ITEMS_PER_REQUEST):
            self._call(route, {route: items[start : start + _ITEMS_PER_REQUEST]})


class Shipped(Player):
    """What follows a stop: the leaders for everyone, and another arm where one is excluded."""

    def __init__(self, world: World, look: Look) -> None:
        self._look = look
        ranked = list(dict.fromkeys([*look[1], *range(len(world.arms))]))
        self._by_group = [
            [arm for arm in ranked if arm not in group.exclude][: world.plays]
            for group in world.groups
        ]

    def decide(self, round_: int, visitor: Visitor) -> Sequence[int]:
        return self._by_group[visitor.group]

    def report(self, rewards: Rewards) -> None:
        """Nothing is learned any more."""

    def look(self) -> Look:
        return self._look


@dataclass(frozen=True)
class MemoryStage:
    """Sets up each run as a whole experiment, in memory and on a simulated clock.

    `shared` is the definition that every contender starts from.
    """

    shared: Definition
    seconds_per_round: float

    def __call__(self, run: Run) -> Player:
        seed = run.episode.policy_seed()
        definition = definition_for(run.contender, self.shared, seed)
        service = InMemory(definition, int(run.episode.generator(SECRET).integers(2**63)))
        if run.contender.spec is None:  # No definition can name a baseline or a user's policy.
            service.experiment.bandit.set_policy(run.contender.build(seed), checked=True)
        return _MemoryPlayer(service, definition, run.world.groups, self.seconds_per_round)


class _MemoryPlayer(ExperimentPlayer):
    def __init__(
        self,
        service: InMemory,
        definition: Definition,
        groups: Sequence[Group],
        seconds_per_round: float,
    ) -> None:
        super().__init__(self._answer, definition, groups)
        self._service, self._seconds_per_round, self._now = service, seconds_per_round, 0
        self.retired: dict[int, int] = {}

    def decide(self, round_: int, visitor: Visitor) -> Sequence[int]:
        self._now = round(round_ * self._seconds_per_round * SECOND)
        self._service.close_windows(self._now)
        experiment = self._service.experiment
        if round_ % _ROUNDS_BETWEEN_GUARDS == 0 and experiment.measures:
            self._service.run(EnforceGuardrails(), self._now)
            for arm in experiment.settings.retired:
                self.retired.setdefault(arm, experiment.bandit.arms[arm].usage.plays)
        return super().decide(round_, visitor)

    def look(self) -> Look:
        if self._definition.segments and not self.segments_differ:
            segments = Scorecard(self._service.experiment).describe_segments()["segments"]
            self.segments_differ = any(segment["differs"] for segment in segments)
        return super().look()

    def _answer(self, route: str, body: Json | None) -> Any:
        run, now = self._service.run, self._now
        try:
            match route:
                case "decisions":
                    decision = run(Decide(DecisionRequest.model_validate(body)), now)
                    return orjson.loads(memoryview(decision))
                case "rewards":
                    return run(TakeRewards(RewardsRequest.model_validate(body)), now)
                case "events":
                    return run(TakeEvents(EventsRequest.model_validate(body)), now)
        except Refusal as refusal:
            raise BadInput(f"the experiment refused its {route}: {refusal.detail}") from None
        return report(self._service.experiment, now)
