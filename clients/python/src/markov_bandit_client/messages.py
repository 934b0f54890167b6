"""What goes back and forth in the loop of deciding and rewarding."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self


@dataclass(frozen=True)
class Decision:
    """The arms to play, best first.

    A `fallback` decision was made here and not by the service. It has no `id` or `round`, and
    its rewards are dropped.
    """

    id: str | None
    round: int | None
    arms: tuple[str, ...]
    explored: str | None
    holdout: bool
    created_at: datetime

    @property
    def arm(self) -> str:
        """The best arm, which is the only one when the experiment plays one a round."""
        return self.arms[0]

    @property
    def fallback(self) -> bool:
        return self.id is None

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        return cls(
            id=body["id"],
            round=body["round"],
            arms=tuple(body["arms"]),
            explored=body["explored"],
            holdout=body["holdout"],
            created_at=datetime.fromisoformat(body["created_at"]),
        )


@dataclass(frozen=True)
class Observation:
    """What an arm gave in the past: a `state` for a Markov model, else a `value`."""

    arm: str
    state: str | None = None
    value: float | None = None


@dataclass(frozen=True)
class Reward:
    """What one play gave: a `state`, a `value`, or `skipped` if the arm was not used after all.

    `decision` is a `Decision`, or its `id` when the reward turns up in another process.
    """

    decision: Decision | str | None
    arm: str
    state: str | None = None
    value: float | None = None
    skipped: bool = False

    @property
    def decision_id(self) -> str | None:
        return self.decision.id if isinstance(self.decision, Decision) else self.decision


@dataclass(frozen=True)
class Receipt:
    """What became of the rewards sent. Only an experiment with a fallback has `dropped` ones."""

    accepted: int = 0
    duplicates: int = 0
    late: int = 0
    dropped: int = 0


def outcome_json(outcome: Observation | Reward) -> dict[str, Any]:
    body: dict[str, Any] = {"arm": outcome.arm}
    if outcome.state is not None:
        body["state"] = outcome.state
    if outcome.value is not None:
        body["value"] = float(outcome.value)  # Booleans and numpy's numbers too.
    return body


def reward_json(reward: Reward) -> dict[str, Any]:
    skipped = {"skipped": True} if reward.skipped else {}
    return {"decision_id": reward.decision_id, **outcome_json(reward), **skipped}


def name_list(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"give a list of arm names, such as [{names!r}], not one string")
    return list(names)
