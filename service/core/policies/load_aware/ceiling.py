"""The load at which an arm refuses plays, though it is up."""

from dataclasses import dataclass

_FAILURES_OF_AN_OUTAGE = 2
_ROUNDS_TO_RETRY = 500


@dataclass(slots=True)
class Ceiling:
    """A quick failure at a load that the arm has never borne is taken for a refusal.

    Taken for an outage, it would bench the arm just when its capacity is needed most.
    """

    proven: int = 0  # The highest load that a play has met and succeeded.
    limit: int = 0  # The lowest that was refused, or 0.
    refused_in: int = 0

    def is_reached(self, load: int) -> bool:
        return 0 < self.limit <= load

    def retry_is_due(self, load: int, round_: int) -> bool:
        return load == self.limit and round_ - self.refused_in > _ROUNDS_TO_RETRY

    def succeeded(self, load: int) -> None:
        if load > self.proven:
            self.proven = load
        if load >= self.limit:
            self.limit = 0

    def explains(self, load: int, quick: bool, streak: int, round_: int) -> bool:
        """Learns from a failure that followed `streak` others. True if it was a refusal."""
        if quick and load > self.proven:
            self.limit, self.refused_in = min(self.limit or load, load), round_
            return True
        if streak >= _FAILURES_OF_AN_OUTAGE:
            self.limit = 0
        elif load and not streak:
            self.proven = min(self.proven, load - 1)  # Its capacity may have shrunk.
        return False
