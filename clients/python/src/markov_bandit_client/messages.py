"""What goes back and forth in the loop of deciding and rewarding."""

import json
import math
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

Json = dict[str, Any]
Context = Mapping[str, Any]
"""Features by name: numbers, strings, booleans, None, or lists or arrays of numbers."""

Reason = Literal["shipped", "override", "audience", "traffic"]
"""Why a decision is not enrolled."""

UNENROLLED = "unenrolled"
"""The id of every decision that is not enrolled."""

_IMMUTABLE = frozenset((str, int, bool, type(None)))


@dataclass(frozen=True)
class Decision:
    """The arms to play, best first.

    `propensities` holds each arm's probability of being put in its slot, where that is known.
    A local decision has no `round`, and names the `version` of the allocation that it was drawn
    from. One that is not `enrolled` has a `reason`, and its rewards are ignored. A
    `fallback` decision has no `id`, and its rewards are dropped.
    """

    id: str | None
    round: int | None
    arms: tuple[str, ...]
    explored: str | None
    holdout: bool
    created_at: datetime
    propensities: tuple[float, ...] | None = None
    version: int | None = None
    reason: Reason | None = None
    payloads: tuple[Any, ...] | None = None

    @property
    def arm(self) -> str:
        """The best arm, which is the only one when the experiment plays one a round."""
        return self.arms[0]

    @property
    def payload(self) -> Any:
        """That arm's payload, or None. Local decisions share it, so do not change it."""
        return self.payloads[0] if self.payloads else None

    @property
    def enrolled(self) -> bool:
        return self.id is not None and self.reason is None

    @property
    def fallback(self) -> bool:
        return self.id is None

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        propensities, payloads = body.get("propensities"), body.get("payloads")
        return cls(
            id=body["id"],
            round=body["round"],
            arms=tuple(body["arms"]),
            explored=body["explored"],
            holdout=body["holdout"],
            created_at=datetime.fromisoformat(body["created_at"]),
            propensities=None if propensities is None else tuple(propensities),
            reason=body.get("reason"),
            payloads=None if payloads is None else tuple(payloads),
        )


@dataclass(frozen=True)
class DecisionRequest:
    """One decision of a batch."""

    subject: str | None = None
    context: Context | None = None
    exclude: Iterable[str] = ()


@dataclass(frozen=True)
class Observation:
    """What an arm gave in the past: a `state` for a Markov model, else a `value`."""

    arm: str
    state: str | None = None
    value: float | None = None
    context: Context | None = None
    metrics: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Reward:
    """What one play gave: a `state`, a `value`, or `skipped` if the arm was not used after all.

    `decision` is a `Decision`, or its `id` when the reward turns up in another process.
    `metrics` are further named numbers, which may also come alone.
    """

    decision: Decision | str | None
    arm: str
    state: str | None = None
    value: float | None = None
    skipped: bool = False
    metrics: Mapping[str, float] | None = None

    @property
    def decision_id(self) -> str | None:
        return self.decision.id if isinstance(self.decision, Decision) else self.decision


@dataclass(frozen=True)
class Event:
    """Something that a subject did, such as an order. An `id` counts once, however often sent.

    Without an `id`, each call that sends it counts. An `at` without a time zone is local time.
    `name` says which metric it adds to; without one it adds to the reward.
    """

    subject: str
    value: float = 1.0
    id: str | None = None
    at: datetime | str | None = None
    name: str | None = None


@dataclass(frozen=True)
class Receipt:
    """What became of the rewards or events sent.

    A local experiment has `queued` them, as has one with a fallback during an outage. Only those
    two have `dropped` any. Those of someone who is not enrolled are `ignored`.
    """

    accepted: int = 0
    duplicates: int = 0
    late: int = 0
    dropped: int = 0
    queued: int = 0
    ignored: int = 0


@dataclass(frozen=True)
class LocalStatus:
    """The counts are of decisions, rewards and events together, in this process.

    `age` is the seconds since the service last confirmed the allocation's `version`. `ignored`
    counts events that were not uploaded because their subjects are not enrolled.
    """

    version: int | None
    age: float | None
    queued: int
    sent: int
    dropped: int
    ignored: int


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def new_key() -> str:
    return uuid.uuid4().hex


def as_request(request: DecisionRequest | Mapping[str, Any]) -> DecisionRequest:
    return DecisionRequest(**request) if isinstance(request, Mapping) else request


def request_json(request: DecisionRequest) -> Json:
    return given(
        exclude=name_list(request.exclude or ()) or None,
        subject=request.subject,
        context=context_json(request.context),
    )


def context_json(context: Context | None) -> Json | None:
    """A copy in plain types, which the caller's later changes cannot reach."""
    if context is None:
        return None
    copy = dict(context)
    for value in copy.values():
        # The trip through JSON costs more than a local decision, and most contexts do not need it.
        if type(value) not in _IMMUTABLE and not (type(value) is float and math.isfinite(value)):
            copy = json.loads(json.dumps(copy, allow_nan=False, default=_from_numpy))
            break
    return copy


def observation_json(observation: Observation | Mapping[str, Any]) -> Json:
    if not isinstance(observation, Mapping):
        observation = given(**vars(observation))
    body = _with_plain_numbers(observation)  # A `previous_state` of None stays: it marks a gap.
    return body | given(context=context_json(body.get("context")))


def reward_json(reward: Reward | Mapping[str, Any]) -> Json:
    if isinstance(reward, Mapping):
        return _with_plain_numbers(reward)
    body: Json = {"decision_id": reward.decision_id, "arm": reward.arm}
    if reward.state is not None:
        body["state"] = reward.state
    if reward.value is not None:
        body["value"] = _number(reward.value)
    if reward.skipped:
        body["skipped"] = True
    if reward.metrics:
        body["metrics"] = _numbers(reward.metrics)
    return body


def event_json(event: Event | Mapping[str, Any]) -> Json:
    body = _with_plain_numbers(given(**(event if isinstance(event, Mapping) else vars(event))))
    if "id" not in body:
        body["id"] = new_key()
    if isinstance(at := body.get("at"), datetime):
        body["at"] = at.astimezone(UTC).isoformat()
    return body


def name_list(names: Iterable[str], kind: str = "arm") -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"give a list of {kind} names, such as [{names!r}], not one string")
    return list(names)


def _with_plain_numbers(fields: Mapping[str, Any]) -> Json:
    body = dict(fields)
    if body.get("value") is not None:
        body["value"] = _number(body["value"])
    if body.get("metrics") is not None:
        body["metrics"] = _numbers(body["metrics"])
    return body


def _numbers(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {name: _number(value) for name, value in metrics.items()}


def _number(value: Any) -> float:
    number = float(value)  # Booleans and numpy's numbers too.
    if not math.isfinite(number):
        raise ValueError(f"a value must be finite, since JSON has no {number}")
    return number


def _from_numpy(feature: Any) -> Any:
    if not hasattr(feature, "tolist"):
        raise TypeError(f"a feature cannot be a {type(feature).__name__}")
    return feature.tolist()
