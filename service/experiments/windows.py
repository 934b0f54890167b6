"""Which rounds still have an open reward window.

Windows close in the order of their deadlines, which is nearly always the order of rounds. So open
rounds are kept as stretches, each of which closes from its front. A new stretch begins only when a
deadline comes before the last one: after the window was shortened, or the clock set back.
"""

from dataclasses import dataclass, field
from operator import attrgetter

from service.experiments.records import DecisionRecord


@dataclass(slots=True)
class Stretch:
    first: int
    last: int
    due_at: int  # When to look at `first` again.
    last_deadline: int
    clock_set_at: int | None = None
    dropped_at: int | None = None  # The windows that were open then teach nothing.

    def due(self, decision: DecisionRecord) -> int:
        """The time after which to close one of its decisions."""
        return self._deadline(decision) if self.dropped_at is None else 0

    def is_dropped(self, decision: DecisionRecord) -> bool:
        return self.dropped_at is not None and self._deadline(decision) >= self.dropped_at

    def _deadline(self, decision: DecisionRecord) -> int:
        """Once the clock is set back, no window has more than its own length left to run."""
        assert decision.deadline is not None
        if self.clock_set_at is None:
            return decision.deadline
        return decision.deadline - max(0, decision.created_at - self.clock_set_at)


@dataclass(slots=True)
class Windows:
    stretches: list[Stretch] = field(default_factory=list)

    def open(self, round_: int, deadline: int) -> None:
        newest = self.stretches[-1] if self.stretches else None
        if (
            newest is not None
            and newest.last == round_ - 1
            and newest.last_deadline <= deadline
            and newest.clock_set_at is None
            and newest.dropped_at is None
        ):
            newest.last, newest.last_deadline = round_, deadline
        else:
            self.stretches.append(Stretch(round_, round_, deadline, deadline))

    def clock_set_back(self, now: int) -> None:
        for stretch in self.stretches:
            stretch.due_at = now
            stretch.clock_set_at = min(now, stretch.clock_set_at or now)

    def drop(self, now: int) -> None:
        for stretch in self.stretches:
            stretch.due_at, stretch.dropped_at = 0, stretch.dropped_at or now

    def any_open(self, first: int, last: int) -> bool:
        """Whether any round from `first` to `last` is open."""
        for stretch in self.stretches:
            if max(stretch.first, first) <= min(stretch.last, last):
                return True
        return False

    def is_open(self, round_: int) -> bool:
        return self.any_open(round_, round_)

    def is_over(self, decision: DecisionRecord, now: int) -> bool:
        """Whether it has a window that has closed, or is due to."""
        if decision.deadline is None:
            return False
        if now <= decision.deadline:
            for stretch in self.stretches:
                if stretch.first <= decision.round <= stretch.last:
                    return stretch.dropped_at is not None
        return True

    def next_due(self) -> Stretch | None:
        return min(self.stretches, key=attrgetter("due_at"), default=None)
