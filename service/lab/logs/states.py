"""Works out what the cells of a state column stand for."""

import re
from collections.abc import Mapping

from service.experiments.schemas.fields import MAX_REWARD
from service.lab.errors import BadInput
from service.lab.logs.cells import TRUTH, is_missing, name_fault
from service.lab.logs.numbers import read_numbers, spell
from service.lab.logs.table import Table, quoted

Meaning = tuple[float, str]
"""A state's reward and its name."""

_WITH_UNIT = re.compile(r"([$€£¥]?)\s*([-+−.,'\d\s]*\d(?:[eE][+-]?\d+)?)\s*([^\d\s.,]*)")


class UnknownState(BadInput):
    """A state that is no number and has no reward. `fault` is the message without the advice."""

    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(f"{fault}; {advice}")
        self.fault = fault


def read_meanings(
    table: Table, cells: list[str], rewards: Mapping[str, float], measured: bool, advice: str = ""
) -> dict[str, Meaning]:
    """The meaning of each cell that is not missing. `1`, `1.0`, `1,0` and `TRUE` are one state.

    `measured` cells may all carry the same unit, as in `412 ms`.
    """
    present = [cell for cell in dict.fromkeys(cells) if cell in rewards or not is_missing(cell)]
    for cell in present:
        if cause := name_fault(cell):
            raise table.fault(cells.index(cell), f"the state {cause}")
    texts = {cell: TRUTH.get(cell.lower(), cell) for cell in present if cell not in rewards}
    if measured:
        texts = _without_unit(table, cells, texts)

    def fault(text: str, cause: str) -> BadInput:
        cell = next(cell for cell in texts if texts[cell] == text)
        remedy = f"give its reward with --reward {quoted(cell + '=VALUE')}{advice}"
        return UnknownState(table.at(cells.index(cell), f"the state {cause}"), remedy)

    numbers = read_numbers(texts.values(), table.delimiter, fault)
    meanings = {}
    for cell in present:
        name = spell(numbers[texts[cell]]) if cell in texts else cell
        reward = rewards[name] if name in rewards else float(name)
        if not abs(reward) <= MAX_REWARD:
            cause = f"the state {quoted(cell)} earns more than {MAX_REWARD:g} in magnitude"
            raise table.fault(cells.index(cell), cause)
        meanings[cell] = float(reward), name
    return meanings


def _without_unit(table: Table, cells: list[str], texts: dict[str, str]) -> dict[str, str]:
    bare, first = dict(texts), None
    for cell, text in texts.items():
        if parts := _WITH_UNIT.fullmatch(text):
            first = first or parts
            if parts[1] + parts[3] != first[1] + first[3]:
                cause = f"{quoted(cell)} and {quoted(first[0])} have different units; use one"
                raise table.fault(cells.index(cell), cause)
            bare[cell] = parts[2]
    return bare
