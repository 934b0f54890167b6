"""The plays that a model is trained on: the newest, as many as fit in bounded memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.core.policies.contextual.arrays import Floats, Ints
from service.core.policies.contextual.columns import Columns, Features

MOST_ROWS = 100_000
MOST_CELLS = 8_000_000


class Play(NamedTuple):
    """One rewarded play. `propensity` is the chance that the arm had, or NaN if unknown."""

    round: int
    context: Features
    arm: int
    score: float
    propensity: float


@dataclass(slots=True)
class Sample:
    """Plays in the order that they were made."""

    contexts: Columns
    rounds: Ints
    arms: Ints
    scores: Floats
    propensities: Floats

    @classmethod
    def of(cls, plays: Sequence[Play]) -> "Sample":
        return cls(
            Columns.of([play.context for play in plays]),
            np.array([play.round for play in plays], np.int64),
            np.array([play.arm for play in plays], np.int64),
            np.array([play.score for play in plays], float),
            np.array([play.propensity for play in plays], float),
        )

    @classmethod
    def newest(cls, pages: Iterable["Sample"]) -> "Sample":
        """Joins pages that come newest first, and reads no more of them than it has room for."""
        kept, rows = [cls.of([])], 0
        widths: dict[tuple[str, str], int] = {}
        for page in pages:
            widths |= page.contexts.widths()
            room = most_rows(sum(widths.values())) - rows
            if room <= 0:
                break
            kept.append(page.take(slice(-room, None)))
            rows += len(kept[-1])
        kept.reverse()
        return cls(
            Columns.joined([page.contexts for page in kept]),
            np.concatenate([page.rounds for page in kept]),
            np.concatenate([page.arms for page in kept]),
            np.concatenate([page.scores for page in kept]),
            np.concatenate([page.propensities for page in kept]),
        )

    def __len__(self) -> int:
        return len(self.arms)

    def take(self, rows: Ints | slice) -> "Sample":
        return Sample(
            self.contexts.take(rows),
            self.rounds[rows],
            self.arms[rows],
            self.scores[rows],
            self.propensities[rows],
        )


def most_rows(numbers_a_row: int) -> int:
    return min(MOST_ROWS, MOST_CELLS // max(numbers_a_row, 1))


def rows_by_arm(arms: Ints) -> dict[int, Ints]:
    order = np.argsort(arms, kind="stable")
    played, starts = np.unique(arms[order], return_index=True)
    return dict(zip(played.tolist(), np.split(order, starts[1:]), strict=False))
