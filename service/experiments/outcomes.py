"""Between the states and values that clients name and the numbers that a bandit learns from."""

import math
from bisect import bisect_left
from typing import Any

from service.core.errors import InvalidModel
from service.core.observation import NO_STATE
from service.experiments.schemas.models import (
    AmountModel,
    BernoulliModel,
    Goal,
    MarkovModel,
    ModelSpec,
    PoissonModel,
)

Outcome = tuple[int, float | None]
"""A state's position, and the value as the user gave it or else the state's reward."""

SKIPPED: Outcome = (NO_STATE, None)
DROPPED: Outcome = (-2, None)
"""A play that the service itself set aside. Unlike a skipped one, it is no part of the lift."""


class BadOutcome(Exception):
    def __init__(self, field: str, detail: str) -> None:
        super().__init__(detail)
        self.field = field
        self.detail = detail

    def at(self, pointer: str) -> tuple[str, str]:
        return f"{pointer}/{self.field}", self.detail


class Outcomes:
    def __init__(self, model: ModelSpec, goal: Goal = "maximize") -> None:
        self._model, self._is_binary = model, isinstance(model, BernoulliModel)
        states = model.states if isinstance(model, MarkovModel) else []
        self._names = [state.name for state in states]
        self._by_name = {state.name: (index, state.reward) for index, state in enumerate(states)}
        limits = [math.inf if state.up_to is None else state.up_to for state in states]
        self._by_limit = sorted(range(len(states)), key=limits.__getitem__)
        self._limits = sorted(limits) if min(limits, default=math.inf) < math.inf else []
        self._sign = -1.0 if goal == "minimize" else 1.0
        self._scores = [self._sign * state.reward + 0.0 for state in states]
        self._cap: float = getattr(model, "cap", None) or math.inf
        self._least = 0.0 if isinstance(model, AmountModel | PoissonModel) else -math.inf

    def score(self, state: int, value: float) -> float:
        """What the bandit learns from an outcome, as `Model.score` has it."""
        if self._scores:
            return self._scores[state]
        return self._sign * (value if value < self._cap else self._cap) + 0.0

    def read(self, state: str | None, value: float | None) -> tuple[int, float]:
        if value is None and state in self._by_name:
            return self._by_name[state]
        model = self._model
        if isinstance(model, MarkovModel):
            return self.read_state(state, "state") if value is None else self._level(state, value)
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

    def read_event(self, value: float) -> float:
        """A negative value is a refund. Under Bernoulli, an event's size does not matter."""
        if self._is_binary:
            return -1.0 if value < 0 else 1.0
        if value < self._least:
            return -self.read(None, -value)[1]
        return self.read(None, value)[1]

    def counts_event(self, value: float) -> bool:
        """A refund does not undo a conversion."""
        return value >= 0 or not self._is_binary

    def of_events(self, total: float) -> tuple[int, float]:
        if self._is_binary:
            return 1, 1.0
        return NO_STATE, max(total, self._least)

    def score_of_event(self, value: float) -> float:
        """Taken by itself, so a refund is not floored."""
        return self.score(1, value) if self._scores else self.score(NO_STATE, value)

    def _level(self, state: str | None, value: float) -> tuple[int, float]:
        if not self._limits:
            raise BadOutcome(
                "value", "a Markov model takes `state`, not `value`, unless its states have `up_to`"
            )
        if state is not None or isinstance(value, bool):
            raise BadOutcome("value", "give either a `state`, or a number as the `value`")
        return self._by_limit[bisect_left(self._limits, value)], float(value)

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
