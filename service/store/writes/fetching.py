"""Fetching the log rows that the units of one transaction want, by experiment id."""

from collections.abc import Mapping

from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.records import AllocationRecord, AnswerRecord, RewardRecord
from service.store import rows, tables
from service.store.backends.bulk import Bulk, Row, Statement, column_list, lookup

DECISIONS = lookup(tables.decisions)
REWARDS = lookup(tables.rewards)
LATE_REWARDS = lookup(tables.late_rewards)
ASSIGNMENTS = lookup(tables.assignments)
_ALLOCATIONS = lookup(tables.allocations)
_EVENTS = lookup(tables.events)
_SUBJECTS = lookup(tables.subjects)
_ANSWERS = lookup(tables.answers)


def _nearest(side: str, order: str) -> str:
    return f"""(
        SELECT round FROM rewards AS near
        WHERE near.experiment_id = column1 AND near.arm = column2 AND near.round {side} column3
            AND near.value IS NOT NULL
        ORDER BY near.round {order} LIMIT 1
    )"""


def _neighbour(side: str, order: str) -> Statement:
    return Statement(
        f"""SELECT DISTINCT {column_list(tables.rewards)} FROM {{given}} CROSS JOIN rewards
        WHERE experiment_id = column1 AND arm = column2 AND round = {_nearest(side, order)}""",
        REWARDS.columns,
    )


_NEIGHBOURS = (_neighbour("<", "DESC"), _neighbour(">", "ASC"))


def fetch_wanted(bulk: Bulk, units: Mapping[int, UnitOfWork]) -> None:
    """Fetches what the units want now, and forgets that they did."""
    wanting = {id_: unit for id_, unit in units.items() if unit.wants_rows()}
    if not wanting:
        return

    def read(wanted: str, *statements: Statement) -> list[tuple[UnitOfWork, Row]]:
        keys: list[Row] = []
        by_play = len(statements[0].columns) > 2
        for id_, unit in wanting.items():
            if own := getattr(unit, wanted):
                keys += [(id_, *play) for play in own] if by_play else [(id_, key) for key in own]
                own.clear()
        return [(units[row[0]], row) for query in statements for row in bulk.read(query, keys)]

    for unit, row in read("wanted_decisions", DECISIONS):
        unit.decisions[row[1]] = rows.read_decision(row)
    for unit, row in read("wanted_rewards", REWARDS):
        unit.rewards[row[1], row[2]] = RewardRecord(*row[1:])
    for unit, row in read("wanted_late", LATE_REWARDS):
        unit.late[row[1], row[2]] = RewardRecord(*row[1:])
    for unit, row in read("wanted_neighbours", *_NEIGHBOURS):
        unit.neighbours[row[1]].append(RewardRecord(*row[1:]))
    for unit, row in read("wanted_subjects", _SUBJECTS):
        unit.subjects[row[1]] = rows.read_subject(row)
    for unit, row in read("wanted_answers", _ANSWERS):
        unit.answers[row[1]] = AnswerRecord(*row[1:])
    for unit, row in read("wanted_events", _EVENTS):
        unit.events.add(row[1])
    for unit, row in read("wanted_assignments", ASSIGNMENTS):
        unit.assignments[row[1]] = row[2]
    for unit, row in read("wanted_allocations", _ALLOCATIONS):
        unit.allocations[row[1]] = AllocationRecord(*row[1:])
