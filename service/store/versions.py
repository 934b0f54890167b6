"""Telling whether a copy of an experiment in memory is the stored one, or an earlier state of it.

A counter cannot tell: after a failover to a standby that lagged, it counts the same numbers again
for other writes. So each write raises the version by a random step, and equal versions mean equal
states. The row also lists its last few writers, each with the version that it last wrote.
"""

import secrets
from dataclasses import dataclass, field
from random import Random

_STEP_BITS = 24
_WRITERS_KEPT = 8
_random = Random()


def first_version() -> int:
    """Random too, since a failover can also repeat an experiment's id."""
    return _random.getrandbits(40)


@dataclass(slots=True)
class Version:
    """Of one copy. A copy is one writer for as long as it lives, so its writes form a chain."""

    number: int
    writers: dict[str, int]  # The latest last.
    _writer: str = field(default_factory=lambda: secrets.token_hex(6))

    def advance(self) -> None:
        self.number += 1 + _random.getrandbits(_STEP_BITS)
        writers = self.writers
        writers.pop(self._writer, None)
        writers[self._writer] = self.number
        if len(writers) > _WRITERS_KEPT:
            del writers[next(iter(writers))]

    def leads_to(self, writers: dict[str, int]) -> bool:
        """Whether a state with those writers came from this one."""
        last_writer = next(reversed(self.writers), "")
        return writers.get(last_writer, -1) >= self.number
