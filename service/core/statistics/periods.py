"""Rewards by arm, period and slot, so that arms are compared only where they met."""

from collections import defaultdict
from typing import Any

import numpy as np

from service.core.decision import Decision
from service.core.observation import NO_STATE, Neighbours, Observation
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic
from service.core.statistics.cells import (
    COUNT,
    LINKS,
    NONZERO,
    SCATTER,
    STEPS,
    TOTAL,
    Cells,
    CellTable,
    Key,
)
from service.core.statistics.period_grid import Grid, power_of_two

_CUTS = -1  # The part that holds them.
_PARTS_AN_ARM = 4093  # A prime, over which the blocks' first rounds spread evenly.
_MANY_ARMS = 512


class Periods(Statistic):
    """A reward counts in the period of its decision, whenever it arrives.

    Periods follow a `Grid`, and one is cut short where arms are added, so that a new arm is never
    compared with what came before it. Imported history has periods of its own. A part holds a
    block of a few periods of one arm. Nothing is kept for Markov models.
    """

    name = "periods"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.revision = 0
        self._is_kept = not state.model.is_markov
        self._has_slots = state.model.slots is not None
        self._table = CellTable()
        self._keys: defaultdict[int, set[Key]] = defaultdict(set)  # Of each part.
        self._cuts: list[int] = []
        self._cells: tuple[int, Cells] | None = None
        self._last_import: dict[int, Observation] = {}
        self._until = 0  # The grid holds at least until this round.
        self._first = self._last = 0  # The span of the period whose cells are open.
        self._open: dict[tuple[int, int], tuple[int, int]] = {}  # Their offsets and parts.

    def start(self, round_: int) -> int:
        """The first round of that round's period."""
        return self._grid().span(round_, self._cuts)[0]

    def cell(self, arm: int, start: int, slot: int = 0) -> tuple[float, ...]:
        """Its count, total, scatter and count of rewards other than 0."""
        return tuple(self._table.get((arm, start, slot))[:LINKS])

    def cells(self) -> Cells:
        if self._cells is None or self._cells[0] != self.revision:
            (arms, starts, slots), sums = self._table.columns()
            starts, periods = np.unique(starts, return_inverse=True)
            grid, middles = self._grid(), np.abs(starts).astype(float)
            if self.state.half_life is not None:
                spans = (grid.span(abs(start), self._cuts) for start in starts.tolist())
                middles[:] = [(first + last - 1) / 2 for first, last in spans]
            self._cells = self.revision, Cells(starts, middles, arms, periods, slots, *sums)
        return self._cells[1]

    def served(self, decision: Decision) -> None:
        if decision.round >= self._until and self._is_kept:
            # Only the replica that plays the very round of a change makes it.
            state = self.state
            if state.round == Grid.of(state.round - 1, len(state.arms), state.half_life).until:
                self._regrid()
            self._until = self._grid().until

    def arms_added(self) -> None:
        if self._is_kept:
            if self.state.round:
                self._cuts.append(self.state.round + 1)
                self.changed.add(_CUTS)
            self._regrid()

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        if not self._is_kept:
            return
        value, slot, sums = observation.value, 0, self._table.sums
        before, after = neighbours
        if self._has_slots:  # Steps between slots would say nothing about streaks.
            slot, before, after = observation.slot, None, None
        if (offset := self._touch(arm, observation.round, slot)) >= 0:
            self._add(offset, value)
            if before is not None:
                sums[offset + LINKS] += 1
                sums[offset + STEPS] += (value - before.value) ** 2
        if after is not None and (offset := self._touch(arm, after.round, 0)) >= 0:
            sums[offset + LINKS] += before is None
            replaced = 0.0 if before is None else (after.value - before.value) ** 2
            sums[offset + STEPS] += (after.value - value) ** 2 - replaced
            self.revision += 1

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        if not self._is_kept:
            return
        key = (arm, self._moved(-max(observation.round, 1), self._grid()), 0)
        self.changed.add(self._file(key))
        offset = self._table.offset(key)
        self._add(offset, observation.value)
        before, self._last_import[arm] = self._last_import.get(arm), observation
        if previous_state != NO_STATE:
            previous = self.state.model.rewards[previous_state]
        elif observation.state == NO_STATE and before and before.play == observation.play - 1:
            previous = before.value
        else:
            return
        self._table.sums[offset + LINKS] += 1
        self._table.sums[offset + STEPS] += (observation.value - previous) ** 2

    def dump(self, part: int) -> Any:
        if part == _CUTS:
            return list(self._cuts)
        return [[*key, *self._table.get(key)] for key in sorted(self._keys.get(part, ()))] or None

    def load(self, part: int, data: Any) -> None:
        self._drop_shortcuts()
        if part == _CUTS:
            self._cuts = list(data or ())
            return
        for key in self._keys.pop(part, ()):
            self._table.set(key, None)
        for arm, start, slot, *sums in data or ():
            self._keys[part].add((arm, start, slot))
            self._table.set((arm, start, slot), sums)

    def figures(self) -> Figures:
        """Without the cuts, which the log does not hold."""
        grid, uncut = self._grid(), CellTable()
        for arm, start, slot in self._table.offsets:
            key = (arm, grid.span(start)[0] if start > 0 else -1, slot)
            uncut.merge(key, self._table.get((arm, start, slot)))
        keys, sums = uncut.columns()
        squares = sums[SCATTER] + sums[TOTAL] ** 2 / sums[COUNT]
        named = zip(("arms", "starts", "slots"), keys.tolist(), strict=True)
        counted = {"counts": sums[COUNT], "totals": sums[TOTAL], "squares": squares}
        return dict(named) | {name: column.tolist() for name, column in counted.items()}

    def _add(self, offset: int, value: float) -> None:
        sums = self._table.sums
        if count := sums[offset]:
            gap = value - sums[offset + TOTAL] / count
            sums[offset + SCATTER] += gap * gap * count / (count + 1)
        sums[offset] = count + 1
        if value:
            sums[offset + TOTAL] += value
            sums[offset + NONZERO] += 1
        self.revision += 1

    def _touch(self, arm: int, round_: int, slot: int) -> int:
        """Marks that play's cell as changed, and returns its offset; or -1 if it is forgotten."""
        if not self._first <= round_ < self._last:
            grid = self._grid()
            if round_ <= grid.horizon and grid.horizon:
                return -1
            self._first, self._last = grid.span(round_, self._cuts)
            self._open.clear()
        found = self._open.get((arm, slot))
        if found is None:
            key = (arm, self._first, slot)
            found = self._open[arm, slot] = self._table.offset(key), self._file(key)
        self.changed.add(found[1])
        return found[0]

    def _file(self, key: Key) -> int:
        """Lists the cell under its part, and returns that."""
        state, (arm, start, _) = self.state, key
        length = max(power_of_two(abs(start)) // 4, 256)
        if state.half_life is not None:
            length = min(length, power_of_two(int(state.half_life)))
        length = max(length // 4, 1) if self._has_slots else length
        block = 0 if state.warm_up_rounds > _MANY_ARMS else start // length * length
        part = arm * _PARTS_AN_ARM + block % _PARTS_AN_ARM
        self._keys[part].add(key)
        return part

    def _grid(self) -> Grid:
        return Grid.of(self.state.round, len(self.state.arms), self.state.half_life)

    def _moved(self, start: int, grid: Grid) -> int:
        """Where a period that began there begins on this grid."""
        if start > 0:
            return grid.span(start, self._cuts)[0]
        return -1 if self.state.half_life is None else -grid.span(-start)[0]

    def _regrid(self) -> None:
        """Merges the periods that the present grid joins, and drops those before its horizon."""
        grid, table, parts = self._grid(), self._table, self._keys
        if (cuts := grid.thinned(self._cuts)) != self._cuts:
            self._cuts = cuts
            self.changed.add(_CUTS)
        starts = {start for _, start, _ in table.offsets}
        moves = {start: self._moved(start, grid) for start in starts if abs(start) > grid.horizon}
        self._drop_shortcuts()
        if all(moves.get(start) == start for start in starts):
            return
        self._table, self._keys = CellTable(), defaultdict(set)
        listed = sorted((key, part) for part, keys in parts.items() for key in keys)
        for (arm, start, slot), old_part in listed:
            if start not in moves:
                self.changed.add(old_part)
                continue
            key = (arm, moves[start], slot)
            self._table.merge(key, table.get((arm, start, slot)))
            if (part := self._file(key)) != old_part or moves[start] != start:
                self.changed |= {part, old_part}

    def _drop_shortcuts(self) -> None:
        self.revision += 1
        self._first = self._last = self._until = 0
        self._open.clear()
