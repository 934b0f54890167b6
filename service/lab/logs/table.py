"""Reads columns out of a CSV, JSON Lines or Parquet file, as people and programs save them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import TextIOWrapper
from itertools import chain, compress, islice
from operator import itemgetter, methodcaller
from pathlib import Path

from service.experiments.reporting.cells import unescape_cell
from service.lab.errors import BadInput
from service.lab.logs.header import (
    ChooseColumns,
    column_key,
    find_header,
    is_export,
    positions,
    quoted,
)
from service.lab.logs.parquet import MAGIC, read_parquet
from service.lab.logs.rows import Rows, csv_rows, json_rows

__all__ = ["Table", "column_key", "is_export", "quoted", "read_table"]

_LINES_ABOVE_HEADER = 100
_ESCAPED_COLUMNS = ("arm", "state", "late state", "decision id", "context")


@dataclass(frozen=True, slots=True)
class Table:
    """Columns of text, and the line that each row starts on. Only CSV has a delimiter.

    `exported` marks an experiment's export. Its cells are exact, so no space may be trimmed.
    """

    path: Path
    delimiter: str
    lines: list[int]
    columns: dict[str, list[str]]
    exported: bool = False
    line_word: str = "line"

    def line(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"

    def at(self, row: int, remark: str) -> str:
        return f"{self.path}, {self.line(row)}: {remark}"

    def fault(self, row: int, cause: str) -> BadInput:
        return BadInput(self.at(row, cause))

    def keep(self, flags: Sequence[bool]) -> "Table":
        """The table with only the rows whose flag is true."""
        columns = {name: list(compress(cells, flags)) for name, cells in self.columns.items()}
        return replace(self, lines=list(compress(self.lines, flags)), columns=columns)


def read_table(path: Path, choose: ChooseColumns, advice: str = "", others: bool = False) -> Table:
    """Reads the chosen columns, and with `others` the rest too, under their own names.

    `advice` ends the error for a chosen column that the file lacks.
    """
    try:
        with path.open("rb") as file:
            if file.peek().startswith(MAGIC):
                header, columns = read_parquet(
                    path, lambda header: positions(str(path), header, choose, advice, others)
                )
                numbers = range(1, 1 + max(map(len, columns.values())))
                table = Table(path, "", list(numbers), columns, line_word="row")
            else:
                text = TextIOWrapper(file, encoding="utf-8-sig", newline="")
                delimiter, rows = _text_rows(path, text, choose)
                line, header = next(rows, (1, []))
                wanted = positions(f"{path}, line {line}", header, choose, advice, others)
                table = _collect(path, delimiter, header, rows, wanted)
    except UnicodeDecodeError:
        raise BadInput(f"{path}: the file is not UTF-8 text; save it as CSV UTF-8") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if not table.lines:
        raise BadInput(f"{path}: there are no rows under the header")
    keys = list(map(column_key, header))
    return _as_export(table, keys) if is_export(keys) else table


def _text_rows(path: Path, file: TextIOWrapper, choose: ChooseColumns) -> tuple[str, Rows]:
    top = list(islice(file, _LINES_ABOVE_HEADER))
    first = next((line.strip() for line in top if line.strip()), None)
    if first is None:
        raise BadInput(f"{path}: the file is empty")
    if first.startswith("{"):
        return "", json_rows(path, chain(top, file))
    above, delimiter = find_header(path, top, choose)
    names = [name.strip('"') for name in top[above].strip().split(delimiter)]
    padded = not is_export(list(map(column_key, names))) or f"{delimiter} " in top[above]
    return delimiter, csv_rows(path, chain(top[above:], file), above, delimiter, padded)


def _collect(
    path: Path, delimiter: str, header: list[str], rows: Rows, wanted: dict[str, int]
) -> Table:
    # The extra 0 makes `pick` return a tuple even for one column.
    pick = itemgetter(*wanted.values(), 0)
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
    columns = {name: picked[index :: len(wanted) + 1] for index, name in enumerate(wanted)}
    return Table(path, delimiter, lines, columns)


def _as_export(table: Table, keys: list[str]) -> Table:
    """Undoes what a CSV export adds to keep a spreadsheet from running text as a formula."""
    columns = dict(table.columns)
    # Exports from before the `propensity` column only ever added a leading apostrophe.
    unescape = unescape_cell if "propensity" in keys else methodcaller("removeprefix", "'")
    for name, cells in table.columns.items():
        if table.delimiter and column_key(name) in _ESCAPED_COLUMNS:
            plain = {cell: unescape(cell) for cell in set(cells)}
            columns[name] = list(map(plain.__getitem__, cells))
    return replace(table, columns=columns, exported=True)
