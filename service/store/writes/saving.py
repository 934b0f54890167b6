"""Turning what commands did into rows to write."""

from collections import defaultdict
from collections.abc import Iterable

from service.core.statistics.base import Statistic
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.reporting import timeline
from service.store import rows, tables
from service.store.backends.bulk import Bulk, Row, Statement, change_matching, insert
from service.store.loading import Loaded

_PROGRESS = insert(tables.experiments, replace=True, without=["key", "bulk_evaluation"])
_SETTINGS = insert(tables.settings, replace=True)
_ARMS = insert(tables.arms, replace=True)
_USAGE = insert(tables.arm_usage, replace=True)
_STATISTICS = insert(tables.statistics, replace=True)
_SUBJECTS = insert(tables.subjects, replace=True)
_SUMMED_REWARDS = insert(tables.rewards, replace=True)
# These are only ever appended to, so their primary keys would catch anything written twice.
_DECISIONS = insert(tables.decisions)
_CONTEXTS = insert(tables.contexts)
_REWARDS = insert(tables.rewards)
_LATE_REWARDS = insert(tables.late_rewards)
_HISTORY = insert(tables.history)
_ANSWERS = insert(tables.answers)
_EVENTS = insert(tables.events)
_ASSIGNMENTS = insert(tables.assignments)
_ALLOCATIONS = insert(tables.allocations)
_CHANGES = insert(tables.changes)
_SNAPSHOTS = insert(tables.snapshots)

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
        versions = version.number, loaded.settings_version
        progress = rows.progress_row(experiment)
        self._rows[_PROGRESS].append((id_, *versions, *progress, rows.to_json(version.writers)))
        self.add_usage(loaded, unit.changed_usage, pruned=False)
        self.add_statistics(loaded, experiment.bandit.statistics.values(), pruned=False)
        self._add_log(id_, unit)
        if unit.new_decisions:
            self._add_snapshot(loaded, unit)

    def add_settings(self, loaded: Loaded, arms: Iterable[int]) -> None:
        settings = loaded.experiment.settings
        self._rows[_SETTINGS].append(rows.settings_row(loaded.id, settings))
        self._rows[_ARMS] += [rows.arm_row(loaded.id, settings, arm) for arm in arms]

    def add_usage(self, loaded: Loaded, arms: Iterable[int], *, pruned: bool) -> None:
        id_, version, bandit = loaded.id, loaded.version.number, loaded.experiment.bandit
        indexed = version if loaded.is_indexed and not pruned else None
        self._rows[_USAGE] += [
            (id_, pruned, arm, version, *rows.usage_columns(bandit, arm), indexed) for arm in arms
        ]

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
                out.append((id_, pruned, statistic.name, part, version, text, indexed))
            statistic.changed.clear()

    def _add_log(self, id_: int, unit: UnitOfWork) -> None:
        out, now = self._rows, unit.now
        out[_DECISIONS] += [rows.decision_row(id_, record) for record in unit.new_decisions]
        for statement, records in (
            (_CONTEXTS, unit.new_contexts.items()),
            (_REWARDS, unit.new_rewards),
            (_LATE_REWARDS, unit.new_late),
            (_HISTORY, unit.new_history),
            (_ANSWERS, unit.new_answers),
            (_ALLOCATIONS, unit.new_allocations),
        ):
            if records:
                out[statement] += [(id_, *record) for record in records]
        if unit.new_events:
            out[_EVENTS] += [(id_, event_id, now) for event_id in unit.new_events]
        if unit.new_assignments:
            out[_ASSIGNMENTS] += [(id_, *pair, now) for pair in unit.new_assignments]
        for play in unit.summed_rewards:
            out[_SUMMED_REWARDS].append((id_, *unit.rewards[play]))
        for change in unit.new_changes:
            out[_CHANGES].append(rows.change_row(id_, change))
        for hash_ in unit.changed_subjects:
            out[_SUBJECTS].append(rows.subject_row(id_, unit.subjects[hash_]))
        for hash_ in unit.forgotten_subjects:
            out[_FORGET_CONTEXTS].append((id_, hash_))
            out[_FORGET_IN_DECISIONS].append((id_, hash_))
            if hash_ not in unit.changed_subjects:
                out[_FORGET_SUBJECTS].append((id_, hash_))

    def _add_snapshot(self, loaded: Loaded, unit: UnitOfWork) -> None:
        bandit = loaded.experiment.bandit
        earlier_round = unit.new_decisions[0].round - 1
        if (snapshot := timeline.snapshot_if_due(bandit, earlier_round, unit.now)) is not None:
            self._rows[_SNAPSHOTS].append(rows.snapshot_row(loaded.id, snapshot))
            self._rows[_THIN_SNAPSHOTS].append((loaded.id, timeline.stride(bandit)))
