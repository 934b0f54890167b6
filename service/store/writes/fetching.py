"""Fetching the log rows that the units of one transaction want, by experiment id."""

from collections import defaultdict
from collections.abc import Mapping

from service.experiments.commands.unit_of_work import UnitOfWork
from service.store.backends.bulk import Bulk, Row, Statement, column_list
from service.store.rows import LAYOUTS

_REWARDS, _EVENTS = LAYOUTS["rewards"], LAYOUTS["events"]


def _neighbour(side: str, order: str) -> Statement:
    nearest = f"""
        SELECT round FROM rewards AS near
        WHERE near.experiment_id = column1 AND near.arm = column2 AND near.round {side} column3
            AND near.value IS NOT NULL
        ORDER BY near.round {order} LIMIT 1
    """
    return Statement(
        f"""SELECT DISTINCT {column_list(_REWARDS.table, _REWARDS.names)}
        FROM {{given}} CROSS JOIN rewards
        WHERE experiment_id = column1 AND arm = column2 AND round = ({nearest})""",
        _REWARDS.by_key.columns,
    )


_NEIGHBOURS = (_neighbour("<", "DESC"), _neighbour(">", "ASC"))
_WAITING = _EVENTS.lookup("subject =")


def fetch_wanted(bulk: Bulk, units: Mapping[int, UnitOfWork]) -> None:
    """Fetches what the units want now, and forgets that they did."""
    if not any(map(UnitOfWork.wants_rows, units.values())):
        return
    keys: defaultdict[str, list[Row]] = defaultdict(list)
    plays: list[Row] = []
    subjects: list[Row] = []
    for id_, unit in units.items():
        for name, rows in unit.tables.items():
            if rows.wanted:
                keys[name] += [
                    (id_, *key) if type(key) is tuple else (id_, key) for key in rows.wanted
                ]
                rows.wanted.clear()
        plays += [(id_, *play) for play in unit.wanted_neighbours]
        subjects += [(id_, hash_) for hash_ in unit.wanted_waiting]
        unit.wanted_neighbours.clear()
        unit.wanted_waiting.clear()

    for name, wanted in keys.items():
        layout = LAYOUTS[name]
        for row in bulk.read(layout.by_key, wanted):
            units[row[0]].tables[name].hold(layout.record(row))
    for statement in _NEIGHBOURS if plays else ():
        for row in bulk.read(statement, plays):
            reward = _REWARDS.record(row)
            units[row[0]].neighbours[reward.arm].append(reward)
    for row in bulk.read(_WAITING, subjects):
        unit, event = units[row[0]], _EVENTS.record(row)
        unit.events.hold(event)
        unit.waiting[event.subject].append(event.id)
