"""Rewards by arm, period and slot, so that arms are compared only where they met."""

from collections import defaultdict
from typing import Any

import numpy as np

from service.core.decision import Decision
from service.core.observation import NO_STATE, Neighbours, Observation
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic
from service.core.statistics.cells import COUNT, LINKS, SCATTER, STEPS, TOTAL, Block, Cells, columns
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
        self._blocks: defaultdict[int, Block] = defaultdict(Block)  # By part.
        self._cuts: list[int] = []
        self._cells: tuple[int, Cells] | None = None
        self._last_import: dict[int, Observation] = {}
        self._until = 0  # The grid holds at least until this round.
        self._first = self._last = 0  # The span of the period whose cells are open.
        self._open: dict[tuple[int, int], tuple[Block, int, int]] = {}  # With offset and part.

    def start(self, round_: int) -> int:
        """The first round of that round's period."""
        return self._grid().span(round_, self._cuts)[0]

    def cells(self) -> Cells:
        if self._cells is None or self._cells[0] != self.revision:
            (arms, starts, slots), sums = columns(self._blocks.values())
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
        value, slot, (before, after) = observation.value, 0, neighbours
        if self._has_slots:  # Steps between slots would say nothing about streaks.
            slot, before, after = observation.slot, None, None
        self.revision += 1
        if found := self._touch(arm, observation.round, slot):
            block, offset, _ = found
            block.add(offset, value)
            if before is not None:
                block.sums[offset + LINKS] += 1
                block.sums[offset + STEPS] += (value - before.value) ** 2
        if after is not None and (found := self._touch(arm, after.round, 0)):
            block, offset, _ = found
            replaced = 0.0 if before is None else (after.value - before.value) ** 2
            block.sums[offset + LINKS] += before is None
            block.sums[offset + STEPS] += (after.value - value) ** 2 - replaced

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        if not self._is_kept:
            return
        start = self._moved(-max(observation.round, 1), self._grid())
        block = self._blocks[part := self._part(arm, start)]
        block.add(offset := block.offset((arm, start, 0)), observation.value)
        self.changed.add(part)
        self.revision += 1
        before, self._last_import[arm] = self._last_import.get(arm), observation
        if previous_state != NO_STATE:
            previous = self.state.model.rewards[previous_state]
        elif observation.state == NO_STATE and before and before.play == observation.play - 1:
            previous = before.value
        else:
            return
        block.sums[offset + LINKS] += 1
        block.sums[offset + STEPS] += (observation.value - previous) ** 2

    def dump(self, part: int) -> Any:
        if part == _CUTS:
            return list(self._cuts)
        block = self._blocks.get(part)
        return block and [[*key, *sums] for key, sums in block.cells()]

    def load(self, part: int, data: Any) -> None:
        self._drop_shortcuts()
        if part == _CUTS:
            self._cuts = list(data or ())
        elif data:
            self._blocks[part] = Block(data)
        else:
            self._blocks.pop(part, None)

    def figures(self) -> Figures:
        """Without the cuts, which the log does not hold."""
        grid, uncut = self._grid(), defaultdict[tuple[int, int], Block](Block)
        for block in self._blocks.values():
            for (arm, start, slot), figures in block.cells():
                first = grid.span(start)[0] if start > 0 else -1
                uncut[arm, first].merge((arm, first, slot), figures)
        keys, sums = columns(uncut.values())
        squares = sums[SCATTER] + sums[TOTAL] ** 2 / sums[COUNT]
        named = zip(("arms", "starts", "slots"), keys.tolist(), strict=True)
        counted = {"counts": sums[COUNT], "totals": sums[TOTAL], "squares": squares}
        return dict(named) | {name: column.tolist() for name, column in counted.items()}

    def _touch(self, arm: int, round_: int, slot: int) -> tuple[Block, int, int] | None:
        """Marks that play's cell as changed, and finds it unless it is forgotten."""
        if not self._first <= round_ < self._last:
            grid = self._grid()
            if grid.horizon and round_ <= grid.horizon:
                return None
            self._first, self._last = grid.span(round_, self._cuts)
            self._open.clear()
        found = self._open.get((arm, slot))
        if found is None:
            block = self._blocks[part := self._part(arm, self._first)]
            found = self._open[arm, slot] = block, block.offset((arm, self._first, slot)), part
        self.changed.add(found[2])
        return found

    def _part(self, arm: int, start: int) -> int:
        state, length = self.state, max(power_of_two(abs(start)) // 4, 256)
        if state.half_life is not None:
            length = min(length, power_of_two(int(state.half_life)))
        length = max(length // 4, 1) if self._has_slots else length
        first = 0 if state.warm_up_rounds > _MANY_ARMS else start // length * length
        return arm * _PARTS_AN_ARM + first % _PARTS_AN_ARM

    def _grid(self) -> Grid:
        return Grid.of(self.state.round, len(self.state.arms), self.state.half_life)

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
        starts = np.unique(columns(self._blocks.values())[0][1]).tolist()
        moves = {start: self._moved(start, grid) for start in starts if abs(start) > grid.horizon}
        self._drop_shortcuts()
        if all(moves.get(start) == start for start in starts):
            return
        old, self._blocks = self._blocks, defaultdict(Block)
        for old_part in sorted(old):
            for (arm, start, slot), sums in old[old_part].cells():
                if (moved := moves.get(start)) is not None:
                    self._blocks[part := self._part(arm, moved)].merge((arm, moved, slot), sums)
                    if moved != start:
                        self.changed.add(part)
                if moved != start:
                    self.changed.add(old_part)

    def _drop_shortcuts(self) -> None:
        self.revision += 1
        self._first = self._last = self._until = 0
        self._open.clear()
