"""Reads one date with dateutil, holding it to a given order of day, month and year."""

import re
from dataclasses import dataclass
from datetime import datetime

from dateutil import parser

ORDERS = ("day", "month", "year")
"""Which field comes first in a date such as 01/02/03."""

_EPOCH = datetime(1970, 1, 1)
# dateutil fills in what a text leaves out. Two defaults show which fields those were.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)
_WITH_YEAR = re.compile(r"(?<![\d:])(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)(?![\d:])")
_WITHOUT_YEAR = re.compile(r"(\d\d?)[-/.](\d\d?)(?![\d:])")
_LONG_YEAR_FIRST = re.compile(r"\D*\d{4}")


@dataclass(frozen=True, slots=True)
class Moment:
    """Seconds since 1970, and what the text gave. `zone` is `UTC` for any numeric offset."""

    seconds: float
    has_date: bool
    has_year: bool
    month: int
    zone: str | None


def read_moment(text: str, first: str) -> Moment | None:
    """None if the text is no date or time, or cannot have that field first."""
    zones: list[tuple[str | None, int | None]] = []

    def note_zone(name: str | None, offset: int | None) -> None:
        zones.append((name, offset))

    numbers = (
        None
        if _LONG_YEAR_FIRST.match(text)
        else _WITH_YEAR.search(text) or _WITHOUT_YEAR.match(text)
    )
    dayfirst, yearfirst = (bool(numbers) and first == field for field in ("day", "year"))
    try:
        one, other = (
            parser.parse(
                text, default=default, dayfirst=dayfirst, yearfirst=yearfirst, tzinfos=note_zone
            )
            for default in _DEFAULTS
        )
    except (ValueError, ArithmeticError):
        return None
    # dateutil swaps fields that do not fit the order asked for, which would mix orders in a column.
    fields = {
        "day": [one.day, one.month],
        "month": [one.month, one.day],
        "year": [one.year % 100, one.month],
    }
    if numbers and fields[first] != [int(numbers[1]), int(numbers[2])]:
        return None
    has_date = one.month == other.month
    if not has_date and (one.day == other.day or one.year == other.year or ":" not in text):
        return None
    name, offset = zones[0]
    seconds = (one - _EPOCH).total_seconds() - (offset or 0)
    zone = name if offset is None else "UTC"
    return Moment(seconds, has_date, one.year == other.year, one.month, zone)
