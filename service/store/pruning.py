"""Pruning the log, in pieces that each take one short transaction.

Pruned rows are first played into a second set of sums, so those sums and the rest of the log
always add up to the live ones. The tables that are not in round order are then scanned by key.
A scan's place is stored, so it reads each row once, whoever does the next piece.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Delete, Table, Update, delete, false, select, update

from service.experiments.commands.idempotency import KEYS_KEPT_FOR
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, HistoryRecord
from service.experiments.recount import Recount
from service.experiments.refusals import no_such_experiment
from service.experiments.schemas.definition import Definition
from service.store import log, rows, tables
from service.store.backends.bulk import Bulk, Statement, change_matching, insert, lookup
from service.store.backends.database import Database
from service.store.loading import Loaded, find, load, load_settings, version_of
from service.store.recounting import pruned_so_far
from service.store.versions import Version
from service.store.writes.saving import Changes

PRUNED_KINDS = ("decisions", "imported", "idempotency_keys", "subjects")

# Writes to the experiment, and on SQLite all writes, wait for a piece of this size.
_PLAYS_AT_A_TIME, _ROWS_AT_A_TIME = 1_000, 2_000
_SCAN_IS_FRESH_FOR = 60 * SECOND

_READ_STATE = lookup(tables.pruned_totals, names=["totals", "scan"])
_SAVE_STATE = insert(tables.pruned_totals, ["experiment_id", "totals", "scan"], replace=True)


def _delete_through(table: str, sparing: str) -> Statement:
    rewards = tables.rewards.c
    given = rewards.experiment_id, rewards.arm, rewards.round, rewards.round
    where = f"arm = column2 AND round <= column3 {sparing}"
    return change_matching(f"DELETE FROM {table}", ["arm", "round"], table, where, given)


# An arm's last pruned observation stays, as the neighbour of any reward that lands just after it.
_DELETE_REWARDS = _delete_through("rewards", sparing="AND round <> column4")
_DELETE_LATE_REWARDS = _delete_through("late_rewards", sparing="")


class Piece(NamedTuple):
    pruned: Counter[str]  # By the names in `PRUNED_KINDS`.
    done: bool


@dataclass(slots=True)
class _Scan:
    """A pass over the tables that are not in round order."""

    older_than: int | None  # The greatest age that it has pruned by, or None if it was left lying.
    at: int
    step: int = 0
    after: str | int | None = None


class _Step(NamedTuple):
    table: Table
    change: Delete | Update
    counts_as: str | None = None


def prune_piece(database: Database, key: str, older_than_seconds: float) -> Piece:
    """Call it until it is done. Replicas that prune at the same time share the work."""
    age, pruned = round(older_than_seconds * SECOND), Counter[str]()
    with database.writing() as bulk:
        locks = database.lock(bulk, [key], wait=True)
        if key not in locks.held:
            raise no_such_experiment(key)
        head, now = find(bulk, key), locks.now
        [(totals, stored_scan)] = bulk.read(_READ_STATE, [(head.id,)]) or [("{}", None)]
        scan = stored_scan and _Scan(**orjson.loads(stored_scan))
        if scan is None:
            recount = pruned_so_far(bulk, head)
            if _prune_log(bulk, head, recount, now - age, pruned):
                scan = _Scan(age, now)
            totals, head = rows.to_json(recount.totals()), find(bulk, key)
        done = False
        if scan is not None:
            is_fresh = now - scan.at < _SCAN_IS_FRESH_FOR
            earlier = scan.older_than if is_fresh else None
            scan.older_than, scan.at = None if earlier is None else max(earlier, age), now
            if _continue_scan(bulk, head, scan, now - age, pruned):
                done, scan = scan.older_than == age, None
        if pruned or scan or stored_scan:
            bulk.write([(_SAVE_STATE, [(head.id, totals, scan and rows.to_json(scan))])])
    return Piece(+pruned, done)


def _prune_log(bulk: Bulk, head: Any, recount: Recount, cutoff: int, pruned: Counter[str]) -> bool:
    """Prunes the oldest decisions and imports, and says whether those were the last to go."""
    recount.count_only_what_is_compared()
    size = max(1, _PLAYS_AT_A_TIME // recount.experiment.bandit.plays)
    last_imported, had_context = 0, False
    for entry in islice(log.entries(bulk, head, size), size):
        if isinstance(entry, HistoryRecord):
            if entry.created_at > cutoff:
                break
            recount.add_history(entry)
            last_imported, had_context = entry.number, had_context or entry.context is not None
            pruned["imported"] += 1
        else:
            page, decision = entry
            if decision.created_at > cutoff or page.is_open(decision):
                break
            recount.add_decision(page, decision)
            pruned["decisions"] += 1
    if pruned:
        _save_pruned(bulk, head, recount)
        had_context |= _delete_pruned(
            bulk, head.id, recount.experiment, recount.touched, last_imported
        )
        if had_context:
            _tell_of_erased_contexts(bulk, head.key)
    return pruned.total() < size


def _save_pruned(bulk: Bulk, head: Any, recount: Recount) -> None:
    bandit, changes = recount.experiment.bandit, Changes()
    version = _advance(bulk, head, pruned_round=bandit.round)
    sums = Loaded(head.id, version, head.settings_version, recount.experiment)
    changes.add_usage(sums, recount.touched, pruned=True)
    changes.add_statistics(sums, bandit.statistics.values(), pruned=True)
    changes.write(bulk)


def _advance(bulk: Bulk, head: Any, **columns: int) -> Version:
    """Tells whoever holds the experiment or its rows in memory that they have changed."""
    version = version_of(head)
    version.advance()
    bulk.connection.execute(
        update(tables.experiments)
        .where(tables.experiments.c.id == head.id)
        .values(version=version.number, writers=rows.to_json(version.writers), **columns)
    )
    return version


def _delete_pruned(
    bulk: Bulk, id_: int, pruned: Experiment, arms: set[int], last_imported: int
) -> bool:
    """Says whether any decision's context went with them."""
    round_ = pruned.bandit.round
    latest = {arm: pruned.bandit.arms[arm].evidence.latest for arm in arms}
    limits = [(id_, arm, round_, last.round if last else 0) for arm, last in latest.items()]
    bulk.write([(_DELETE_REWARDS, limits), (_DELETE_LATE_REWARDS, limits)])

    def delete_where(table: Table, is_old: ColumnElement[bool]) -> int:
        statement = delete(table).where(table.c.experiment_id == id_, is_old)
        return bulk.connection.execute(statement).rowcount

    delete_where(tables.history, tables.history.c.number <= last_imported)
    for table in (tables.decisions, tables.metrics):
        delete_where(table, table.c.round <= round_)
    return delete_where(tables.contexts, tables.contexts.c.round <= round_) > 0


def _tell_of_erased_contexts(bulk: Bulk, key: str) -> None:
    loaded, changes = load(bulk, key), Changes()
    loaded.experiment.bandit.erased()
    changes.add(loaded, UnitOfWork(loaded.experiment.progress.clock))
    changes.write(bulk)


def _continue_scan(bulk: Bulk, head: Any, scan: _Scan, cutoff: int, pruned: Counter[str]) -> bool:
    """Goes on to the end of a range of keys, and says whether the scan is over."""
    definition = load_settings(bulk, [head.id])[head.id].definition
    for table, change, counts_as in _steps(head, definition, cutoff, scan.at)[scan.step :]:
        _, key = table.primary_key
        within = [table.c.experiment_id == head.id]
        if scan.after is not None:
            within.append(key > scan.after)
        query = select(key).where(*within).order_by(key).offset(_ROWS_AT_A_TIME - 1).limit(1)
        scan.after = bulk.connection.scalar(query)
        if scan.after is not None:
            within.append(key <= scan.after)
        changed = bulk.connection.execute(change.where(*within)).rowcount
        if changed and table is tables.subjects:
            _advance(bulk, find(bulk, head.key))
        if counts_as and changed:
            pruned[counts_as] += changed
        if scan.after is not None:
            return False
        scan.step += 1
    return True


def _steps(head: Any, definition: Definition, cutoff: int, now: int) -> list[_Step]:
    """Keys and ids outlive any retry that could still repeat them, whatever the cutoff."""
    past_retries = min(cutoff, now - KEYS_KEPT_FOR)
    past_window = min(cutoff, now - round((definition.window_seconds or 0) * SECOND))

    def deleting(table: Table, *conditions: ColumnElement[bool]) -> _Step:
        return _Step(table, delete(table).where(*conditions), "idempotency_keys")

    answers, events, assignments = tables.answers, tables.events, tables.assignments
    return [
        deleting(answers, answers.c.created_at < past_retries),
        deleting(
            events,
            events.c.created_at < past_window,
            (events.c.created_at < past_retries) | (events.c.round == 0),  # 0 counted for nothing.
            events.c.round <= head.pruned_round,
            events.c.waits_until < now,
        ),
        deleting(
            assignments,
            assignments.c.created_at < past_retries,
            assignments.c.round <= head.pruned_round,
        ),
        _allocations_step(head.id, past_retries),
        _subjects_step(definition, head.pruned_round, cutoff),
    ]


def _allocations_step(id_: int, cutoff: int) -> _Step:
    """A version stays while a client may decide from it, or a returning subject may name it."""
    table, later = tables.allocations, tables.allocations.alias("later")
    replaced_at = (
        select(later.c.created_at)
        .where(later.c.experiment_id == id_, later.c.version > table.c.version)
        .order_by(later.c.version)
        .limit(1)
        .scalar_subquery()
    )
    return _Step(table, delete(table).where(replaced_at + table.c.kept_for < cutoff))


def _subjects_step(definition: Definition, pruned_round: int, cutoff: int) -> _Step:
    """With a holdout, the lift needs the sums of each subject who may get another decision."""
    table, subject = tables.subjects, tables.subjects.c
    if definition.unit == "subject":  # It stays enrolled, so only what it did is erased.
        erased: dict[str, Any] = {"details": None}
        has_sums: ColumnElement[bool] = false()
        if definition.holdout is None or definition.sticky_seconds is None:
            erased |= {"closed_plays": 0, "reward": 0.0}
            has_sums = subject.closed_plays > 0
        is_due = (subject.round <= pruned_round) & (subject.details.is_not(None) | has_sums)
        return _Step(table, update(table).where(is_due).values(erased))
    is_due = (subject.sticky_until < cutoff) & (subject.needed_until < cutoff)
    if definition.holdout is not None:
        is_due &= subject.closed_plays == 0
    return _Step(table, delete(table).where(is_due), "subjects")
