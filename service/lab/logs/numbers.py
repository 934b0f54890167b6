"""Reads a column of numbers written with decimal points or with decimal commas."""

import math
import re
from collections.abc import Callable, Iterable

from service.lab.errors import BadInput
from service.lab.logs.table import quoted

Fault = Callable[[str, str], BadInput]
"""Makes the error for a cell's text and a cause."""

_SPACERS = " '’\u00a0\u202f"
_GROUP_MARKS = {".": "," + _SPACERS, ",": "." + _SPACERS}
_PATTERNS = {
    decimal: re.compile(
        rf"[+-]?(?=[{decimal}]?\d)(\d*|[1-9]\d{{0,2}}([{marks}]\d{{3}})+)"
        rf"([{decimal}]\d*)?([eE][+-]?\d+)?"
    )
    for decimal, marks in _GROUP_MARKS.items()
}
# A fast path for numbers with only one reading. 1.234 has two, so it does not match.
_UNMISTAKABLE = re.compile(r"(?![+-]?\d{1,3}[.,]\d{3}$)[+-]?\d{1,30}((?P<mark>[.,])\d+)?")
_TO_PLAIN = {decimal: str.maketrans(decimal, ".", marks) for decimal, marks in _GROUP_MARKS.items()}


def readings(text: str) -> dict[str, float]:
    """The finite number that the text spells, by each decimal mark under which it spells one."""
    text = text.replace("−", "-")
    return {
        decimal: number
        for decimal, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
        and math.isfinite(number := float(text.translate(_TO_PLAIN[decimal])))
    }


def read_numbers(texts: Iterable[str], delimiter: str, fault: Fault) -> dict[str, float]:
    """The value of each text. The column's other cells settle whether 1,234 is 1.234 or 1234."""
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
            raise fault(text, f"{quoted(text)} could be {options['.']:g} or {options[',']:g}")
        numbers[text] = options[min(likely)]
    return numbers


def spell(number: float) -> str:
    """The shortest text that reads back as the number."""
    return repr(number + 0.0).removesuffix(".0")
