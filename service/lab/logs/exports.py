"""What is particular to an experiment's export."""

from service.lab.errors import BadInput
from service.lab.logs.table import Table, quoted

_LEARNED = {"reported", "defaulted", "imported"}
_NOT_LEARNED = {"pending", "skipped"}


def learned_rows(table: Table) -> Table:
    """The plays that have a reward, by the table's `status` column."""
    statuses = list(map(str.strip, table.columns["status"]))
    for status in sorted(set(statuses) - _LEARNED - _NOT_LEARNED):
        raise table.fault(statuses.index(status), f"{quoted(status)} is not the status of a play")
    learned = [status in _LEARNED for status in statuses]
    if not any(learned):
        raise BadInput(f"{table.path}: no play in this export has a reward yet")
    return table.keep(learned)
