"""Puts a log's rows in the order of a column of numbers, dates or times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from service.lab.errors import BadInput
from service.lab.logs.numbers import read_numbers, readings
from service.lab.logs.table import Table, quoted

Order = NDArray[np.intp]

_EPOCH = datetime(1970, 1, 1)
_ADVICE = "write times as numbers, or like 2025-03-31 14:05:00"
# Dates are matched with their punctuation turned into spaces.
_PLAIN_DATES = ["%Y %m %d", *(f"{d} %Y" for d in ("%d %b", "%d %B", "%b %d", "%B %d")), "%d %b %y"]
_DAY_FIRST = [*_PLAIN_DATES, "%d %m %Y", "%d %m %y"]
_MONTH_FIRST = [*_PLAIN_DATES, "%m %d %Y", "%m %d %y"]
_CLOCK = re.compile(
    r"(?:^|[\sT])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[AP]M)?\s*(?P<zone>(?:Z|UTC|GMT)?(?:(?P<hours>[+-]\d\d):?(?P<minutes>\d\d)?)?)$",
    re.IGNORECASE,
)


def time_order(table: Table, column: str) -> Order:
    """Row numbers from earliest to latest. Equal times keep the order of the file."""
    texts = [text.strip() for text in table.columns[column]]
    if readings(texts[0]):
        return _order(_numbers(table, texts))
    with suppress(ValueError, TypeError):  # Not ISO 8601, or only some have a time zone.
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
    """Tries the day and the month first, and refuses if both fit but order the rows differently."""
    dates, seconds, zoned = zip(*map(_split, texts), strict=True)
    days = [
        np.array([known[date] for date in dates])
        for formats in (_DAY_FIRST, _MONTH_FIRST)
        for known in [{date: _day(date, formats) for date in set(dates)}]
    ]
    readable = [np.isfinite(day) for day in days]
    if "" in texts or not any(flags.all() for flags in readable):
        row = texts.index("") if "" in texts else max(int(flags.argmin()) for flags in readable)
        raise table.fault(row, f"cannot read the time {quoted(texts[row])}; {_ADVICE}")
    for what, has in (("a time zone", zoned), ("a date", tuple(map(bool, dates)))):
        if len(set(has)) > 1:
            raise table.fault(has.index(not has[0]), f"only some times have {what}; {_ADVICE}")
    orders = [np.argsort(day + seconds, kind="stable") for day in days if np.isfinite(day).all()]
    if not np.array_equal(orders[0], orders[-1]):
        row = int((days[0] != days[1]).argmax())
        raise table.fault(row, f"{quoted(texts[row])} may have the day or month first; {_ADVICE}")
    return orders[0]


def _split(text: str) -> tuple[str, float, bool]:
    """The date's text, the seconds since its midnight, and whether a time zone is given."""
    clock = _CLOCK.search(text)
    if clock is None:
        return text, 0.0, False
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].upper() == "PM")
    minutes = 60 * hour + int(clock["minute"]) - _offset(clock["hours"], clock["minutes"])
    second = float((clock["second"] or "0").replace(",", "."))
    return text[: clock.start()], 60 * minutes + second, bool(clock["zone"])


def _offset(hours: str | None, minutes: str | None) -> int:
    return 60 * int(hours) + int(hours[0] + (minutes or "0")) if hours else 0


def _day(date: str, formats: list[str]) -> float:
    """The date's midnight in seconds, 0 for no date, and NaN if no format fits."""
    if not date:
        return 0.0
    words = " ".join(re.sub(r"[-/.,]", " ", date).split())
    for format_ in formats:
        with suppress(ValueError):
            return (datetime.strptime(words, format_) - _EPOCH).total_seconds()
    return np.nan
