"""Training data: contexts as columns, and the newest plays that fit in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Features = Mapping[str, Any]

MOST_ROWS = 100_000
MOST_CELLS = 8_000_000
LARGEST_IN_LIST = 1e15
NO_CATEGORY = 0
CATEGORIES: set[type] = {str, bool, np.str_, np.bool_}
LISTS: set[type] = {list, tuple, np.ndarray}

_LARGEST = 1e150  # Numbers are cut off here, so that their sums and differences stay finite.
_MOST_NAMES, _MOST_LIST_NUMBERS = 256, 2048
_MOST_LABELS, _LONGEST_LABEL = 64, 60
# Columns are dense, so features that few rows have would crowd out rows. They share a fixed width.
_RARE_SHARE, _RARE_WIDTH = 0.01, 64
_CELLS = {"numbers": 1, "categories": 8, "lists": 1}  # A category becomes several flags.


def category_code(value: str | bool, key: bytes) -> int:
    """Models know a category by this hash, and never by its text."""
    return keyed(crc32(_label(value).encode(errors="replace"), 1) or 1, key)


def keyed(checksum: int, key: bytes) -> int:
    """The key is applied to a checksum, so that models stored with plain ones can be converted."""
    return int.from_bytes(blake2b(checksum.to_bytes(4), key=key, digest_size=4).digest()) or 1


def _label(value: str | bool) -> str:
    return value if isinstance(value, str) else "true" if value else "false"


@dataclass(slots=True)
class Columns:
    """Many contexts, as one array a feature, or several if its values are of several kinds.

    A missing number is NaN, a missing list a row of NaN, and a missing category NO_CATEGORY.
    `labels` has the text of each feature's commonest categories, for the report.
    """

    rows: int
    numbers: dict[str, Floats] = field(default_factory=dict)
    categories: dict[str, Ints] = field(default_factory=dict)
    lists: dict[str, Floats] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, contexts: Sequence[Features], key: bytes = b"") -> "Columns":
        columns = cls(len(contexts))
        for name, _ in Counter(chain.from_iterable(contexts)).most_common(_MOST_NAMES):
            columns.add(name, [context.get(name) for context in contexts], key)
        return columns

    @classmethod
    def joined(cls, parts: Sequence["Columns"]) -> "Columns":
        """The parts' rows one after another, with the features that are worth their room."""
        starts = np.cumsum([0, *(part.rows for part in parts)])
        labels = {code: text for part in parts for code, text in part.labels.items()}
        joined = cls(int(starts[-1]), labels=labels)
        for (kind, name), width in _Presence(parts).widths().items():
            column: Any = np.full(joined.rows, np.nan)
            if kind == "categories":
                column = np.full(joined.rows, NO_CATEGORY, np.uint32)
            elif kind == "lists":
                column = np.full((joined.rows, width), np.nan, np.float32)
            for start, part in zip(starts, parts, strict=False):
                if (piece := getattr(part, kind).get(name)) is None:
                    continue
                if kind == "lists":
                    column[start : start + part.rows, : piece.shape[1]] = piece[:, :width]
                else:
                    column[start : start + part.rows] = piece
            getattr(joined, kind)[name] = column
        return joined

    def add(self, name: str, values: list[Any], key: bytes = b"") -> None:
        """Adds a feature, given its value in each row."""
        kinds = set(map(type, values)) - {type(None)}

        def only(wanted: set[type]) -> list[Any]:
            return values if kinds <= wanted else [v if type(v) in wanted else None for v in values]

        if number_kinds := kinds - CATEGORIES - LISTS:
            self.numbers[name] = np.array(only(number_kinds), float).clip(-_LARGEST, _LARGEST)
        if kinds & CATEGORIES:
            self._add_categories(name, only(CATEGORIES), key)
        if kinds & LISTS:
            self._add_lists(name, only(LISTS))

    def take(self, rows: Ints | slice) -> "Columns":
        return Columns(
            len(range(self.rows)[rows] if isinstance(rows, slice) else rows),
            {name: column[rows] for name, column in self.numbers.items()},
            {name: column[rows] for name, column in self.categories.items()},
            {name: column[rows] for name, column in self.lists.items()},
            self.labels,
        )

    def shuffled(self, name: str, order: Ints) -> "Columns":
        """With that one feature's rows in another order."""

        def moved(columns: dict[str, Any]) -> dict[str, Any]:
            return columns | {name: columns[name][order]} if name in columns else columns

        return Columns(self.rows, moved(self.numbers), moved(self.categories), moved(self.lists))

    def has_numbers(self, name: str) -> Flags:
        """The rows in which that feature is a number, or a list of some."""
        found = np.zeros(self.rows, bool)
        if name in self.numbers:
            found |= ~np.isnan(self.numbers[name])
        if name in self.lists:
            found |= ~np.isnan(self.lists[name][:, 0])
        return found

    def described_rows(self) -> int:
        """How many rows have any feature."""
        described = [self.has_numbers(name) for name in self.numbers | self.lists]
        described += [codes != NO_CATEGORY for codes in self.categories.values()]
        return int(np.any(described, axis=0).sum())

    def most_rows(self) -> int:
        """How many such rows a model can be trained on."""
        return _Presence([self]).most_rows()

    def _add_categories(self, name: str, values: list[Any], key: bytes) -> None:
        counts = Counter(values)
        counts.pop(None, None)
        codes = {value: category_code(value, key) for value in counts}
        for value, _ in counts.most_common(_MOST_LABELS):
            self.labels[codes[value]] = _label(value)[:_LONGEST_LABEL]
        self.categories[name] = np.array([codes.get(v, NO_CATEGORY) for v in values], np.uint32)

    def _add_lists(self, name: str, values: list[Any]) -> None:
        lengths = sorted((0 if value is None else len(value) for value in values), reverse=True)
        usual = max(lengths[int(_RARE_SHARE * self.rows)], min(lengths[0], _RARE_WIDTH))
        room = _MOST_LIST_NUMBERS - sum(column.shape[1] for column in self.lists.values())
        if width := min(room, usual):
            column = np.full((self.rows, width), np.nan)
            for row, value in enumerate(values):
                if value is not None:
                    column[row, : len(value)] = value[:width]
            self.lists[name] = column.clip(-LARGEST_IN_LIST, LARGEST_IN_LIST).astype(np.float32)


class _Presence:
    """Counts the rows that have each feature, and each place of a list, to choose what to keep."""

    def __init__(self, parts: Iterable[Columns] = ()) -> None:
        self.rows = 0
        self._counts: dict[tuple[str, str], Ints] = {}
        for part in parts:
            self.add(part)

    def add(self, columns: Columns) -> None:
        self.rows += columns.rows
        for kind in _CELLS:
            for name, column in getattr(columns, kind).items():
                given = column != NO_CATEGORY if kind == "categories" else ~np.isnan(column)
                counts = np.atleast_1d(given.sum(axis=0))
                if (earlier := self._counts.get((kind, name))) is not None:
                    shorter, counts = sorted((earlier, counts), key=len)
                    counts[: len(shorter)] += shorter
                self._counts[kind, name] = counts

    def widths(self) -> dict[tuple[str, str], int]:
        """The places to keep of each feature, by kind and name. The commonest have first claim."""
        room = {"numbers": _MOST_NAMES, "categories": _MOST_NAMES, "lists": _MOST_LIST_NUMBERS}
        spare, widths = _RARE_WIDTH, {}
        for (kind, name), counts in sorted(self._counts.items(), key=lambda item: -item[1][0]):
            common = int(np.count_nonzero(counts >= _RARE_SHARE * self.rows))
            rare = min(len(counts) - common, spare // _CELLS[kind])
            spare -= rare * _CELLS[kind]
            if width := min(common + rare, room[kind]):
                widths[kind, name] = width
                room[kind] -= width
        return widths

    def most_rows(self) -> int:
        cells = sum(_CELLS[kind] * width for (kind, _), width in self.widths().items())
        return min(MOST_ROWS, MOST_CELLS // max(cells, 1))


class Play(NamedTuple):
    """One play and its score. `propensity` is the chance that the arm had, or NaN if unknown."""

    round: int
    context: Features
    arm: int
    score: float
    propensity: float


@dataclass(slots=True)
class Sample:
    """Plays in the order that they were made."""

    contexts: Columns
    rounds: Ints
    arms: Ints
    scores: Floats
    propensities: Floats

    @classmethod
    def of(cls, plays: Sequence[Play], key: bytes = b"") -> "Sample":
        return cls(
            Columns.joined([Columns.of([play.context for play in plays], key)]),
            np.array([play.round for play in plays], np.int64),
            np.array([play.arm for play in plays], np.int64),
            np.array([play.score for play in plays], float),
            np.array([play.propensity for play in plays], float),
        )

    @classmethod
    def newest(cls, pages: Iterable["Sample"], most: int = MOST_ROWS) -> "Sample":
        """Joins pages that come newest first, and reads no more of them than it has room for."""
        kept, presence = [cls.of([])], _Presence()
        for page in pages:
            rows = presence.rows
            presence.add(page.contexts)
            room = min(most, presence.most_rows()) - rows
            if room > 0:
                kept.append(page.take(slice(-room, None)))
            if room <= len(page):
                break
        kept.reverse()
        return cls(
            Columns.joined([page.contexts for page in kept]),
            np.concatenate([page.rounds for page in kept]),
            np.concatenate([page.arms for page in kept]),
            np.concatenate([page.scores for page in kept]),
            np.concatenate([page.propensities for page in kept]),
        )

    def __len__(self) -> int:
        return len(self.arms)

    def take(self, rows: Ints | slice) -> "Sample":
        return Sample(
            self.contexts.take(rows),
            self.rounds[rows],
            self.arms[rows],
            self.scores[rows],
            self.propensities[rows],
        )


def rows_by_arm(arms: Ints) -> dict[int, Ints]:
    order = np.argsort(arms, kind="stable")
    played, starts = np.unique(arms[order], return_index=True)
    return dict(zip(played.tolist(), np.split(order, starts[1:]), strict=False))


def random_rows(count: int, most: int) -> Ints | slice:
    """At most that many rows, at random: taking every nth could miss a repeating pattern."""
    return np.random.default_rng(0).permutation(count)[:most] if count > most else slice(None)
