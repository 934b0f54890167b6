"""What clients that decide for themselves are told."""

from service.api.responses.base import Answer
from service.experiments.schemas.requests import Status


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
    floor: float
    """The least chance that the policy leaves any arm, whatever `min_share` is."""
    min_share: float
    max_share: float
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
    """How long a subject's decision stands, where the unit is the subject."""
    salt: str
    """For draws by subject. It is not the key that hashes stored subjects."""


class AssignmentReceipt(Answer):
    accepted: int
    duplicates: int
    """Ids that were already known, and subjects whose window was already open."""
