"""Reads chosen columns out of a CSV or JSON Lines file, as people and programs save them."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

import orjson

from service.lab.errors import BadInput

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100

_Rows = Iterator[tuple[int, list[str]]]
ChooseColumns = Callable[[Sequence[str]], Sequence[str]]
"""Given the names in a header, the names of the columns to read."""


@dataclass(frozen=True, slots=True)
class Table:
    """Columns of text, and the line that each row starts on. JSON Lines has no delimiter."""

    path: Path
    delimiter: str
    lines: list[int]
    columns: dict[str, list[str]]

    def fault(self, row: int, cause: str) -> BadInput:
        return BadInput(f"{self.path}, line {self.lines[row]}: {cause}")


def column_key(name: str) -> str:
    """Column names match whatever their case, spaces and underscores."""
    return " ".join(name.replace("_", " ").casefold().split())


def quoted(text: str) -> str:
    """A cell as a message shows it: on one line, and short."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def read_table(path: Path, choose: ChooseColumns) -> Table:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            top = list(islice(file, _LINES_ABOVE_HEADER))
            first = next((line.strip() for line in top if line.strip()), None)
            if first is None:
                raise BadInput(f"{path}: the file is empty")
            if first.startswith("{"):
                return _collect(path, "", _json_rows(path, chain(top, file)), choose)
            above, delimiter = _find_header(path, top, choose)
            rows = _csv_rows(path, chain(top[above:], file), above, delimiter)
            return _collect(path, delimiter, rows, choose)
    except UnicodeDecodeError:
        raise BadInput(f"{path}: the file is not UTF-8 text; save it as CSV UTF-8") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def _find_header(path: Path, top: list[str], choose: ChooseColumns) -> tuple[int, str]:
    """The first line that names every column, or else the likeliest, for the message."""
    closest, best = (0, ","), (-1, 0)
    for above, line in enumerate(top):
        for delimiter in _DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise BadInput(f"{path}, line {above + 1}: {error}") from None
            keys = [column_key(cell) for cell in cells if cell.strip()]
            found = [column_key(name) in keys for name in choose(keys)]
            if all(found):
                return above, delimiter
            if (sum(found), len(keys)) > best:
                closest, best = (above, delimiter), (sum(found), len(keys))
    return closest


def _csv_rows(path: Path, lines: Iterable[str], above: int, delimiter: str) -> _Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: {error}; is a quote left open?") from None


def _json_rows(path: Path, lines: Iterable[str]) -> _Rows:
    keys: list[str] = []
    for number, line in enumerate(lines, start=1):
        if line.isspace():
            continue
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError:
            record = None
        if not isinstance(record, dict):
            raise BadInput(f"{path}, line {number}: JSON Lines has one whole object on each line")
        if not keys:
            keys = list(record)
            yield number, keys
        yield number, ["" if value is None else str(value) for value in map(record.get, keys)]


def _collect(path: Path, delimiter: str, rows: _Rows, choose: ChooseColumns) -> Table:
    line, header = next(rows)
    names = choose([column_key(cell) for cell in header])
    pick = itemgetter(*(_position(f"{path}, line {line}", header, name) for name in names))
    width, lines, picked = len(header), [], []
    for line, cells in rows:
        if not "".join(cells).strip() or cells == header:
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
    if not lines:
        raise BadInput(f"{path}: there are no rows under the header")
    columns = {name: picked[index :: len(names)] for index, name in enumerate(names)}
    return Table(path, delimiter, lines, columns)


def _position(place: str, header: list[str], name: str) -> int:
    found = [index for index, cell in enumerate(header) if column_key(cell) == column_key(name)]
    if len(found) > 1:
        raise BadInput(f"{place}: {len(found)} columns are named {name!r}; rename all but one")
    if not found:
        raise BadInput(
            f"{place}: no column is named {name!r} among {', '.join(map(quoted, header[:20]))}; "
            "name the columns with --arm-column, --state-column and --time-column"
        )
    return found[0]
