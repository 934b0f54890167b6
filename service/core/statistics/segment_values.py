"""Which values of each segment feature are counted apart, and which of those may be named."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from hashlib import blake2b
from typing import Any

from service.core.state import BanditState
from service.core.statistics.base import Statistic

MOST_VALUES = 20
PLACES = 1 + 2 * MOST_VALUES
"""The rest, the first values to come, and values that came later and proved common."""

REST = 0
FEWEST_SUBJECTS = 16
"""A value is stored by name only once at least so many different subjects have had it."""

_CANDIDATES = 128


@dataclass(slots=True)
class _Feature:
    """Values are known by keyed hashes. `seen` has a bit for each of 63 classes of subject."""

    places: dict[str, int] = field(default_factory=dict)
    names: dict[str, Any] = field(default_factory=dict)
    seen: dict[str, int] = field(default_factory=dict)


class SegmentValues(Statistic):
    """Context can be personal, so a rare value is never kept or shown by name.

    The first values to come are counted apart at once, so that a feature with few values is split
    exactly. A later one counts in the rest until it proves common. A part holds one feature.
    """

    name = "segment-values"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._features: defaultdict[int, _Feature] = defaultdict(_Feature)

    def place(self, feature: int, value: str | float | bool | None, subject: str) -> int:
        """Where a subject with that value is counted, from `REST` up to `PLACES`."""
        known, digest = self._features[feature], self._digest(repr(value))
        if digest not in known.names and len(known.names) < MOST_VALUES:
            self.changed.add(feature)
            seen = known.seen.get(digest, 0) | 1 << int(self._digest(subject), 16) % 63
            known.seen[digest] = seen
            if is_common := seen.bit_count() >= FEWEST_SUBJECTS:
                known.names[digest] = value
                del known.seen[digest]
            if is_common or len(known.places) < MOST_VALUES:
                known.places.setdefault(digest, len(known.places) + 1)
            _drop_rare_candidates(known)
        return known.places.get(digest, REST)

    def named(self, feature: int) -> dict[int, Any]:
        """The common values, by place. All other places belong to the rest."""
        known = self._features[feature]
        return {known.places[digest]: value for digest, value in known.names.items()}

    def dump(self, part: int) -> Any:
        return asdict(self._features[part])

    def load(self, part: int, data: Any) -> None:
        self._features[part] = _Feature(**data or {})

    def _digest(self, text: str) -> str:
        return blake2b(text.encode(), key=self.state.secret, digest_size=8).hexdigest()


def _drop_rare_candidates(known: _Feature) -> None:
    """Keeps the more common half, and the newer of equals, so that a new value can still rise."""
    if len(known.names) == MOST_VALUES:
        known.seen.clear()
    elif len(known.seen) > _CANDIDATES:
        ranked = sorted(known.seen.items(), key=lambda entry: entry[1].bit_count())
        known.seen = dict(ranked[_CANDIDATES // 2 :])
