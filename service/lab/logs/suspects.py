"""Notices rows and names that are probably not what their author meant."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from service.lab.logs.numbers import readings
from service.lab.logs.table import Table, quoted

_SUMMARY = re.compile(
    r"(.+ )?(sub-?)?totals?( .+)?|sum|summary|average|avg|mean|median|count|overall"
    r"|summe|gesamt(ergebnis|summe)?|totale|totaal|suma|summa|итого|合计|合計"
)
# A mark between digits, or a sign before one, is part of a number: 1.10 and 11.0 differ.
_DECORATION = re.compile(r"(?<=\d)(\W|_)+(?=\d)|^(-)(?=\d)|[^\w+#]|_")
_WARNINGS_SHOWN = 10
_ROWS_OF_A_REAL_ARM = 5


def without_summaries(table: Table, arm: str, state: str) -> tuple[Table, list[str]]:
    """Leaves out rows such as `Total,812`, with a warning for each."""
    arms = list(map(str.strip, table.columns[arm]))
    counts = Counter(arms)
    usual = sorted(counts.values())[len(counts) // 2]
    # A real arm may be called `total`, but then it has about as many rows as the others.
    labels = {name for name in counts if counts[name] <= max(1, usual / 4) and is_summary(name)}
    rows = [row for row, name in enumerate(arms) if name in labels]
    rows += [row for row, name in enumerate(arms) if not name and _is_labelled(table, row)]
    last, warnings = len(arms) - 1, []
    if last not in rows and counts[arms[last]] == 1 and arms[last] and usual >= _ROWS_OF_A_REAL_ARM:
        if ends_in_sum(table.columns[state]):
            rows.append(last)
        else:
            remark = f"the arm {quoted(arms[last])} has only this row; delete it if it is a summary"
            warnings.append(table.at(last, remark))
    kept, left_out = leave_out(table, rows if len(rows) < len(arms) else [])
    return kept, left_out + warnings


def leave_out(table: Table, rows: Sequence[int]) -> tuple[Table, list[str]]:
    if not rows:
        return table, []
    flags, warnings = [True] * len(table.lines), []
    for row in sorted(rows):
        flags[row] = False
        cells = ",".join(cells[row] for cells in table.columns.values())
        warnings.append(table.at(row, f"{quoted(cells)} looks like a summary, and is left out"))
    return table.keep(flags), _shortened(warnings)


def is_summary(label: str) -> bool:
    return _SUMMARY.fullmatch(label.strip(" :=*-.").casefold()) is not None


def _is_labelled(table: Table, row: int) -> bool:
    return any(is_summary(cells[row]) for cells in table.columns.values())


def ends_in_sum(cells: Sequence[str]) -> bool:
    """Whether the last cell is the sum of the others, and larger than any of them."""
    numbers = {cell: next(iter(readings(cell.strip()).values()), 0.0) for cell in set(cells)}
    *values, last = map(numbers.__getitem__, cells)
    largest = max(map(abs, values), default=math.inf)
    return abs(last) > largest and math.isclose(last, sum(values), rel_tol=1e-4)


def failure_warnings(table: Table, column: str) -> list[str]:
    """A load test also times its failed requests, and those are often the quickest."""
    cells = table.columns[column]
    failed = [row for row, cell in enumerate(cells) if cell.strip().lower() in ("false", "0")]
    remark = (
        f"{column} is false here, and in {len(failed):,} rows in all. Their values are read as "
        "they are, so an arm that fails quickly looks good; give failures a high value first"
    )
    return [table.at(failed[0], remark)] if failed else []


def spelling_warnings(table: Table, names: Sequence[str]) -> list[str]:
    """One warning for each set of arms that differ only in spelling. `names` has one a row."""
    warnings = []
    for group in _look_alikes(dict.fromkeys(names)):
        rows = list(map(names.index, group))
        shown = zip(_told_apart(group), map(table.line, rows), strict=True)
        warnings.append(_alike(table, [f"{name} ({line})" for name, line in shown]))
        if len(warnings) == _WARNINGS_SHOWN:
            break
    return warnings


def heading_warnings(table: Table, names: Iterable[str]) -> list[str]:
    """The same for arms that are columns."""
    return _shortened([_alike(table, _told_apart(group)) for group in _look_alikes(names)])


def _alike(table: Table, names: list[str]) -> str:
    listed = f"{', '.join(names[:-1][:_WARNINGS_SHOWN])} and {names[-1]}"
    return f"{table.path}: {listed} differ only in spelling, and are read as different arms"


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


def _shortened(warnings: list[str]) -> list[str]:
    hidden = len(warnings) - _WARNINGS_SHOWN
    return warnings[:_WARNINGS_SHOWN] + [f"and {hidden:,} more of that kind"] * (hidden > 0)
