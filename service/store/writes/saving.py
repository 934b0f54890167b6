"""Turning what commands did into rows to write."""

from collections import defaultdict
from collections.abc import Iterable

from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.reporting import timeline
from service.store import rows, tables
from service.store.backends.bulk import Bulk, Row, Statement, insert
from service.store.loading import Loaded

_PROGRESS = insert(tables.experiments, replace=True, without=["key"])
_SETTINGS = insert(tables.settings, replace=True)
_ARMS = insert(tables.arms, replace=True)
_USAGE = insert(tables.arm_usage, replace=True)
_EVIDENCE = insert(tables.arm_evidence, replace=True)
_SUBJECTS = insert(tables.subjects, replace=True)
# The log is only ever appended to, so its primary keys would catch anything written twice.
_DECISIONS = insert(tables.decisions)
_REWARDS = insert(tables.rewards)
_LATE_REWARDS = insert(tables.late_rewards)
_HISTORY = insert(tables.history)
_ANSWERS = insert(tables.answers)
_SNAPSHOTS = insert(tables.snapshots)
_THIN_SNAPSHOTS = Statement(
    """DELETE FROM snapshots WHERE (experiment_id, mark) IN (
        SELECT experiment_id, mark FROM {given} CROSS JOIN snapshots
        WHERE experiment_id = column1 AND mark & (column2 - 1) > 0
    )""",
    tuple(tables.snapshots.primary_key),
)


class Changes:
    """The rows of one transaction, gathered over experiments and written table by table."""

    def __init__(self) -> None:
        self._rows: defaultdict[Statement, list[Row]] = defaultdict(list)

    def write(self, bulk: Bulk) -> None:
        bulk.write(list(self._rows.items()))

    def add(self, loaded: Loaded, unit: UnitOfWork) -> None:
        """Moves the experiment to its next version."""
        loaded.version += 1
        id_, experiment, out = loaded.id, loaded.experiment, self._rows
        if unit.changed_settings:
            loaded.settings_version = loaded.version
            self.add_settings(loaded, unit.changed_arms)
        experiment.progress.clock = unit.now
        out[_PROGRESS].append(
            rows.progress_row(id_, loaded.version, loaded.settings_version, experiment)
        )
        self.add_sums(loaded, unit.changed_usage, unit.changed_evidence, pruned=False)
        if unit.new_decisions:
            out[_DECISIONS] += [rows.decision_row(id_, record) for record in unit.new_decisions]
            self._add_snapshot(loaded, unit)
        for hash_ in unit.changed_subjects:
            out[_SUBJECTS].append(rows.subject_row(id_, unit.subjects[hash_]))
        for statement, records in (
            (_REWARDS, unit.new_rewards),
            (_LATE_REWARDS, unit.new_late),
            (_HISTORY, unit.new_history),
            (_ANSWERS, unit.new_answers),
        ):
            if records:
                out[statement] += [(id_, *record) for record in records]

    def add_settings(self, loaded: Loaded, arms: Iterable[int]) -> None:
        settings = loaded.experiment.settings
        self._rows[_SETTINGS].append(rows.settings_row(loaded.id, settings))
        self._rows[_ARMS] += [rows.arm_row(loaded.id, settings, arm) for arm in arms]

    def add_sums(
        self, loaded: Loaded, usage: Iterable[int], evidence: Iterable[int], *, pruned: bool
    ) -> None:
        id_, version, experiment = loaded.id, loaded.version, loaded.experiment
        self._rows[_USAGE] += [
            rows.usage_row(id_, pruned, arm, version, experiment.bandit) for arm in usage
        ]
        self._rows[_EVIDENCE] += [
            rows.evidence_row(id_, pruned, arm, version, experiment) for arm in evidence
        ]

    def _add_snapshot(self, loaded: Loaded, unit: UnitOfWork) -> None:
        bandit = loaded.experiment.bandit
        earlier_round = unit.new_decisions[0].round - 1
        if (snapshot := timeline.snapshot_if_due(bandit, earlier_round, unit.now)) is not None:
            self._rows[_SNAPSHOTS].append(rows.snapshot_row(loaded.id, snapshot))
            self._rows[_THIN_SNAPSHOTS].append((loaded.id, timeline.stride(bandit)))
