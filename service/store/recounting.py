"""Playing a stored log again, from the sums that pruning has left."""

from typing import Any

import orjson
from sqlalchemy import select

from service.core.statistics.base import statistics_digest
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.differences import differences
from service.experiments.recount import Recount, Totals
from service.store import log, tables
from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.loading import find, load, load_settings, load_sums
from service.store.writes.saving import Changes


def pruned_so_far(bulk: Bulk, head: Any) -> Recount:
    table = tables.pruned_totals
    stored = bulk.connection.scalar(select(table.c.totals).where(table.c.experiment_id == head.id))
    totals = Totals(**orjson.loads(stored or "{}"))
    settings = load_settings(bulk, [head.id])[head.id]
    recount = Recount(settings, log.read_changes(bulk, head.id), totals)
    bandit = recount.experiment.bandit
    bandit.round, bandit.turns = head.pruned_round, totals.turns
    bandit.faded_turns = totals.faded_turns
    load_sums(bulk, head.id, recount.experiment, pruned=True)
    return recount


def verify(database: Database, key: str) -> list[str]:
    """The differences between an experiment's statistics and those that its log gives."""
    with database.reading() as bulk:
        head, stored = find(bulk, key), load(bulk, key).experiment
        recount = pruned_so_far(bulk, head)
        recount.count_only_what_is_compared()
        recount.add_all(log.entries(bulk, head, stored.bandit.plays))
    return [*recount.gaps, *differences(stored, recount.experiment)]


def catch_up(database: Database) -> None:
    """Counts from their logs the statistics that experiments stored by another release lack."""
    experiments, settings = tables.experiments, tables.settings
    behind = select(experiments.c.key).join(settings, settings.c.experiment_id == experiments.c.id)
    behind = behind.where(settings.c.statistics_digest.is_distinct_from(statistics_digest()))
    with database.reading() as bulk:
        keys = list(bulk.connection.scalars(behind.where(experiments.c.key.is_not(None))))
    for key in keys:
        with database.writing() as bulk:
            database.lock_schema(bulk)  # Replicas that start together wait for each other here.
            if database.lock(bulk, [key], wait=True).held:
                _count_missing_statistics(bulk, key)


def _count_missing_statistics(bulk: Bulk, key: str) -> None:
    head, loaded, changes = find(bulk, key), load(bulk, key), Changes()
    experiment = loaded.experiment
    if missing := experiment.unstored_statistics():
        recount = pruned_so_far(bulk, head)
        counted = [recount.experiment.bandit.statistic(type(statistic)) for statistic in missing]
        for statistic in counted:
            statistic.since = -1
        recount.add_all(log.entries(bulk, head, experiment.bandit.plays))
        rows = tables.statistics
        outdated = rows.c.name.in_([statistic.name for statistic in missing])
        bulk.connection.execute(rows.delete().where(rows.c.experiment_id == head.id, outdated))
        changes.add_statistics(loaded, counted, pruned=False)
        for statistic in missing:
            statistic.changed.clear()
            experiment.store_statistic(statistic)
    unit = UnitOfWork(experiment.progress.clock)
    unit.changed_settings = True
    changes.add(loaded, unit)
    changes.write(bulk)
