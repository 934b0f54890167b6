"""What clients that decide for themselves are told."""

from typing import Any

from service.api.responses.base import Answer
from service.experiments.schemas.definition import Status


class Allocation(Answer):
    version: int
    """Grows with each change. Assignments name it."""
    status: Status
    plays: int
    arms: list[str]
    """The active ones."""
    weights: list[float]
    """Each arm's chance of being in a decision that excludes none, outside the holdout."""
    raw_weights: list[float]
    """The same before `floor` and the shares. Chances under exclusions follow from these."""
    floor: float | list[float]
    """The least chance that exploring gives an arm. It gives way to the shares."""
    min_share: float | list[float]
    max_share: float | list[float]
    """Each of these three is one number, or one for each of `arms`."""
    order: list[int]
    """Indices into `arms`, in the order of the draw: best first, if `plays` is above 1."""
    mixing: float
    """The chance that the drawn arms are rotated among the slots."""
    slot_ranks: list[int] | None
    """By slot, which of the drawn arms goes there. Null if the first goes first, and so on."""
    retired_arms: list[str]
    holdout_share: float
    holdout_arms: list[str]
    sticky_seconds: float | None
    subject_seconds: float | None
    """The reward window, where the unit is the subject."""
    salt: str
    """For draws by subject. It is not the key that hashes stored subjects."""
    traffic: float
    highest_traffic: float
    """That it has ever had. A subject whose draw is above it has never been enrolled."""
    audience: dict[str, list[str | bool | float | None]] | None
    overrides: dict[str, str] | None
    payloads: dict[str, Any] | None
    default_arms: list[str]
    """The active arms, in the order in which those who are not enrolled get them."""


class Standing(Answer):
    id: str
    """Of the assignment that this enrolment stands against."""
    arms: list[str]
    holdout: bool
    enrolment: int
    """Draw the subject's next enrolment with a higher number."""
    seconds: float | None
    """Until the subject may be enrolled afresh. Null if it never may."""


class AssignmentReceipt(Answer):
    accepted: int
    duplicates: int
    """Ids that were already known, and subjects who were already enrolled."""
    ignored: int
    """Those that came while the experiment was shipped."""
    standing: list[Standing]
    """With the `unit` subject, the enrolments of the subjects among the duplicates."""
