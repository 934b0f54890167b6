"""Reads a table's cells as names or as numbers, however a person or a spreadsheet wrote them."""

import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from service.core.families.base import Floats
from service.experiments.schemas.fields import NAME_PATTERN
from service.lab.errors import BadInput
from service.lab.logs.table import Table, quoted

Fault = Callable[[str, str], BadInput]
"""Makes the error for a cell's text and a cause."""

TRUTH = {"false": "0", "true": "1"}

_LONGEST_NAME = 200
_MISSING = re.compile(
    r"[-–—−.?]*|#?n[./]?a\.?|<na>|[+-]?nan|null|none|nil|\\n|missing|undefined"
    r"|\((null|none|not set|blank)\)|#(div/0|value|ref|num|null)!|#name\?"
)
_SPACERS = " '’\u00a0\u202f"
_GROUP_MARKS = {".": "," + _SPACERS, ",": "." + _SPACERS}
_PATTERNS = {
    decimal: re.compile(
        rf"[+-]?(?=[{decimal}]?\d)(\d*|[1-9]\d{{0,2}}([{marks}]\d{{3}})+)"
        rf"([{decimal}]\d*)?([eE][+-]?\d+)?"
    )
    for decimal, marks in _GROUP_MARKS.items()
}
_TO_PLAIN = {decimal: str.maketrans(decimal, ".", marks) for decimal, marks in _GROUP_MARKS.items()}
# A fast path for numbers with only one reading. 1.234 has two, so it does not match.
_UNMISTAKABLE = re.compile(r"(?![+-]?\d{1,3}[.,]\d{3}$)[+-]?\d{1,30}((?P<mark>[.,])\d+)?")
_BARE = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽]"
_WITH_UNIT = re.compile(
    rf"(?P<sign>[-+−]?)(?P<before>{_CURRENCY}|[A-Z]{{3}}\s|)\s*"
    rf"(?P<digits>[-+−]?[\d.,{_SPACERS}]*\d(?:[eE][+-]?\d+)?)\s*(?P<after>[^\d\s.,]*)"
)
_MONEY_OR_PERCENT = re.compile(f"{_CURRENCY}|%")
_MULTIPLES = ("k", "K", "M", "B", "bn")


def is_missing(text: str) -> bool:
    """Whether the cell is empty, or is one of the usual ways to write that there is no value."""
    return _MISSING.fullmatch(text.strip().casefold()) is not None


def read_names(table: Table, column: str, what: str) -> list[str]:
    """The column's cells as names that the service would take. `what` is their word in errors."""
    cells = table.columns[column]
    names = {cell: cell if table.exported else cell.strip() for cell in dict.fromkeys(cells)}
    for cell, name in names.items():
        if cause := name_fault(name):
            raise table.fault(cells.index(cell), f"the {what} {cause}")
    return list(map(names.__getitem__, cells))


def name_fault(name: str) -> str | None:
    if not name:
        return "is empty; fill it in or delete the row"
    if not name.isprintable() and not re.fullmatch(NAME_PATTERN, name):
        return f"{quoted(name)} holds a line break or control character; is a quote left open?"
    if len(name) > _LONGEST_NAME:
        return f"{quoted(name)} is longer than {_LONGEST_NAME} characters"
    return None


def read_values(
    table: Table, column: str, what: str, gaps: bool = False, whole: bool = False
) -> Floats:
    """The column's numbers, with true and false as 1 and 0. With `gaps`, a missing one is NaN."""
    cells = table.columns[column]
    texts = {cell: TRUTH.get(cell.strip().lower(), cell.strip()) for cell in dict.fromkeys(cells)}

    def fault(text: str, cause: str) -> BadInput:
        row = next(row for row, cell in enumerate(cells) if texts[cell] == text)
        return table.fault(row, f"the {what} {cause}")

    present = (text for text in texts.values() if not (gaps and is_missing(text)))
    numbers = read_quantities(present, table.delimiter, fault, whole=whole)
    values = {cell: numbers.get(text, math.nan) for cell, text in texts.items()}
    return np.fromiter(map(values.__getitem__, cells), float, len(cells))


class Quantity(NamedTuple):
    digits: str
    unit: str

    @property
    def is_plain(self) -> bool:
        """Whether it is surely a number. With another unit it may be a name, as `4G` is."""
        return not self.unit or _MONEY_OR_PERCENT.fullmatch(self.unit) is not None


def as_quantity(text: str) -> Quantity | None:
    """A number and its unit, as in `-$5`, `(5.00)`, `12%` or `412 ms`. None for other text."""
    if _UNMISTAKABLE.fullmatch(text) or readings(text):
        return Quantity(text, "")
    if text.startswith("(") and text.endswith(")"):  # How accounts write a negative amount.
        text = "-" + text[1:-1]
    if len(text) > _LONGEST_NAME or not (parts := _WITH_UNIT.fullmatch(text)):
        return None
    digits, unit = parts["sign"] + parts["digits"], parts["before"].strip() + parts["after"]
    return Quantity(digits, unit) if readings(digits) else None


def are_bare_numbers(texts: Iterable[str]) -> bool:
    """Most columns are, and looking for units would double the time to read them."""
    return all(map(_BARE.fullmatch, texts))


def read_quantities(
    texts: Iterable[str], delimiter: str, fault: Fault, whole: bool = False, percent: float = 100
) -> dict[str, float]:
    """The value of each text. They may share one unit, and a percentage is divided by `percent`."""
    texts = list(texts)
    if are_bare_numbers(texts):
        return read_numbers(texts, delimiter, fault, whole)
    quantities: dict[str, Quantity] = {}
    units: dict[str, str] = {}  # The first text with each unit.
    for text in texts:
        if (quantity := as_quantity(text)) is None:
            raise fault(text, f"{quoted(text)} is not a number")
        quantities[text] = quantity
        units.setdefault(quantity.unit, text)
    # A bare number shares the others' unit, unless that is a multiple, as in 900 and 1.2k.
    if units.keys().isdisjoint(_MULTIPLES):
        units.pop("", None)
    if len(units) > 1:
        first, second, *_ = units.values()
        raise fault(second, f"{quoted(second)} and {quoted(first)} have different units; use one")

    def fault_in_digits(digits: str, cause: str) -> BadInput:
        return fault(next(text for text in quantities if quantities[text].digits == digits), cause)

    digits = (quantity.digits for quantity in quantities.values())
    numbers = read_numbers(digits, delimiter, fault_in_digits, whole)
    return {
        text: float(f"{numbers[digits] / percent:.15g}") if unit == "%" else numbers[digits]
        for text, (digits, unit) in quantities.items()
    }


def read_numbers(
    texts: Iterable[str], delimiter: str, fault: Fault, whole: bool = False
) -> dict[str, float]:
    """The value of each text. The column's other cells settle whether 1,234 is 1.234 or 1234.

    With `whole`, a reading with a fraction is dropped in favour of one without.
    """
    numbers: dict[str, float] = {}
    unsettled: dict[str, dict[str, float]] = {}
    marks: set[str] = set()
    for text in texts:
        if plain := _UNMISTAKABLE.fullmatch(text):
            numbers[text] = float(text.replace(",", "."))
            marks.update(plain["mark"] or "")
            continue
        options = readings(text)
        if not options:
            raise fault(text, f"{quoted(text)} is not a number")
        if whole:
            options = {mark: x for mark, x in options.items() if x.is_integer()} or options
        if len(options) == 1:
            marks.update(options)
        if len(set(options.values())) == 1:
            numbers[text] = next(iter(options.values()))
        else:
            unsettled[text] = options
    for text, options in unsettled.items():
        # With no other clue a point is decimal, except between semicolons: such files come from
        # countries where it groups thousands.
        likely = marks or ({"."} if "." in text and delimiter != ";" else set())
        if len(likely) != 1:
            cause = f"{quoted(text)} could be {options['.']:g} or {options[',']:g}"
            raise fault(text, f"{cause}; write it with no mark between the thousands")
        numbers[text] = options[min(likely)]
    return numbers


def readings(text: str) -> dict[str, float]:
    """The finite number that the text spells, by each decimal mark under which it spells one."""
    text = text.replace("−", "-")
    return {
        decimal: number
        for decimal, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
        and math.isfinite(number := float(text.translate(_TO_PLAIN[decimal])))
    }


def spell(number: float) -> str:
    """The shortest text that reads back as the number."""
    return repr(number + 0.0).removesuffix(".0")
