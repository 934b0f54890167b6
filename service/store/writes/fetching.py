"""Fetching the log rows that the units of one transaction want, by experiment id."""

from collections.abc import Mapping

from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.records import AnswerRecord, RewardRecord
from service.store import rows, tables
from service.store.backends.bulk import Bulk, Statement, column_list, lookup

DECISIONS = lookup(tables.decisions)
REWARDS = lookup(tables.rewards)
LATE_REWARDS = lookup(tables.late_rewards)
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


def fetch_decisions(bulk: Bulk, units: Mapping[int, UnitOfWork]) -> None:
    keys = [(id_, round_) for id_, unit in units.items() for round_ in unit.wanted_decisions]
    for row in bulk.read(DECISIONS, keys):
        units[row[0]].decisions[row[1]] = rows.read_decision(row)


def fetch_details(bulk: Bulk, units: Mapping[int, UnitOfWork]) -> None:
    each = units.items()
    for row in bulk.read(REWARDS, [(i, *play) for i, led in each for play in led.wanted_rewards]):
        units[row[0]].rewards[row[1], row[2]] = RewardRecord(*row[1:])
    for row in bulk.read(LATE_REWARDS, [(i, *play) for i, led in each for play in led.wanted_late]):
        units[row[0]].late[row[1], row[2]] = RewardRecord(*row[1:])
    out_of_order = [(i, *play) for i, led in each for play in led.wanted_neighbours]
    for statement in _NEIGHBOURS:
        for row in bulk.read(statement, out_of_order):
            units[row[0]].orders[row[1]].insert(RewardRecord(*row[1:]).observation())
    for row in bulk.read(
        _SUBJECTS, [(i, hash_) for i, led in each for hash_ in led.wanted_subjects]
    ):
        units[row[0]].subjects[row[1]] = rows.read_subject(row)
    for row in bulk.read(_ANSWERS, [(i, key) for i, led in each for key in led.wanted_answers]):
        units[row[0]].answers[row[1]] = AnswerRecord(*row[1:])
