"""Turning what commands did into rows to write."""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from service.core.statistics.base import Statistic
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.reporting import timeline
from service.store import audit, rows, settings_rows, tables
from service.store.backends.bulk import Bulk, Row, Statement, change_matching, insert
from service.store.loading import Loaded

_PROGRESS_NAMES = [c.key for c in tables.experiments.c if c.key not in ("key", "bulk_evaluation")]
_PROGRESS = insert(tables.experiments, _PROGRESS_NAMES, replace=True)
_progress_row = itemgetter(*_PROGRESS_NAMES)
_SETTINGS = insert(tables.settings, replace=True)
_ARMS = insert(tables.arms, replace=True)
_USAGE = insert(tables.arm_usage, rows.UsageRow._fields, replace=True)
_STATISTICS = insert(tables.statistics, rows.StatisticRow._fields, replace=True)

_THIN_SNAPSHOTS = change_matching(
    "DELETE FROM snapshots",
    ["mark"],
    "snapshots",
    "mark & (column2 - 1) > 0",
    tuple(tables.snapshots.primary_key),
)
_FORGET_CONTEXTS, _FORGET_IN_DECISIONS, _FORGET_SUBJECTS = (
    change_matching(change, [key], source, where, tuple(tables.subjects.primary_key))
    for change, key, source, where in (
        ("DELETE FROM contexts", "round", "decisions", "subject = column2"),
        ("UPDATE decisions SET subject = NULL", "round", "decisions", "subject = column2"),
        ("DELETE FROM subjects", "hash", "subjects", "hash = column2"),
    )
)


class Changes:
    """The rows of one transaction, gathered over experiments and written table by table."""

    def __init__(self) -> None:
        # Erasing goes first, so that it spares a subject who came back in this transaction.
        erasing = (_FORGET_CONTEXTS, _FORGET_IN_DECISIONS, _FORGET_SUBJECTS)
        self._rows: defaultdict[Statement, list[Row]] = defaultdict(list, {s: [] for s in erasing})

    def write(self, bulk: Bulk) -> None:
        bulk.write([(statement, found) for statement, found in self._rows.items() if found])

    def add(self, loaded: Loaded, unit: UnitOfWork) -> None:
        """Moves the experiment to its next version."""
        id_, experiment, version = loaded.id, loaded.experiment, loaded.version
        version.advance()
        if unit.changed_settings:
            loaded.settings_version = version.number
            self.add_settings(loaded, unit.changed_arms)
        experiment.progress.clock = unit.now
        columns = rows.progress_columns(experiment)
        columns.update(id=id_, version=version.number, settings_version=loaded.settings_version)
        columns["writers"] = rows.to_json(version.writers)
        self._rows[_PROGRESS].append(_progress_row(columns))
        self.add_usage(loaded, unit.changed_usage, pruned=False)
        self.add_statistics(loaded, experiment.bandit.statistics.values(), pruned=False)
        self._add_log(id_, unit)
        if "changes" in unit.tables:
            key = experiment.definition.key
            self._rows[audit.INSERT] += audit.rows_of(id_, key, unit.changes.changed.values())
        if unit.decisions.changed:
            self._add_snapshot(loaded, unit)

    def add_settings(self, loaded: Loaded, arms: Iterable[int]) -> None:
        settings = loaded.experiment.settings
        self._rows[_SETTINGS].append(settings_rows.settings_row(loaded.id, settings))
        self._rows[_ARMS] += [settings_rows.arm_row(loaded.id, settings, arm) for arm in arms]

    def add_usage(self, loaded: Loaded, arms: Iterable[int], *, pruned: bool) -> None:
        id_, version, bandit = loaded.id, loaded.version.number, loaded.experiment.bandit
        indexed = version if loaded.is_indexed and not pruned else None
        for arm in arms:
            usage = bandit.arms[arm].usage
            faded = None if bandit.half_life is None else rows.faded_usage(usage)
            counts = usage.ticket, usage.plays, usage.missed, faded
            self._rows[_USAGE].append((id_, pruned, arm, version, indexed, *counts))

    def add_statistics(
        self, loaded: Loaded, statistics: Iterable[Statistic], *, pruned: bool
    ) -> None:
        """A part that is gone keeps a row with no data, from which other replicas learn that."""
        id_, version, out = loaded.id, loaded.version.number, self._rows[_STATISTICS]
        indexed = version if loaded.is_indexed and not pruned else None
        for statistic in statistics:
            for part in statistic.changed:
                data = statistic.dump(part)
                text = None if data is None else rows.to_json(data)
                out.append((id_, pruned, statistic.name, part, version, indexed, text))
            statistic.changed.clear()

    def _add_log(self, id_: int, unit: UnitOfWork) -> None:
        out = self._rows
        for name, held in unit.tables.items():
            if held.changed:
                layout = rows.LAYOUTS[name]
                statement = layout.replace if held.replaces else layout.insert
                out[statement] += layout.rows(id_, held.changed.values())
        for hash_ in unit.forgotten_subjects:
            out[_FORGET_CONTEXTS].append((id_, hash_))
            out[_FORGET_IN_DECISIONS].append((id_, hash_))
            if hash_ not in unit.subjects.changed:
                out[_FORGET_SUBJECTS].append((id_, hash_))

    def _add_snapshot(self, loaded: Loaded, unit: UnitOfWork) -> None:
        bandit = loaded.experiment.bandit
        earlier_round = next(iter(unit.decisions.changed)) - 1
        if (snapshot := timeline.snapshot_if_due(bandit, earlier_round, unit.now)) is not None:
            self._rows[rows.SNAPSHOTS.insert] += rows.SNAPSHOTS.rows(loaded.id, [snapshot])
            self._rows[_THIN_SNAPSHOTS].append((loaded.id, timeline.stride(bandit)))
