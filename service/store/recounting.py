"""Playing a stored log again, from the sums that pruning has left."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple
from typing import Any

import orjson
import structlog
from sqlalchemy import select

from service.core.analysis.lift import Group
from service.core.statistics.base import KINDS, Statistic, statistics_digest
from service.core.statistics.periods import Periods
from service.core.statistics.subjects import Subjects
from service.experiments.commands.learning import arrive
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import HistoryRecord
from service.experiments.recount import Recount, Totals, differences, is_compared
from service.store import log, tables
from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.errors import OUTAGES
from service.store.loading import Loaded, find, load, load_settings, load_sums, read_statistics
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
        recount.add_all(_whole_log(bulk, head, stored))
    return [*recount.gaps, *differences(stored, recount.experiment, recount.magnitude)]


def catch_up(database: Database) -> None:
    """Converts, or counts from their logs, the statistics that an earlier release stored."""
    experiments, settings = tables.experiments, tables.settings
    behind = select(experiments.c.key).join(settings, settings.c.experiment_id == experiments.c.id)
    behind = behind.where(settings.c.statistics_digest.is_distinct_from(statistics_digest()))
    with database.reading() as bulk:
        keys = list(bulk.connection.scalars(behind.where(experiments.c.key.is_not(None))))
    for key in keys:
        try:
            with database.writing() as bulk:
                database.lock_schema(bulk)  # Replicas that start together wait for each other here.
                if database.lock(bulk, [key], wait=True).held:
                    _renew_statistics(bulk, key)
        except OUTAGES:
            raise
        except Exception:  # The other experiments can still be served.
            structlog.get_logger().exception("an experiment cannot be upgraded", experiment=key)


def _whole_log(bulk: Bulk, head: Any, experiment: Experiment) -> Iterator[log.Entry]:
    return log.entries(bulk, head, log.rounds_per_page(experiment.bandit.plays))


def _renew_statistics(bulk: Bulk, key: str) -> None:
    """One that `verify` compares is converted as far as the log was pruned, and replayed from
    there. Any other is converted whole if it can be, and otherwise replayed.
    """
    head, loaded = find(bulk, key), load(bulk, key)
    experiment, settings = loaded.experiment, tables.settings.c
    query = select(settings.statistics_digest).where(settings.experiment_id == head.id)
    digest = bulk.connection.scalar(query)
    outdated = experiment.unstored_statistics()
    live, pruned = (_earlier(bulk, loaded, pruned=each) for each in (False, True))
    converted = [each for each in outdated if not is_compared(each) and each.convert(live)]
    replayed = [
        statistic
        for statistic in experiment.bandit.statistics.values()
        if (statistic in outdated and statistic not in converted)
        or _was_miscounted(statistic, digest)
    ]
    converted = [statistic for statistic in converted if statistic not in replayed]
    recount = pruned_so_far(bulk, head) if replayed else None
    unknown = experiment.settings.statistics.keys() - KINDS.keys()
    _delete_statistics(bulk, head.id, {*unknown, *(each.name for each in outdated)}, pruned=True)
    _delete_statistics(bulk, head.id, {*unknown, *(each.name for each in outdated + replayed)})
    for name in unknown:
        del experiment.settings.statistics[name]

    changes = Changes()
    if recount is not None:
        counted = [recount.experiment.bandit.statistic(type(each)) for each in replayed]
        for statistic, ours in zip(counted, replayed, strict=True):
            if ours in outdated:
                statistic.since = ours.since = -1
                if is_compared(statistic) and statistic.convert(pruned):
                    parts = set(statistic.changed)
                    changes.add_statistics(loaded, [statistic], pruned=True)
                    statistic.changed |= parts
            else:
                statistic.changed.update(pruned.get(statistic.name, (0, {}))[1])
        entries = _whole_log(bulk, head, experiment)
        if digest == "returns":
            _estimate_pruned_moments(experiment, recount.experiment)
            recount.add_all(_hearing_late_rewards(experiment, entries))
            experiment.progress.defaulted = recount.experiment.progress.defaulted
            experiment.progress.groups = recount.experiment.progress.groups
        else:
            recount.add_all(entries)
        changes.add_statistics(loaded, counted, pruned=False)
    for statistic in replayed:
        statistic.changed.clear()
    for statistic in outdated:
        experiment.store_statistic(statistic, statistic.since)
    unit = UnitOfWork(experiment.progress.clock)
    unit.changed_settings = True
    changes.add(loaded, unit)
    changes.write(bulk)


def _was_miscounted(statistic: Statistic, digest: str | None) -> bool:
    """In place of the digest, migration 0003 names what in the log is now counted differently."""
    if digest == "returns":
        return is_compared(statistic) or isinstance(statistic, Subjects)
    return digest == "exclusions" and isinstance(statistic, Periods)


def _earlier(bulk: Bulk, loaded: Loaded, *, pruned: bool) -> dict[str, tuple[int, dict[int, Any]]]:
    """The stored statistics as `Statistic.convert` takes them."""
    versions = loaded.experiment.settings.statistics
    stored: dict[str, tuple[int, dict[int, Any]]] = {}
    for row in read_statistics(bulk, loaded.id, pruned=pruned):
        if row.name in versions and row.data is not None:
            _, parts = stored.setdefault(row.name, (versions[row.name][0], {}))
            parts[row.part] = orjson.loads(row.data)
    return stored


def _delete_statistics(bulk: Bulk, id_: int, names: set[str], *, pruned: bool = False) -> None:
    row = tables.statistics.c
    chosen = row.experiment_id == id_, row.pruned == pruned, row.name.in_(names)
    bulk.connection.execute(tables.statistics.delete().where(*chosen))


def _hearing_late_rewards(live: Experiment, entries: Iterable[log.Entry]) -> Iterator[log.Entry]:
    """Late events have no rows, so what the returns earned is added to the stored figures."""
    for entry in entries:
        if not isinstance(entry, HistoryRecord):
            page, decision = entry
            for slot, arm in enumerate(decision.arms):
                if late := page.late.get((arm, decision.round)):
                    arrive(live, [(decision, slot, late.outcome)], "late", late.reported_at)
                    live.progress.late += slot == 0
        yield entry


def _estimate_pruned_moments(live: Experiment, recounted: Experiment) -> None:
    """Pruning keeps only a group's plays and reward, so its other sums are taken in proportion."""
    groups = []
    for whole, pruned in zip(live.progress.groups, recounted.progress.groups, strict=True):
        share = pruned.plays / (whole.plays or 1)
        group = Group(*(type(figure)(figure * share) for figure in astuple(whole)))
        group.plays, group.reward = pruned.plays, pruned.reward
        groups.append(group)
    recounted.progress.groups = groups[0], groups[1]
