"""Pruning the log.

Pruned rows are first played into a second set of sums, so those sums and the rest of the log
always add up to the live ones.
"""

from collections import Counter
from itertools import islice
from typing import Any

from sqlalchemy import delete, func, select, update

from service.experiments.commands.idempotency import KEYS_KEPT_FOR
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, HistoryRecord
from service.experiments.recount import Recount
from service.experiments.refusals import no_such_experiment
from service.store import log, rows, tables
from service.store.backends.bulk import Bulk, Statement, change_matching, insert
from service.store.backends.database import Database
from service.store.lifecycle import delete_some
from service.store.loading import Loaded, find, load, load_settings, version_of
from service.store.recounting import pruned_so_far
from service.store.writes.saving import Changes

PRUNED_KINDS = ("decisions", "imported", "idempotency_keys", "subjects")

_SAVE_TOTALS = insert(tables.pruned_totals, replace=True)


def _delete_through(table: str, sparing: str) -> Statement:
    rewards = tables.rewards.c
    given = rewards.experiment_id, rewards.arm, rewards.round, rewards.round
    where = f"arm = column2 AND round <= column3 {sparing}"
    return change_matching(f"DELETE FROM {table}", ["arm", "round"], table, where, given)


# An arm's last pruned observation stays, as the neighbour of any reward that lands just after it.
_DELETE_REWARDS = _delete_through("rewards", sparing="AND round <> column4")
_DELETE_LATE_REWARDS = _delete_through("late_rewards", sparing="")


def prune_some(database: Database, key: str, older_than_seconds: float) -> Counter[str]:
    """Prunes a piece in one short transaction. It is done when it counts nothing."""
    with database.writing() as bulk:
        locks = database.lock(bulk, [key], wait=True)
        if key not in locks.held:
            raise no_such_experiment(key)
        head, cutoff = find(bulk, key), locks.now - round(older_than_seconds * SECOND)
        # What is not in round order takes a scan, so it waits for the end.
        return +(_prune_log(bulk, head, cutoff) or _prune_the_rest(bulk, head, cutoff, locks.now))


def _prune_log(bulk: Bulk, head: Any, cutoff: int) -> Counter[str]:
    recount = pruned_so_far(bulk, head)
    recount.count_only_what_is_compared()
    plays = recount.experiment.bandit.plays
    pruned: Counter[str] = Counter()
    last_imported = 0
    for entry in islice(log.entries(bulk, head, plays), log.page_size(head, plays)):
        if isinstance(entry, HistoryRecord):
            if entry.created_at > cutoff:
                break
            recount.add_history(entry)
            last_imported = entry.number
            pruned["imported"] += 1
        else:
            page, decision = entry
            if decision.created_at > cutoff or page.is_open(decision):
                break
            recount.add_decision(page, decision)
            pruned["decisions"] += 1
    if pruned:
        _save_pruned(bulk, head, recount)
        if _delete_pruned(bulk, head.id, recount.experiment, recount.touched, last_imported):
            _tell_of_erased_contexts(bulk, head.key)
    return pruned


def _save_pruned(bulk: Bulk, head: Any, recount: Recount) -> None:
    bandit, version, changes = recount.experiment.bandit, version_of(head), Changes()
    version.advance()
    sums = Loaded(head.id, version, head.settings_version, recount.experiment)
    changes.add_usage(sums, recount.touched, pruned=True)
    changes.add_statistics(sums, bandit.statistics.values(), pruned=True)
    changes.write(bulk)
    bulk.write([(_SAVE_TOTALS, [(head.id, rows.to_json(recount.totals()))])])
    bulk.connection.execute(
        update(tables.experiments)
        .where(tables.experiments.c.id == head.id)
        .values(version=version.number, writers=rows.to_json(version.writers))
        .values(pruned_round=bandit.round)
    )


def _delete_pruned(
    bulk: Bulk, id_: int, pruned: Experiment, arms: set[int], last_imported: int
) -> bool:
    """Says whether any context went with them."""
    round_ = pruned.bandit.round
    latest = {arm: pruned.bandit.arms[arm].evidence.latest for arm in arms}
    limits = [(id_, arm, round_, last.round if last else 0) for arm, last in latest.items()]
    bulk.write([(_DELETE_REWARDS, limits), (_DELETE_LATE_REWARDS, limits)])
    for table, old in (
        (tables.decisions, tables.decisions.c.round <= round_),
        (tables.history, tables.history.c.number <= last_imported),
        (tables.contexts, tables.contexts.c.round <= round_),
    ):
        deleted = bulk.connection.execute(delete(table).where(table.c.experiment_id == id_, old))
    return deleted.rowcount > 0


def _tell_of_erased_contexts(bulk: Bulk, key: str) -> None:
    loaded, changes = load(bulk, key), Changes()
    loaded.experiment.bandit.erased()
    changes.add(loaded, UnitOfWork(loaded.experiment.progress.clock))
    changes.write(bulk)


def _prune_the_rest(bulk: Bulk, head: Any, cutoff: int, now: int) -> Counter[str]:
    """Keys and ids outlive any retry that could still repeat them, whatever the cutoff."""
    id_, settings = head.id, load_settings(bulk, [head.id])[head.id]
    past_retries = min(cutoff, now - KEYS_KEPT_FOR)
    past_window = min(cutoff, now - round((settings.options.window_seconds or 0) * SECOND))
    answers, events, assignments = tables.answers, tables.events, tables.assignments
    is_done = (assignments.c.created_at < past_retries) & (assignments.c.round <= head.pruned_round)
    keys = delete_some(bulk, answers, id_, answers.c.created_at < past_retries)
    keys += delete_some(bulk, events, id_, events.c.created_at < past_window)
    keys += delete_some(bulk, assignments, id_, is_done)
    pruned = Counter(idempotency_keys=keys)
    if settings.definition.holdout is None:  # Otherwise the lift needs each subject's sums.
        subjects = tables.subjects
        expired = subjects.c.sticky_until < cutoff, subjects.c.needed_until < cutoff
        pruned["subjects"] = delete_some(bulk, subjects, id_, *expired)
    _prune_allocations(bulk, id_, past_retries)
    return pruned


def _prune_allocations(bulk: Bulk, id_: int, cutoff: int) -> None:
    """Spares the one that was in force at the cutoff, which clients may still be deciding from."""
    table = tables.allocations
    own = table.c.experiment_id == id_
    query = select(func.max(table.c.version)).where(own, table.c.created_at < cutoff)
    if (in_force := bulk.connection.scalar(query)) is not None:
        bulk.connection.execute(delete(table).where(own, table.c.version < in_force))
