"""Puts a log's rows in the order of a column of numbers, dates or times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from service.lab.errors import BadInput
from service.lab.logs.cells import read_numbers, readings
from service.lab.logs.table import Table, quoted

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


Order = NDArray[np.intp]

_ADVICE = "write times as numbers, or like 2025-03-31 14:05:00"
# `fromisoformat` would read the end of 2024-03-09_17-45 as a time zone.
_ISO = re.compile(r"[\dW-]+(.\d\d([:\d][\d:.,Z+-]*)?)?")
_CLOCK = re.compile(
    r"(?P<date>|.*?(?:\d{4}:|[^\d:]))(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,:]\d+)?))?(?P<rest>.*)"
)
# As in file names, where a colon cannot stand: 2024.03.09_17.45.02 or 20240309-174502.
_CLOCK_WITHOUT_COLONS = re.compile(
    r"(?P<date>\d{8}|\d+[-/._ ]\w+?[-/._ ]\d+)[-_ T.,]+(?:at )?(?P<hour>\d\d?)[-._h]?"
    r"(?P<minute>[0-5]\d)(?:[-._m]?(?P<second>[0-6]\d(?:[.,_]\d+)?)s?)?(?!\d)(?P<rest>.*)"
)
_CHINESE_MARKS = str.maketrans("年月日", "-- ")
# dateutil reads GMT+2 as POSIX does, as two hours behind. In a log it means two ahead.
_ZONE_BEFORE_OFFSET = re.compile(r"(UTC|GMT)(?=[+-])", re.IGNORECASE)


def time_order(table: Table, column: str) -> Order:
    """Row numbers from earliest to latest. Equal times keep the order of the file."""
    texts = [text.strip() for text in table.columns[column]]
    if readings(texts[0]):
        return _order(_numbers(table, texts))
    if _ISO.fullmatch(texts[0]):
        with suppress(ValueError, TypeError):  # Not all ISO 8601, or only some have a time zone.
            moments = list(map(datetime.fromisoformat, texts))
            return _order([moment - moments[0] for moment in moments])
    return _spelled_order(table, texts)


def _order(times: Sequence[float] | Sequence[timedelta]) -> Order:
    return np.array(sorted(range(len(times)), key=times.__getitem__))


def _numbers(table: Table, texts: list[str]) -> Sequence[float]:
    with suppress(ValueError):  # Whole numbers stay exact: nanoseconds do not fit in a float.
        return list(map(int, texts))

    def fault(text: str, cause: str) -> BadInput:
        return table.fault(texts.index(text), f"the time {cause}; {_ADVICE}")

    numbers = read_numbers(dict.fromkeys(texts), table.delimiter, fault)
    return [numbers[text] for text in texts]


def _spelled_order(table: Table, texts: list[str]) -> Order:
    """Tries each order of day, month and year, and refuses if two fit but sort rows differently."""
    hours, seconds = zip(*map(_split, texts), strict=True)
    tried = [{hour: read_moment(hour, first) for hour in set(hours)} for first in ORDERS]
    fitting = [
        {hour: moment for hour, moment in known.items() if moment}
        for known in tried
        if all(known.values())
    ]
    if not fitting:
        row = max([known[hour] for hour in hours].index(None) for known in tried)
        raise table.fault(row, f"cannot read the time {quoted(texts[row])}; {_ADVICE}")
    _check_alike(table, [fitting[0][hour] for hour in hours])
    times = [np.array([known[hour].seconds for hour in hours]) for known in fitting]
    # Many dates can also be read with the year first, as a log that jumps over decades.
    if all(tried[-1].values()) and len(times) > 1 and np.ptp(times[-1]) >= np.ptp(times[0]):
        times.pop()
    first, *others = (np.argsort(time + seconds, kind="stable") for time in times)
    for time, order in zip(times[1:], others, strict=True):
        if not np.array_equal(first, order):
            row = int((times[0] != time).argmax())
            cause = f"{quoted(texts[row])} may have the day or month first, or the year"
            raise table.fault(row, f"{cause}; {_ADVICE}")
    return first


def _split(text: str) -> tuple[str, float]:
    """The text at its full hour, and the seconds since then.

    dateutil takes minutes over a million times, but a log has few different hours.
    """
    text = text if text.isascii() else text.translate(_CHINESE_MARKS)
    clock = _CLOCK.fullmatch(text) or _CLOCK_WITHOUT_COLONS.fullmatch(text)
    if clock is None:
        return text.replace("_", " "), 0.0
    date = clock["date"].strip("[(-_:,. ").replace("_", " ").removesuffix("T")
    rest = _ZONE_BEFORE_OFFSET.sub("", clock["rest"].rstrip("]"))
    second = clock["second"] or "00"
    seconds = 60 * int(clock["minute"]) + float(f"{second[:2]}.{second[3:]}")
    return f"{date} {clock['hour']}:00 {rest}", seconds


def _check_alike(table: Table, moments: list[Moment]) -> None:
    """Refuses times that cannot be compared with each other."""
    for what, has in (
        ("a time zone", [moment.zone is not None for moment in moments]),
        ("a date", [moment.has_date for moment in moments]),
        ("a year", [moment.has_year for moment in moments]),
    ):
        if len(set(has)) > 1:
            raise table.fault(has.index(not has[0]), f"only some times have {what}; {_ADVICE}")
    for row, moment in enumerate(moments):
        if moment.zone != moments[0].zone:
            cause = f"the time zone changes from {moments[0].zone} to {moment.zone}"
            raise table.fault(row, f"{cause}; write offsets such as +02:00")
    months = [moment.month for moment in moments]
    if not moments[0].has_year and max(months) - min(months) > 6:
        cause = "the times have no year, and may run over a new year"
        raise table.fault(months.index(min(months)), f"{cause}; {_ADVICE}")
