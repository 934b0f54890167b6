"""Many contexts, held as one array a feature."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np

from service.core.policies.contextual.arrays import Flags, Floats, Ints

Features = Mapping[str, Any]

MOST_NAMES = 256
MOST_LIST_NUMBERS = 2048
LARGEST = 1e150
"""Numbers are cut off here, so that their sums and differences stay finite."""
LARGEST_IN_LIST = 1e15
NO_CATEGORY = 0
CATEGORIES: set[type] = {str, bool, np.str_, np.bool_}
LISTS: set[type] = {list, tuple, np.ndarray}

_CATEGORY_WIDTH = 8  # Once it has been encoded as flags.
_MOST_LABELS, _LONGEST_LABEL = 64, 60


def category_code(value: str | bool) -> int:
    """Models know a category by this hash, and never by its text."""
    return crc32(_label(value).encode(errors="replace"), 1) or 1


def _label(value: str | bool) -> str:
    return value if isinstance(value, str) else "true" if value else "false"


@dataclass(slots=True)
class Columns:
    """A name that was sent with values of several kinds has a column of each kind.

    A missing number is NaN, a missing list a row of NaN, and a missing category NO_CATEGORY.
    `labels` has the text of each feature's commonest categories, for the report.
    """

    rows: int
    numbers: dict[str, Floats] = field(default_factory=dict)
    categories: dict[str, Ints] = field(default_factory=dict)
    lists: dict[str, Floats] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, contexts: Sequence[Features]) -> "Columns":
        columns = cls(len(contexts))
        for name, _ in Counter(chain.from_iterable(contexts)).most_common(MOST_NAMES):
            columns.add(name, [context.get(name) for context in contexts])
        return columns

    @classmethod
    def joined(cls, parts: Sequence["Columns"]) -> "Columns":
        """The parts' rows one after another. Past the limits, the rarest features are left out."""
        sizes = [part.rows for part in parts]
        numbers = _join([part.numbers for part in parts], sizes, np.nan, MOST_NAMES)
        categories = _join([part.categories for part in parts], sizes, NO_CATEGORY, MOST_NAMES)
        lists = _join([part.lists for part in parts], sizes, np.nan, MOST_LIST_NUMBERS)
        labels = {code: text for part in parts for code, text in part.labels.items()}
        return cls(sum(sizes), numbers, categories, lists, labels)

    def take(self, rows: Ints | slice) -> "Columns":
        return Columns(
            len(range(self.rows)[rows] if isinstance(rows, slice) else rows),
            {name: column[rows] for name, column in self.numbers.items()},
            {name: column[rows] for name, column in self.categories.items()},
            {name: column[rows] for name, column in self.lists.items()},
            self.labels,
        )

    def widths(self) -> dict[tuple[str, str], int]:
        """About how many numbers a row takes in each column, by kind and name."""
        return (
            {("number", name): 1 for name in self.numbers}
            | {("category", name): _CATEGORY_WIDTH for name in self.categories}
            | {("list", name): column.shape[1] for name, column in self.lists.items()}
        )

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

    def shuffled(self, name: str, order: Ints) -> "Columns":
        """With that one feature's rows in another order."""

        def moved(columns: dict[str, Any]) -> dict[str, Any]:
            return columns | {name: columns[name][order]} if name in columns else columns

        return Columns(self.rows, moved(self.numbers), moved(self.categories), moved(self.lists))

    def add(self, name: str, values: list[Any]) -> None:
        """A feature, given its value in each row."""
        kinds = set(map(type, values)) - {type(None)}
        if number_kinds := kinds - CATEGORIES - LISTS:
            numbers = _only(values, kinds, number_kinds)
            self.numbers[name] = np.array(numbers, float).clip(-LARGEST, LARGEST)
        if kinds & CATEGORIES:
            self._add_categories(name, _only(values, kinds, CATEGORIES))
        if kinds & LISTS:
            self._add_lists(name, _only(values, kinds, LISTS))

    def _add_categories(self, name: str, values: list[Any]) -> None:
        counts = Counter(values)
        counts.pop(None, None)
        codes = {value: category_code(value) for value in counts}
        for value, _ in counts.most_common(_MOST_LABELS):
            self.labels[codes[value]] = _label(value)[:_LONGEST_LABEL]
        self.categories[name] = np.array([codes.get(v, NO_CATEGORY) for v in values], np.uint32)

    def _add_lists(self, name: str, values: list[Any]) -> None:
        room = MOST_LIST_NUMBERS - sum(column.shape[1] for column in self.lists.values())
        if width := min(room, max(len(value) for value in values if value is not None)):
            column = np.full((self.rows, width), np.nan)
            for row, value in enumerate(values):
                if value is not None:
                    column[row, : len(value)] = value[:width]
            self.lists[name] = column.clip(-LARGEST_IN_LIST, LARGEST_IN_LIST).astype(np.float32)


def _only(values: list[Any], present: set[type], wanted: set[type]) -> list[Any]:
    return values if present <= wanted else [v if type(v) in wanted else None for v in values]


def _join(
    parts: list[dict[str, Any]], sizes: list[int], missing: float, room: int
) -> dict[str, Any]:
    rows: Counter[str] = Counter()
    for part, size in zip(parts, sizes, strict=True):
        rows.update(dict.fromkeys(part, size))
    starts = np.cumsum([0, *sizes])
    joined = {}
    for name, _ in rows.most_common():
        pieces = [(at, part[name]) for at, part in zip(starts, parts, strict=False) if name in part]
        shape = max(piece.shape[1:] for _, piece in pieces)
        if (room := room - (shape[0] if shape else 1)) < 0:
            break
        column = joined[name] = np.full((starts[-1], *shape), missing, pieces[0][1].dtype)
        for at, piece in pieces:
            column[(slice(at, at + len(piece)), *map(slice, piece.shape[1:]))] = piece
    return joined
