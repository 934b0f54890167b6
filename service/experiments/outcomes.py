"""Between the states and values that clients name and the numbers that a bandit learns from."""

from typing import Any

from service.core.errors import InvalidModel
from service.core.observation import NO_STATE
from service.experiments.schemas.models import BernoulliModel, MarkovModel, ModelSpec

Outcome = tuple[int, float | None]
"""A state's position and its reward."""

SKIPPED: Outcome = (NO_STATE, None)


class BadOutcome(Exception):
    def __init__(self, field: str, detail: str) -> None:
        super().__init__(detail)
        self.field = field
        self.detail = detail

    def at(self, pointer: str) -> tuple[str, str]:
        return f"{pointer}/{self.field}", self.detail


class Outcomes:
    def __init__(self, model: ModelSpec) -> None:
        self._model = model
        states = model.states if isinstance(model, MarkovModel) else []
        self._names = [state.name for state in states]
        self._by_name = {state.name: (index, state.reward) for index, state in enumerate(states)}

    def read(self, state: str | None, value: float | None) -> tuple[int, float]:
        if value is None and state in self._by_name:
            return self._by_name[state]
        model = self._model
        if isinstance(model, MarkovModel):
            if value is not None:
                raise BadOutcome("value", "a Markov model takes `state`, not `value`")
            return self.read_state(state, "state")
        if state is not None:
            raise BadOutcome("state", f"the {model.family} family takes `value`, not `state`")
        if value is None:
            raise BadOutcome("value", "give the reward's value")
        if isinstance(value, bool) and not isinstance(model, BernoulliModel):
            raise BadOutcome("value", f"the {model.family} family takes a number")
        try:
            return model.state_of(value), float(value)
        except InvalidModel as error:
            raise BadOutcome("value", str(error)) from None

    def read_state(self, state: str | None, field: str) -> tuple[int, float]:
        if state in self._by_name:
            return self._by_name[state]
        if not self._names:
            raise BadOutcome(field, f"the {self._model.family} family has no states")
        known = ", ".join(map(repr, self._names[:8])) + (", …" if len(self._names) > 8 else "")
        problem = "give the state" if state is None else f"unknown state {state!r}"
        raise BadOutcome(field, f"{problem}; the states are {known}")

    def describe(self, outcome: Outcome | None) -> dict[str, Any]:
        state, value = outcome or SKIPPED
        return {
            "state": self._names[state] if self._names and value is not None else None,
            "value": value,
        }
