"""How local decisions are set up, and how they are doing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Local:
    """Give one as `local=`, in place of True, to change a default.

    Args:
        poll: Seconds between requests for the allocation.
        upload: Seconds between uploads. A backlog is sent without pause.
        queue: How many decisions, rewards and events may wait. Later ones are dropped.
        subjects: How many subjects' decisions to remember, for `sticky_seconds` and for
            `unit: subject`. The oldest are forgotten first.
    """

    poll: float = 1.0
    upload: float = 0.2
    queue: int = 100_000
    subjects: int = 100_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise ValueError(f"`{name}` of local decisions must be positive, not {value}")
