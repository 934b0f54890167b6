"""How often, how soon and how wrongly the verdict settled, over a policy's runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Seen:
    """One look at the verdict. It is `wrong` if it is clear for arms that are not the best."""

    round: int
    state: str
    wrong: bool


@dataclass(frozen=True)
class VerdictPoint:
    """The shares of runs whose verdict had been so at some look up to that round.

    `close` takes in `clear`, since either lets an experiment stop.
    """

    round: int
    clear: float
    close: float
    wrong: float


@dataclass(frozen=True)
class Verdicts:
    """The last point of `curve`, and the round by which half of the runs got there, if they did."""

    clear: float
    close: float
    wrong: float
    median_rounds_to_clear: int | None
    median_rounds_to_close: int | None
    curve: list[VerdictPoint]


def look_rounds(rounds: int, looks: int) -> list[int]:
    return sorted({math.ceil(rounds * look / looks) for look in range(1, looks + 1)})


def summarise_verdicts(runs: Sequence[Sequence[Seen]]) -> Verdicts:
    flags = [[(s.state == "clear", s.state != "open", s.wrong) for s in run] for run in runs]
    shares = np.logical_or.accumulate(flags, axis=1).mean(axis=0).tolist()
    curve = [VerdictPoint(seen.round, *share) for seen, share in zip(runs[0], shares, strict=True)]
    return Verdicts(
        clear=curve[-1].clear,
        close=curve[-1].close,
        wrong=curve[-1].wrong,
        median_rounds_to_clear=next((point.round for point in curve if point.clear >= 0.5), None),
        median_rounds_to_close=next((point.round for point in curve if point.close >= 0.5), None),
        curve=curve,
    )
