"""The arms in order of their means, at a cost that hardly depends on their number."""

from bisect import bisect_left, insort

from service.core.state import BanditState, Changes

Rank = tuple[float, int, int]
"""A mean, then the negated plays and position, which break ties."""


class SortedMeans:
    """Holds the active, observed arms. Only those that changed are moved."""

    def __init__(self) -> None:
        self.ascending: list[Rank] = []  # Best last, where moving an entry is cheapest.
        self.ranks: dict[int, Rank] = {}
        self._changes = Changes()

    def refresh(self, state: BanditState) -> None:
        ascending, ranks = self.ascending, self.ranks
        for position in self._changes.take(state):
            old = ranks.get(position)
            if old is not None:
                # Most changes are to the leader, which mostly stays on top: that needs no search.
                del ascending[-1 if old is ascending[-1] else bisect_left(ascending, old)]
            arm = state.arms[position]
            usage, stats = arm.usage, arm.evidence.weighted
            if usage.active and stats.count:
                ranks[position] = rank = (stats.mean, -usage.plays, -position)
                if ascending and rank < ascending[-1]:
                    insort(ascending, rank)
                else:
                    ascending.append(rank)
            elif old is not None:
                del ranks[position]
