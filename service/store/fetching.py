"""Fetching the log rows that the ledgers of one transaction want, by experiment id."""

from collections.abc import Mapping

from service.experiments.ledger import Ledger
from service.experiments.records import AnswerRecord, RewardRecord
from service.store import rows, tables
from service.store.bulk import Bulk, Statement, column_list, lookup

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


def fetch_decisions(bulk: Bulk, ledgers: Mapping[int, Ledger]) -> None:
    keys = [(id_, round_) for id_, ledger in ledgers.items() for round_ in ledger.wanted_decisions]
    for row in bulk.read(DECISIONS, keys):
        ledgers[row[0]].decisions[row[1]] = rows.read_decision(row)


def fetch_details(bulk: Bulk, ledgers: Mapping[int, Ledger]) -> None:
    each = ledgers.items()
    for row in bulk.read(REWARDS, [(i, *play) for i, led in each for play in led.wanted_rewards]):
        ledgers[row[0]].rewards[row[1], row[2]] = RewardRecord(*row[1:])
    for row in bulk.read(LATE_REWARDS, [(i, *play) for i, led in each for play in led.wanted_late]):
        ledgers[row[0]].late[row[1], row[2]] = RewardRecord(*row[1:])
    out_of_order = [(i, *play) for i, led in each for play in led.wanted_neighbours]
    for statement in _NEIGHBOURS:
        for row in bulk.read(statement, out_of_order):
            ledgers[row[0]].orders[row[1]].insert(RewardRecord(*row[1:]).observation())
    for row in bulk.read(
        _SUBJECTS, [(i, hash_) for i, led in each for hash_ in led.wanted_subjects]
    ):
        ledgers[row[0]].subjects[row[1]] = rows.read_subject(row)
    for row in bulk.read(_ANSWERS, [(i, key) for i, led in each for key in led.wanted_answers]):
        ledgers[row[0]].answers[row[1]] = AnswerRecord(*row[1:])
