"""Keeps a metric's cells as units arrive, so that arms are compared only where they met."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, ClassVar
from zlib import crc32

import numpy as np

from service.core.decision import NOBODY
from service.core.observation import NO_STATE, Neighbours, Observation, Run
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic
from service.core.statistics.cells import SUMS, Cells

PER_DOUBLING = 32
_CELLS_PER_DOUBLING = 4096  # With many arms, periods are longer.
_SHORTEST = 32
_FINE_DOUBLINGS = 13  # The first periods are merged once they are this far behind.
_HALF_LIVES_KEPT = 20
_SHORTEST_EPOCH = 64
_MOST_CUTS = 2  # In one period.

_CUTS, _SETS = -1, -2  # The parts that hold them.
_PARTS_AN_ARM = 4093  # A prime, over which the pages' first rounds spread evenly.
_MANY_ARMS = 512
_SLOTS = 2**16  # A cell's place is its set of allowed arms times this, plus its slot.
_OTHER_SETS = -1  # Stands for the sets of allowed arms that a period had no room for.

_COUNT, _TOTAL, _SCATTER, _NONZERO, _LINKS, _STEPS, _WIDTH = range(3, 10)
_Key = tuple[int, int, int]
"""An arm, the first round of a period, and a place. A cell's row is its key and then its sums."""


@dataclass(frozen=True, slots=True)
class Grid:
    """The periods of a bandit, which follow from its round, its arms and its half-life alone.

    A period's length grows with its first round, so that each is a small share of all that came
    before it. Lengths are powers of two, so that a coarser grid only ever joins periods.
    Rounds before `horizon` are forgotten, and the grid stays as it is until round `until`.

    >>> Grid.of(50_000, arms=4, half_life=None).span(5_000)
    (4993, 5121)
    """

    per_doubling: int
    shortest: int
    longest: int | None
    horizon: int
    until: int

    @classmethod
    def of(
        cls, round_: int, arms: int, half_life: float | None, per_doubling: int = PER_DOUBLING
    ) -> "Grid":
        per_doubling = min(power_of_two(_CELLS_PER_DOUBLING // arms), per_doubling)
        shortest = max(_SHORTEST, 2 * power_of_two(arms))
        if half_life is None:
            merged = power_of_two(round_) >> _FINE_DOUBLINGS
            return cls(per_doubling, max(shortest, merged), None, 0, 2 * power_of_two(round_))
        longest = power_of_two(int(4 * half_life) // per_doubling)
        epoch = max(power_of_two(int(4 * half_life)), _SHORTEST_EPOCH, 4 * longest)
        begun = round_ // epoch * epoch
        horizon = max(begun - int(_HALF_LIVES_KEPT * half_life), 0) // longest * longest
        return cls(per_doubling, shortest, longest, horizon, begun + epoch)

    def span(self, round_: int, cuts: Sequence[int] = ()) -> tuple[int, int]:
        """The first round of that round's period, and of the next. Each cut begins one too."""
        elapsed = max(round_ - 1, 0)
        length = max(power_of_two(elapsed) // self.per_doubling, self.shortest)
        if self.longest is not None:
            length = min(length, self.longest)
        start = elapsed // length * length + 1
        index = bisect_right(cuts, round_)
        return max([start, *cuts[:index][-1:]]), min([start + length, *cuts[index : index + 1]])

    def thinned(self, cuts: Iterable[int]) -> list[int]:
        """The first few cuts of each period, so that periods stay few however often arms come."""
        kept = sorted({cut for cut in cuts if cut > self.horizon})
        return [cut for _, group in groupby(kept, self.span) for cut in islice(group, _MOST_CUTS)]


def allowed_key(excluded: Set[int]) -> int:
    """What `Cells.allowed` holds for decisions with those exclusions."""
    return 1 + crc32(repr(sorted(excluded)).encode()) if excluded else 0


def power_of_two(number: int) -> int:
    """The highest that does not exceed the number, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)


class Periods(Statistic):
    """A unit counts in the period of its decision, whenever it arrives.

    As a statistic it sums the rewards' scores. A subclass can sum something else, with `add` and
    `revise`.

    Periods follow a `Grid`, and one is cut short where arms are added, so that a new arm is never
    compared with what came before it. Imported history has periods of its own. Plays are kept
    apart by which arms their caller excluded, for as many such sets in a period as a doubling has
    periods; plays under further sets are left out of `cells`. A stored part is a page of a few
    periods of one arm.
    """

    name = "periods"
    version = 2
    per_doubling: ClassVar[int] = PER_DOUBLING

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._pages: defaultdict[int, array[float]] = defaultdict(lambda: array("d"))  # By part.
        self._cuts: list[int] = []
        self._sets: dict[int, list[int]] = {}  # By the first round of their period.
        self._cells: Cells | None = None  # Until the next change.
        self._last_import: dict[int, Observation] = {}
        self._until = 0  # The grid holds at least until this round.
        self._first = self._last = 0  # The span of the period whose cells are open.
        self._open: dict[tuple[int, int], tuple[array[float], int, int]] = {}

    def cells(self) -> Cells:
        if self._cells is None:
            self._cells = self._all_cells()
            if (self._cells.allowed == _OTHER_SETS).any():
                self._cells = self._cells.select(self._cells.allowed != _OTHER_SETS)
        cells, state = self._cells, self.state
        if state.half_life is None:
            return cells
        grid = self._grid()
        spans = (grid.span(abs(start), self._cuts) for start in cells.starts.tolist())
        middles = np.array([(first + last - 1) / 2 for first, last in spans])
        return replace(
            cells, fading=np.exp2(np.minimum(middles - state.round, 0) / state.half_life)
        )

    def add(self, arm: int, round_: int, value: float) -> None:
        if found := self._touch(arm, round_, 0, NOBODY):
            _count(found[0], found[1], value)

    def revise(self, arm: int, round_: int, old: float, new: float) -> None:
        """Replaces the value of a unit that was added before."""
        if (found := self._touch(arm, round_, 0, NOBODY)) and found[0][found[1] + _COUNT]:
            _count(found[0], found[1], new)
            _count(found[0], found[1], old, units=-1)

    def played(self, first_round: int, arms: Iterable[int]) -> None:
        if self.state.round >= self._until:
            # Only the replica that plays the very round of a change makes it.
            if self.state.round >= self._grid(first_round - 1).until:
                self._regrid()
            self._until = self._grid().until

    def arms_added(self) -> None:
        self.period_begun()

    def period_begun(self) -> None:
        if self.state.round:
            self._cuts.append(self.state.round + 1)
            self.changed.add(_CUTS)
        self._regrid()

    def learn_run(self, arm: int, run: Run, neighbours: Neighbours) -> None:
        has_slots = self.state.model.slots is not None  # Steps between them show no streaks.
        before, after = (None, None) if has_slots else neighbours
        found, previous = None, before
        for each in run:
            if found is None or each.round >= self._last or each.excluded or has_slots:
                found = self._touch(arm, each.round, each.slot * has_slots, each.excluded)
            if found:
                page, row, _ = found
                _count(page, row, each.value)
                if previous is not None:
                    page[row + _LINKS] += 1
                    page[row + _STEPS] += (each.value - previous.value) ** 2
            found, previous = None if each.excluded else found, None if has_slots else each
        # A neighbour's exclusions are not known, so its step goes to the cell that has none.
        if after is not None and (found := self._touch(arm, after.round, 0, NOBODY)):
            page, row, _ = found
            replaced = 0.0 if before is None else (after.value - before.value) ** 2
            page[row + _LINKS] += before is None
            page[row + _STEPS] += (after.value - run[-1].value) ** 2 - replaced

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        start = self._moved(-max(observation.round, 1), self._grid())
        page, row, part = self._find((arm, start, 0))
        _count(page, row, observation.value)
        self.changed.add(part)
        self._cells = None
        before, self._last_import[arm] = self._last_import.get(arm), observation
        if previous_state != NO_STATE:
            previous = self.state.model.rewards[previous_state]
        elif observation.state == NO_STATE and before and before.play == observation.play - 1:
            previous = before.value
        else:
            return
        page[row + _LINKS] += 1
        page[row + _STEPS] += (observation.value - previous) ** 2

    def dump(self, part: int) -> Any:
        if part == _CUTS:
            return list(self._cuts)
        if part == _SETS:
            return [[start, *sets] for start, sets in self._sets.items()]
        return [
            [*key, *sums] for key, sums in self._rows(self._pages.get(part, array("d")))
        ] or None

    def load(self, part: int, data: Any) -> None:
        self._drop_shortcuts()
        if part == _CUTS:
            self._cuts = list(data or ())
        elif part == _SETS:
            self._sets = {start: sets for start, *sets in data or ()}
        elif data:
            self._pages[part] = array("d", [number for row in data for number in row])
        else:
            self._pages.pop(part, None)

    def convert(self, earlier: Mapping[str, tuple[int, Mapping[int, Any]]]) -> bool:
        """Version 1 has the same form, but did not keep sets of allowed arms apart."""
        for part, data in earlier.get(self.name, (1, {}))[1].items():
            self.load(part, data)
            self.changed.add(part)
        return self.name in earlier

    def figures(self) -> Figures:
        """Without the cuts, which the log does not hold, or the sets, which depend on arrival."""
        grid, cells = self._grid(), self._all_cells()
        firsts = np.array(
            [grid.span(start)[0] if start > 0 else -1 for start in cells.starts.tolist()]
        )
        cells = cells.merged(period=firsts.astype(np.intp)[cells.period], allowed=0)
        columns = {
            "arms": cells.arm,
            "starts": cells.period,
            "slots": cells.slot,
            "counts": cells.count,
            "totals": cells.total,
            "squares": cells.scatter + cells.total**2 / cells.count,
        }
        return {name: column.tolist() for name, column in columns.items()}

    def _all_cells(self) -> Cells:
        rows = np.frombuffer(b"".join(self._pages.values())).reshape(-1, _WIDTH)
        rows = rows[rows[:, _COUNT] > 0]
        rows = rows[np.lexsort((rows[:, 0], rows[:, 2], rows[:, 1]))]
        arms, firsts, places = rows[:, :_COUNT].T.astype(np.intp, order="C")
        sums = np.zeros((len(SUMS), len(rows)))
        sums[: _WIDTH - _COUNT] = rows[:, _COUNT:].T
        starts, periods = np.unique(firsts, return_inverse=True)
        return Cells(
            starts, np.ones(len(starts)), periods, places // _SLOTS, places % _SLOTS, arms, *sums
        )

    def _touch(
        self, arm: int, round_: int, slot: int, excluded: Set[int]
    ) -> tuple["array[float]", int, int] | None:
        """Marks that play's cell as changed, and finds it unless it is forgotten."""
        if not self._first <= round_ < self._last:
            grid = self._grid()
            if grid.horizon and round_ <= grid.horizon:
                return None
            self._first, self._last = grid.span(round_, self._cuts)
            self._open.clear()
        place = slot
        if excluded:
            place += _SLOTS * self._admit(self._first, allowed_key(excluded))
        found = self._open.get((arm, place))
        if found is None:
            found = self._open[arm, place] = self._find((arm, self._first, place))
        self.changed.add(found[2])
        self._cells = None
        return found

    def _admit(self, start: int, allowed: int) -> int:
        """That set of allowed arms, if the period has it or has room for it."""
        sets = self._sets.setdefault(start, [])
        if allowed not in sets:
            if len(sets) >= self._grid().per_doubling:
                return _OTHER_SETS
            sets.append(allowed)
            self.changed.add(_SETS)
        return allowed

    def _find(self, key: _Key) -> tuple["array[float]", int, int]:
        """The cell's page, its row's offset there, and the page's part. A new cell is added."""
        arm, start, place = key
        page = self._pages[part := self._part(arm, start, place // _SLOTS)]
        for row in range(len(page) - _WIDTH, -1, -_WIDTH):  # The newest is the likeliest.
            if page[row + 1] == start and page[row + 2] == place:
                return page, row, part
        page.extend(key + (0.0,) * (_WIDTH - _COUNT))
        return page, len(page) - _WIDTH, part

    def _rows(self, page: "array[float]") -> Iterator[tuple[_Key, list[float]]]:
        for row in range(0, len(page), _WIDTH):
            arm, start, place, *sums = page[row : row + _WIDTH]
            yield (int(arm), int(start), int(place)), sums

    def _part(self, arm: int, start: int, allowed: int) -> int:
        state, length = self.state, max(power_of_two(abs(start)) // 4, 256)
        if state.half_life is not None:
            length = min(length, power_of_two(int(state.half_life)))
        length = length if state.model.slots is None else max(length // 4, 1)
        first = 0 if state.warm_up_rounds > _MANY_ARMS else start // length * length
        return arm * _PARTS_AN_ARM + (first + allowed) % _PARTS_AN_ARM

    def _grid(self, round_: int | None = None) -> Grid:
        state = self.state
        round_ = state.round if round_ is None else round_
        return Grid.of(round_, len(state.arms), state.half_life, self.per_doubling)

    def _moved(self, start: int, grid: Grid) -> int:
        """Where a period that began there begins on this grid."""
        if start > 0:
            return grid.span(start, self._cuts)[0]
        return -1 if self.state.half_life is None else -grid.span(-start)[0]

    def _regrid(self) -> None:
        """Merges the periods that the present grid joins, and drops those before its horizon."""
        grid = self._grid()
        if (cuts := grid.thinned(self._cuts)) != self._cuts:
            self._cuts = cuts
            self.changed.add(_CUTS)
        self._drop_shortcuts()
        starts = np.unique(np.frombuffer(b"".join(self._pages.values()))[1::_WIDTH])
        starts = starts.astype(int).tolist()
        moves = {start: self._moved(start, grid) for start in starts if abs(start) > grid.horizon}
        if all(moves.get(start) == start for start in starts):
            return
        if self._sets:
            self._sets = {}
            self.changed.add(_SETS)
        old, self._pages = self._pages, defaultdict(lambda: array("d"))
        for old_part in sorted(old):
            for (arm, start, place), sums in self._rows(old[old_part]):
                if start not in moves:
                    self.changed.add(old_part)
                    continue
                allowed, slot = divmod(place, _SLOTS)
                allowed = self._admit(moves[start], allowed) if allowed > 0 else allowed
                key = arm, moves[start], allowed * _SLOTS + slot
                page, row, part = self._find(key)
                self._merge(page, row, [*key, *sums])
                if key != (arm, start, place):
                    self.changed |= {old_part, part}

    def _merge(self, page: "array[float]", row: int, theirs: list[float]) -> None:
        if (count := page[row + _COUNT]) and (other := theirs[_COUNT]):
            weight = count * other / (count + other)
            gap = page[row + _TOTAL] / count - theirs[_TOTAL] / other
            page[row + _SCATTER] += gap * gap * weight
        for column in range(_COUNT, _WIDTH):
            page[row + column] += theirs[column]

    def _drop_shortcuts(self) -> None:
        self._cells = None
        self._first = self._last = self._until = 0
        self._open.clear()


def _count(page: "array[float]", row: int, value: float, units: int = 1) -> None:
    """Welford's update, which takes a unit out again if `units` is −1."""
    if count := page[row + _COUNT]:
        gap = value - page[row + _TOTAL] / count
        scatter = page[row + _SCATTER] + gap * gap * units * count / (count + units)
        page[row + _SCATTER] = scatter if scatter > 0 else 0.0
    page[row + _COUNT] = count + units
    if value:
        page[row + _TOTAL] += units * value
        page[row + _NONZERO] += units
