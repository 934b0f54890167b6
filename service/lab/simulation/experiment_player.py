"""Plays through an experiment's API, as a client would."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from service.core.observation import Observation
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.models import MarkovModel
from service.lab.simulation.feedback import Rewards
from service.lab.simulation.players import Look

Json = dict[str, Any]
Call = Callable[[str, Json | None], Any]
"""Sends a body to one of an experiment's routes, such as `decisions`, and returns the answer."""

_ITEMS_PER_REQUEST = 2_000


class ExperimentPlayer:
    """Like a real client, it sends nothing for a play that earned what its window assumes."""

    def __init__(self, call: Call, definition: Definition) -> None:
        self._call, self._definition = call, definition
        self._positions = {name: position for position, name in enumerate(definition.arms)}
        self._states = definition.model.states if isinstance(definition.model, MarkovModel) else []
        self._unreported = None if definition.learns_early else definition.default_outcome()
        self._visits: list[tuple[str, str | None]] = []  # Each round's decision and subject.
        self._event_ids = map(str, count())

    def decide(self, round_: int, subject: str | None) -> Sequence[int]:
        decision = self._call("decisions", {} if subject is None else {"subject": subject})
        self._visits.append((decision["id"], subject))
        return [self._positions[name] for name in decision["arms"]]

    def report(self, rewards: Rewards) -> None:
        if self._definition.unit == "subject":
            self._send("events", [self._event(play) for _, play in rewards if play.value])
        else:
            told = (each for each in rewards if (each[1].state, each[1].value) != self._unreported)
            self._send("rewards", [self._reward(arm, play) for arm, play in told])

    def look(self) -> Look:
        report = self._call("report", None)
        return report["verdict"]["state"], [self._positions[name] for name in report["leaders"]]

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
