"""Notices rows and names that are probably not what their author meant."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

from service.lab.logs.cells import as_quantity, readings
from service.lab.logs.table import Table, quoted

_SUMMARY = re.compile(
    r"(.+ )?(sub-?)?totals?( .+)?|sum|summary|average|avg|mean|median|count|overall"
    r"|summe|gesamt(ergebnis|summe)?|totale|totaal|suma|summa|итого|合计|合計"
)
# A mark between digits, or a sign before one, is part of a number: 1.10 and 11.0 differ.
_DECORATION = re.compile(r"(?<=\d)(\W|_)+(?=\d)|^(-)(?=\d)|[^\w+#]|_")
_WARNINGS_SHOWN = 10
_ROWS_OF_A_REAL_ARM = 5
_ROWS_OF_A_CLOCK = 8
_LONGEST_LABEL = 30


def without_summaries(table: Table, arm: str, state: str | None = None) -> Table:
    """Leaves out rows such as `Total,812` from a table with one play a row."""
    arms = list(map(str.strip, table.columns[arm]))
    counts = Counter(arms)
    usual = sorted(counts.values())[len(counts) // 2]
    # A real arm may be called `total`, but then it has about as many rows as the others.
    labels = {name for name in counts if counts[name] <= max(1, usual / 4) and is_summary(name)}
    rows = [row for row, name in enumerate(arms) if name in labels]
    rows += [row for row, name in enumerate(arms) if not name and _is_labelled(table, row)]
    last = len(arms) - 1
    if last not in rows and counts[arms[last]] == 1 and arms[last] and usual >= _ROWS_OF_A_REAL_ARM:
        if state and _ends_in_sum(table.columns[state]):
            rows.append(last)
        else:
            remark = f"the arm {quoted(arms[last])} has only this row; delete it if it is a summary"
            table.warn(last, remark)
    return _leave_out(table, rows if len(rows) < len(arms) else [])


def without_wide_summaries(table: Table, arms: Sequence[str], time: str | None) -> Table:
    """The same for a table with a column for each arm."""
    labels = table.columns[time or arms[0]]
    summaries = set(filter(is_summary, set(labels)))
    rows = [row for row, label in enumerate(labels) if label in summaries]
    rows = rows if len(rows) == len(summaries) else []
    # The first column may hold prompts, so there only the last rows count.
    rows += takewhile(lambda row: is_summary(table.labels[row]), reversed(range(len(table))))
    if 0 < len(set(rows)) < len(table):
        return _leave_out(table, list(set(rows)))
    # An arm that is always 0 has a sum of 0, which proves nothing either way.
    moving = [table.columns[arm] for arm in arms if len(set(table.columns[arm])) > 2]
    return _leave_out(table, [len(table) - 1] if moving and all(map(_ends_in_sum, moving)) else [])


def _leave_out(table: Table, rows: Sequence[int]) -> Table:
    for row in sorted(rows)[:_WARNINGS_SHOWN]:
        cells = ",".join(cells[row] for cells in table.columns.values())
        table.warn(row, f"{quoted(cells)} looks like a summary, and is left out")
    if len(rows) > _WARNINGS_SHOWN:
        table.warn(None, f"{len(rows) - _WARNINGS_SHOWN:,} more such rows are left out")
    dropped = set(rows)
    return table.keep([row not in dropped for row in range(len(table))]) if rows else table


def is_summary(label: str) -> bool:
    is_short = len(label) <= _LONGEST_LABEL  # A prompt may well have the word "total" in it.
    return is_short and _SUMMARY.fullmatch(label.strip(" :=*-.").casefold()) is not None


def _is_labelled(table: Table, row: int) -> bool:
    return any(is_summary(cells[row]) for cells in (table.labels, *table.columns.values()))


def _ends_in_sum(cells: Sequence[str]) -> bool:
    """Whether the last cell is the sum of the others, and larger than any of them."""
    numbers = {cell: _number(cell, 0.0) for cell in set(cells)}
    *values, last = map(numbers.__getitem__, cells)
    largest = max(map(abs, values), default=math.inf)
    return abs(last) > largest and math.isclose(last, sum(values), rel_tol=1e-4)


def _number(cell: str, otherwise: float) -> float:
    quantity = as_quantity(cell.strip())
    return next(iter(readings(quantity.digits).values())) if quantity else otherwise


def warn_of_failures(table: Table, column: str) -> None:
    """A load test also times its failed requests, and those are often the quickest."""
    cells = table.columns[column]
    if failed := [row for row, cell in enumerate(cells) if cell.strip().lower() in ("false", "0")]:
        table.warn(
            failed[0],
            f"{column} is false here, and in {len(failed):,} rows in all. Their values are read as "
            "they are, so an arm that fails quickly looks good; give failures a high value first",
        )


def warn_of_odd_columns(table: Table, arms: Iterable[str]) -> None:
    """For columns that are read as arms, and may be something else."""
    for arm in arms:
        cells = table.columns[arm]
        numbers = (_number(cell, math.nan) for cell in cells)
        if len(cells) >= _ROWS_OF_A_CLOCK and all(a < b for a, b in pairwise(numbers)):
            remedy = "if it is the time or the step, name it with --time-column"
            table.warn(
                None, f"the column {quoted(arm)} only rises, yet is read as an arm; {remedy}"
            )
        elif is_summary(arm):
            remedy = "if it is a summary of the others, leave it out with --ignore-column"
            table.warn(None, f"the column {quoted(arm)} is read as an arm; {remedy}")


def warn_of_spellings(table: Table, names: Sequence[str], by_row: bool = True) -> None:
    """Warns of arms that differ only in spelling. With `by_row`, `names` has one for each row."""
    for group in _look_alikes(dict.fromkeys(names))[:_WARNINGS_SHOWN]:
        *shown, last = (
            f"{text} ({table.line(names.index(name))})" if by_row else text
            for name, text in zip(group[:_WARNINGS_SHOWN], _told_apart(group), strict=False)
        )
        listed = f"{', '.join(shown)} and {last}"
        table.warn(None, f"{listed} differ only in spelling, and are read as different arms")


def spelling_key(name: str) -> str:
    """The name without case, accents, width, spaces and punctuation."""
    letters = unicodedata.normalize("NFKD", name).casefold()
    # Outside this block of accents, a combining mark can be a letter's vowel.
    marks = "".join(
        char for char in letters if unicodedata.category(char)[0] == "M" and char > "\u036f"
    )
    bare = _DECORATION.sub(lambda found: found[2] or "." * bool(found[1]), letters)
    return bare + marks or letters.strip()


def _look_alikes(names: Iterable[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[spelling_key(name)].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _told_apart(names: list[str]) -> list[str]:
    """Quotes names, with escapes if two of them would look the same on a screen."""
    looks = {unicodedata.normalize("NFC", name) for name in names}
    return list(map(quoted if len(looks) == len(names) else ascii, names))
