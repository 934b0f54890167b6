"""The rows that an experiment's latest uploads wrote, kept so that they need not be read back.

Local clients send rewards and events right behind their assignments. A row is handed out once,
so no copy stays here of one that a later command may change. Another process's write drops all.
"""

from typing import Any

from service.experiments.commands.unit_of_work import UnitOfWork

_TABLES = "assignments", "decisions", "subjects"
_MOST_PLAYS = 10_000
_PLAY_BYTES = 700  # In each table.


class UploadedRows:
    def __init__(self) -> None:
        self._tables: dict[str, dict[Any, Any]] = {}
        self._plays = 1  # Of a decision.

    @property
    def size(self) -> int:
        """In bytes."""
        return _PLAY_BYTES * self._plays * sum(map(len, self._tables.values()))

    def keep(self, unit: UnitOfWork, plays: int) -> None:
        """Call it for every unit that is stored."""
        if unit.forgotten_subjects:
            self._tables.clear()
        elif "assignments" in unit.tables and unit.assignments.changed:
            self._plays, room = plays, _MOST_PLAYS // plays
            for name in unit.tables.keys() & _TABLES:
                kept, new = self._tables.pop(name, {}), unit.tables[name].changed
                if len(kept) + len(new) > room:
                    kept.clear()
                if len(new) <= room:
                    kept.update(new)
                    self._tables[name] = kept

    def supply(self, unit: UnitOfWork) -> None:
        """Gives a unit the rows that it wants, as far as they are here."""
        for name, kept in self._tables.items():
            if (rows := unit.tables.get(name)) is not None and rows.wanted:
                found = rows.wanted & kept.keys()
                rows.update(zip(found, map(kept.pop, found), strict=True))
                rows.wanted -= found
