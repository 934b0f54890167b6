"""Arms to play when the service cannot say."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from markov_bandit_client.messages import Decision, name_list

_FAILURES_BEFORE_RESTING = 3  # One slow answer is no outage.


@dataclass(frozen=True)
class Fallback:
    """Keeps an outage, or a pause, from breaking the caller's request.

    Args:
        arms: The arms to play in the meantime, best first.
        plays: How many of them make a decision; all by default. Spare ones replace excluded ones.
        after: Seconds to wait for the service, retries included, before doing without it.
        recheck: After three such failures in a row, seconds for which decisions fall back at
            once, without asking.
    """

    arms: Sequence[str]
    plays: int | None = None
    after: float = 0.5
    recheck: float = 2.0

    def __post_init__(self) -> None:
        if not name_list(self.arms):
            raise ValueError("a fallback needs at least one arm")
        if self.plays is not None and not 1 <= self.plays <= len(self.arms):
            raise ValueError(f"a fallback's plays must be from 1 to its {len(self.arms)} arms")
        if not self.after > 0:
            raise ValueError("a fallback's `after` must be a positive number of seconds")

    def decision(self, exclude: Sequence[str]) -> Decision | None:
        """The decision to use, or None if every arm is excluded."""
        arms = tuple(arm for arm in self.arms if arm not in exclude)[: self.plays]
        return Decision(None, None, arms, None, False, datetime.now(UTC)) if arms else None


class Breaker:
    """Spares callers the wait for a service that keeps failing."""

    def __init__(self) -> None:
        self._failures = 0
        self._ask_again_at = 0.0

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._ask_again_at

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self, rest: float) -> None:
        self._failures += 1
        if self._failures >= _FAILURES_BEFORE_RESTING:
            self._ask_again_at = time.monotonic() + rest
