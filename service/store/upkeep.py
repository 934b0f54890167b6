"""Verifying statistics against the log, and pruning the log.

Pruned rows are first played into a second set of sums, so those sums and the rest of the log
always add up to the live ones.
"""

from collections import Counter
from itertools import islice

import orjson
from sqlalchemy import delete, select, update

from service.experiments.commands.idempotency import KEYS_KEPT_FOR
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, HistoryRecord
from service.experiments.recount import Recount, Totals
from service.experiments.refusals import no_such_experiment
from service.store import log, rows, tables
from service.store.backends.bulk import Bulk, Statement, insert
from service.store.backends.database import Database
from service.store.lifecycle import delete_some
from service.store.loading import Loaded, find, load, load_arms, load_settings
from service.store.writes.saving import Changes

PRUNED_KINDS = ("decisions", "imported", "idempotency_keys", "subjects")

_SAVE_TOTALS = insert(tables.pruned_totals, replace=True)


def _delete_through(table: str, sparing: str) -> Statement:
    rewards = tables.rewards.c
    return Statement(
        f"""DELETE FROM {table} WHERE (experiment_id, arm, round) IN (
            SELECT experiment_id, arm, round FROM {{given}} CROSS JOIN {table}
            WHERE experiment_id = column1 AND arm = column2 AND round <= column3 {sparing}
        )""",
        (rewards.experiment_id, rewards.arm, rewards.round, rewards.round),
    )


# An arm's last pruned observation stays, as the neighbour of any reward that lands just after it.
_DELETE_REWARDS = _delete_through("rewards", sparing="AND round <> column4")
_DELETE_LATE_REWARDS = _delete_through("late_rewards", sparing="")


def verify(database: Database, key: str) -> list[str]:
    """The differences between an experiment's statistics and those that its log gives."""
    with database.reading() as bulk:
        stored = load(bulk, key)
        recount = _pruned_so_far(bulk, stored.id, stored.experiment.progress.pruned_round)
        for entry in log.entries(bulk, find(bulk, key), stored.experiment.bandit.plays):
            if isinstance(entry, HistoryRecord):
                recount.add_history(entry)
            else:
                recount.add_decision(*entry)
    return list(recount.differences(stored.experiment))


def prune_some(database: Database, key: str, older_than_seconds: float) -> Counter[str]:
    """Prunes a piece in one short transaction. It is done when it counts nothing."""
    with database.writing() as bulk:
        locks = database.lock(bulk, [key], wait=True)
        if key not in locks.held:
            raise no_such_experiment(key)
        id_, _ = locks.held[key]
        cutoff = locks.now - round(older_than_seconds * SECOND)
        pruned = _prune_log(bulk, key, cutoff)
        if not pruned:  # These two scan, so they wait for the end.
            answers, subjects = tables.answers, tables.subjects
            old = answers.c.created_at < min(cutoff, locks.now - KEYS_KEPT_FOR)
            pruned["idempotency_keys"] = delete_some(bulk, answers, id_, old)
            if load_settings(bulk, [id_])[id_].definition.holdout is None:
                expired = subjects.c.sticky_until < cutoff
                pruned["subjects"] = delete_some(bulk, subjects, id_, expired)
    return +pruned


def _prune_log(bulk: Bulk, key: str, cutoff: int) -> Counter[str]:
    head = find(bulk, key)
    id_, version = head.id, head.version
    recount = _pruned_so_far(bulk, id_, head.pruned_round)
    bandit = recount.experiment.bandit
    pruned: Counter[str] = Counter()
    arms: set[int] = set()
    last_imported = 0
    for entry in islice(log.entries(bulk, head, bandit.plays), log.page_size(bandit.plays)):
        if isinstance(entry, HistoryRecord):
            if entry.created_at > cutoff:
                break
            recount.add_history(entry)
            arms.add(entry.arm)
            last_imported = entry.number
            pruned["imported"] += 1
        else:
            page, decision = entry
            if decision.created_at > cutoff or page.is_open(decision):
                break
            recount.add_decision(page, decision)
            arms.update(decision.arms)
            pruned["decisions"] += 1
    if pruned:
        _save_pruned(bulk, Loaded(id_, version + 1, 0, recount.experiment), recount.totals, arms)
        _delete_pruned(bulk, id_, recount.experiment, arms, last_imported)
    return pruned


def _pruned_so_far(bulk: Bulk, id_: int, pruned_round: int) -> Recount:
    experiment = Experiment(load_settings(bulk, [id_])[id_])
    experiment.bandit.round = pruned_round
    load_arms(bulk, {id_: Loaded(id_, -1, 0, experiment)}, pruned=True)
    table = tables.pruned_totals
    totals = bulk.connection.scalar(select(table.c.totals).where(table.c.experiment_id == id_))
    return Recount(experiment, Totals(**orjson.loads(totals or "{}")))


def _save_pruned(bulk: Bulk, pruned: Loaded, totals: Totals, arms: set[int]) -> None:
    changes = Changes()
    changes.add_sums(pruned, arms, arms, pruned=True)
    changes.write(bulk)
    bulk.write([(_SAVE_TOTALS, [(pruned.id, rows.to_json(totals))])])
    head = update(tables.experiments).where(tables.experiments.c.id == pruned.id)
    round_ = pruned.experiment.bandit.round
    bulk.connection.execute(head.values(version=pruned.version, pruned_round=round_))


def _delete_pruned(
    bulk: Bulk, id_: int, pruned: Experiment, arms: set[int], last_imported: int
) -> None:
    round_ = pruned.bandit.round
    latest = {arm: pruned.bandit.arms[arm].evidence.latest for arm in arms}
    limits = [(id_, arm, round_, last.round if last else 0) for arm, last in latest.items()]
    bulk.write([(_DELETE_REWARDS, limits), (_DELETE_LATE_REWARDS, limits)])
    for table, old in (
        (tables.decisions, tables.decisions.c.round <= round_),
        (tables.history, tables.history.c.number <= last_imported),
    ):
        bulk.connection.execute(delete(table).where(table.c.experiment_id == id_, old))
