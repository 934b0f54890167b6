"""Plays through an experiment's API, as a client would."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from service.lab.simulation.feedback import Rewards
from service.lab.simulation.players import Contender, Look

Json = dict[str, Any]
Call = Callable[[str, Json | None], Any]
"""Sends a body to one of an experiment's routes, such as `decisions`, and returns the answer."""

_ITEMS_PER_REQUEST = 2_000
_COIN_STATES = [{"name": "0", "reward": 0}, {"name": "1", "reward": 1}]


def definition_for(contender: Contender, shared: Mapping[str, Any], seed: int) -> Json:
    """The `shared` fields of an experiment, with what is particular to that contender."""
    definition = {**shared, "half_life_rounds": contender.half_life}
    model, slots = contender.model, contender.model.slots
    if model.family is None and model.rewards:
        states = shared["model"].get("states", _COIN_STATES)
        definition["model"] = {"family": "markov", "states": states}
    definition["slots"] = list(slots) if isinstance(slots, tuple) else slots
    if contender.spec is not None:
        definition["policy"] = policy = contender.spec.model_dump()
        if "seed" in policy and policy["seed"] is None:
            policy["seed"] = seed
    return {field: value for field, value in definition.items() if value is not None}


class ExperimentPlayer:
    def __init__(self, call: Call, definition: Json) -> None:
        self._call = call
        self._names: list[str] = definition["arms"]
        self._positions = {name: position for position, name in enumerate(self._names)}
        states = definition["model"].get("states", ())
        self._state_names = [state["name"] for state in states]
        self._sends_values = not states or any(state.get("up_to") is not None for state in states)
        self._decision_ids: list[str] = []

    def decide(self, round_: int, subject: str | None) -> Sequence[int]:
        decision = self._call("decisions", {} if subject is None else {"subject": subject})
        self._decision_ids.append(decision["id"])
        return [self._positions[name] for name in decision["arms"]]

    def report(self, rewards: Rewards) -> None:
        items = [
            {"decision_id": self._decision_ids[play.round - 1], "arm": self._names[arm]}
            | self._outcome(play.state, play.value)
            for arm, play in rewards
        ]
        self._send("rewards", items)

    def look(self) -> Look:
        report = self._call("report", None)
        return report["verdict"]["state"], [self._positions[name] for name in report["leaders"]]

    def _outcome(self, state: int, value: float) -> Json:
        return {"value": value} if self._sends_values else {"state": self._state_names[state]}

    def _send(self, route: str, items: list[Json]) -> None:
        for start in range(0, len(items), _ITEMS_PER_REQUEST):
            self._call(route, {route: items[start : start + _ITEMS_PER_REQUEST]})
