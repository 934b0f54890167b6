"""Reads columns of text out of a CSV, JSON Lines or Parquet file."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import TextIOWrapper
from itertools import chain, compress, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import orjson

from service.experiments.reporting.csv_escaping import unescape_cell
from service.lab.errors import BadInput

EXPORT_COLUMNS = ("arm", "state", "value", "play", "status", "decision_id")

ChooseColumns = Callable[[Sequence[str]], Sequence[str]]
"""Given the keys of a header's names, the names of the columns to read."""

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_LONGEST_CELL = 4 << 20  # An exported context can pass the csv module's own limit.
_MOST_LATER_KEYS = 1000
_MARKDOWN_FENCE = "```"
_PARQUET_MAGIC = b"PAR1"

_Rows = Iterator[tuple[int, list[str]]]
"""The header and then each row, with the number of the line that it starts on."""


@dataclass(frozen=True, slots=True)
class Table:
    """Columns of text, and the line that each row starts on. Only CSV has a delimiter.

    `exported` marks an experiment's export. Its cells are exact, so no space may be trimmed.
    `labels` is the file's first column, read or not, where a spreadsheet writes `Total`.
    Tables that are made from this one add to the same `warnings`.
    """

    path: Path
    delimiter: str
    lines: list[int]
    columns: dict[str, list[str]]
    labels: list[str]
    exported: bool = False
    line_word: str = "line"
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def line(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"

    def at(self, row: int | None, remark: str) -> str:
        place = self.path if row is None else f"{self.path}, {self.line(row)}"
        return f"{place}: {remark}"

    def fault(self, row: int | None, cause: str) -> BadInput:
        return BadInput(self.at(row, cause))

    def warn(self, row: int | None, remark: str) -> None:
        self.warnings.append(self.at(row, remark))

    def keep(self, flags: Sequence[bool]) -> "Table":
        """The table with only the rows whose flag is true."""
        columns = {name: list(compress(cells, flags)) for name, cells in self.columns.items()}
        lines, labels = list(compress(self.lines, flags)), list(compress(self.labels, flags))
        return replace(self, lines=lines, columns=columns, labels=labels)


def column_key(name: str) -> str:
    """Column names match whatever their case, spaces and underscores."""
    return " ".join(name.replace("_", " ").casefold().split())


def quoted(text: str) -> str:
    """A cell as a message shows it: on one line, and short."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def is_export(keys: Sequence[str]) -> bool:
    return all(column_key(name) in keys for name in EXPORT_COLUMNS)


def read_table(
    path: Path,
    choose: ChooseColumns,
    advice: str = "",
    others: bool = False,
    ignored: Sequence[str] = (),
) -> Table:
    """Reads the chosen columns, and with `others` all the rest that are not `ignored`.

    `advice` ends the error for a chosen column that the file lacks.
    """
    selection = _Selection(choose, advice, others, ignored)
    try:
        with path.open("rb") as file:
            if file.peek().startswith(_PARQUET_MAGIC):
                table = _read_parquet(path, selection)
            else:
                text = TextIOWrapper(file, encoding="utf-8-sig", newline="")
                table = _read_text(path, text, selection)
    except UnicodeDecodeError:
        raise BadInput(f"{path}: the file is not UTF-8 text; save it as CSV UTF-8") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if not table.lines:
        raise table.fault(None, "there are no rows under the header")
    return table


def read_header(path: Path) -> list[str]:
    """The keys of the columns' names, or none if the path is a pipe that can be read only once."""
    header: list[str] = []

    def note(keys: Sequence[str]) -> list[str]:
        header[:] = keys
        return []

    with suppress(BadInput):  # With no column chosen, reading ends at the header.
        if path.is_file():
            read_table(path, note)
    return header


@dataclass(frozen=True)
class _Selection:
    choose: ChooseColumns
    advice: str
    others: bool
    ignored: Sequence[str]

    def named(self, keys: Sequence[str]) -> list[str]:
        """Every column that the header must have."""
        ignored = set(map(column_key, self.ignored))
        return [*self.choose([key for key in keys if key not in ignored]), *self.ignored]

    def positions(self, place: str, header: list[str]) -> dict[str, int]:
        keys, ignored = list(map(column_key, header)), set(map(column_key, self.ignored))
        found = {}
        for name in self.named(keys):
            if not (count := keys.count(column_key(name))):
                names = ", ".join(map(quoted, header[:20]))
                advice = f"; {self.advice}" if self.advice and name not in self.ignored else ""
                raise BadInput(f"{place}: no column is named {name!r} among {names}{advice}")
            if column_key(name) in ignored:
                continue
            if count > 1:
                raise BadInput(f"{place}: {count} columns are named {name!r}; rename all but one")
            found[name] = keys.index(column_key(name))
        for name in self.choose([key for key in keys if key not in ignored]):
            if name not in found:
                raise BadInput(f"{place}: the column {name!r} is needed, so it cannot be ignored")
        taken = ignored | {keys[position] for position in found.values()}
        for position, name in enumerate(map(str.strip, header) if self.others else ()):
            if name and keys[position] not in taken and found.setdefault(name, position) < position:
                raise BadInput(f"{place}: several columns are named {name!r}; rename all but one")
        if not found:
            raise BadInput(f"{place}: no column with a name is left to read")
        return found


def _read_text(path: Path, file: TextIOWrapper, selection: _Selection) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    top = list(islice(file, _LINES_ABOVE_HEADER))
    first = next((line.strip() for line in top if line.strip()), None)
    if first is None:
        raise BadInput(f"{path}: the file is empty")
    if first.startswith("{"):
        delimiter, rows = "", _json_rows(path, [*top, *file])
    else:
        above, delimiter = _find_header(path, top, selection)
        names = [name.strip('"') for name in top[above].strip().split(delimiter)]
        padded = not is_export(list(map(column_key, names))) or f"{delimiter} " in top[above]
        rows = _csv_rows(path, chain(top[above:], file), above, delimiter, padded)
    line, header = next(rows, (1, []))
    wanted = selection.positions(f"{path}, line {line}", header)
    lines, (*cells, labels) = _collect(path, delimiter, header, rows, [*wanted.values(), 0])
    columns = dict(zip(wanted, cells, strict=True))
    exported = is_export(list(map(column_key, header)))
    if exported and delimiter:  # A CSV export escapes what a spreadsheet would run as a formula.
        for column in cells:
            plain = {cell: unescape_cell(cell) for cell in set(column) if "'" in cell}
            column[:] = [plain.get(cell, cell) for cell in column] if plain else column
    return Table(path, delimiter, lines, columns, labels, exported)


def _find_header(path: Path, top: list[str], selection: _Selection) -> tuple[int, str]:
    """The index and delimiter of the first line that names every column.

    If no line does, the likeliest one, for the error message.
    """
    if not selection.named([]):
        return _first_full_line(path, top)
    closest, best = (0, ","), (-1, 0)
    for index in range(len(top)):
        for delimiter in _DELIMITERS:
            cells = _split(path, top, index, delimiter)
            keys = [column_key(cell) for cell in cells if cell.strip()]
            found = [column_key(name) in keys for name in selection.named(keys)]
            if all(found):
                return index, delimiter
            if (sum(found), len(keys)) > best:
                closest, best = (index, delimiter), (sum(found), len(keys))
    return closest


def _first_full_line(path: Path, top: list[str]) -> tuple[int, str]:
    """With no name to look for, the header is the first line as wide as most lines are."""
    found, most = (0, ","), 0
    # Commas may be decimal marks, so another delimiter wins a tie.
    for delimiter in reversed(_DELIMITERS):
        lines = [_split(path, top, index, delimiter) for index in range(len(top))]
        widths = Counter(len(cells) for cells in lines if len(cells) > 1)
        if widths.total() > most:
            most, usual = widths.total(), widths.most_common(1)[0][0]
            full = (
                index
                for index, cells in enumerate(lines)
                if len(cells) >= usual and sum(bool(cell.strip()) for cell in cells) > 1
            )
            found = next(full, 0), delimiter
    return found


def _split(path: Path, top: list[str], index: int, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([top[index]], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise BadInput(f"{path}, line {index + 1}: {error}") from None


def _csv_rows(path: Path, lines: Iterable[str], above: int, delimiter: str, padded: bool) -> _Rows:
    """`above` lines come before `lines` in the file. `padded` skips spaces after a delimiter."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: {error}; is a quote left open?") from None


def _json_rows(path: Path, lines: list[str]) -> _Rows:
    """The header has the keys of all the objects, since many writers leave out a null."""

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(lines, start=1):
            if line.isspace():
                continue
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:
                record = None
            if not isinstance(record, dict):
                cause = "JSON Lines has one whole object on each line"
                raise BadInput(f"{path}, line {number}: {cause}")
            yield number, record

    first, keys = next(records())
    most = len(keys) + _MOST_LATER_KEYS
    for number, record in records():
        keys |= record
        if len(keys) > most:
            cause = f"over {_MOST_LATER_KEYS:,} keys are missing from the first object"
            raise BadInput(f"{path}, line {number}: {cause}; give every object the same keys")
    yield first, list(keys)
    for number, record in records():
        yield number, list(map(_as_text, map(record.get, keys)))


def _collect(
    path: Path, delimiter: str, header: list[str], rows: _Rows, wanted: list[int]
) -> tuple[list[int], list[list[str]]]:
    pick = itemgetter(*wanted)
    width, lines, picked = len(header), [], []
    for line, cells in rows:
        if "".join(cells).strip() in ("", _MARKDOWN_FENCE) or cells == header:
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise BadInput(
                    f"{path}, line {line}: {len(cells)} cells under a header of {width}; "
                    f"put quotes around a cell that holds {delimiter!r}"
                )
            cells += [""] * (width - len(cells))
        lines.append(line)
        picked += pick(cells)
    return lines, [picked[index :: len(wanted)] for index in range(len(wanted))]


def _read_parquet(path: Path, selection: _Selection) -> Table:
    from arro3.io import read_parquet  # Only this format needs it.

    try:
        batches = read_parquet(path)
        header = batches.schema.names
        wanted = selection.positions(str(path), header)
        columns: dict[str, list[str]] = {name: [] for name in wanted}
        for batch in batches:
            for name, position in wanted.items():
                columns[name] += map(_as_text, batch.column(position).to_pylist())
    except (BadInput, KeyboardInterrupt):
        raise
    except BaseException as error:  # The library panics on damaged files, which is no Exception.
        raise BadInput(f"{path}: cannot read this Parquet file: {error}") from None
    numbers = list(range(1, 1 + max(map(len, columns.values()))))
    exported = is_export(list(map(column_key, header)))
    return Table(path, "", numbers, columns, [""] * len(numbers), exported, "row")


def _as_text(value: Any) -> str:
    """A typed value as a CSV file would spell it."""
    if value is None:
        return ""
    if isinstance(value, bool | dict | list):
        try:
            return orjson.dumps(value, default=str).decode()
        except orjson.JSONEncodeError:  # Nested too deeply, which matters only if it is read.
            return "{…}"
    return str(value)
