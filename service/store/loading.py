"""Reading experiments into memory, or just what has changed since they were last read."""

from collections import defaultdict, namedtuple
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson
from sqlalchemy import Table, select

from service.core.statistics.base import KINDS
from service.experiments.experiment import Experiment, Settings
from service.experiments.refusals import no_such_experiment
from service.store import rows, tables
from service.store.backends.bulk import Bulk, Row, lookup
from service.store.settings_rows import read_settings
from service.store.uploaded_rows import UploadedRows
from service.store.versions import Version

_MOST_ARMS_TO_SCAN = 100

_Head = namedtuple("_Head", tables.experiments.c.keys())  # type: ignore[misc]
_BY_ID = lookup(tables.experiments)
_SETTINGS = lookup(tables.settings)
_ARMS = lookup(tables.arms, "experiment_id =")
_SUMS: dict[Any, Table] = {rows.UsageRow: tables.arm_usage, rows.StatisticRow: tables.statistics}
_SCAN, _SEEK = (
    {row: lookup(table, *conditions, names=row._fields) for row, table in _SUMS.items()}
    for conditions in (
        ("experiment_id =", "pruned =", "version >"),
        ("experiment_id =", "indexed_version >"),
    )
)
_BY_NAME = lookup(
    tables.statistics, "experiment_id =", "pruned =", "name =", names=rows.StatisticRow._fields
)

_Sum = TypeVar("_Sum", rows.UsageRow, rows.StatisticRow)


@dataclass(slots=True)
class Loaded:
    """An experiment as it stood at one version of its row."""

    id: int
    version: Version
    settings_version: int
    experiment: Experiment
    size: int = 0  # In bytes, as the cache last measured it.
    measure_again_at: float = 0  # In rounds, observations and arms together.
    uploaded: UploadedRows = field(default_factory=UploadedRows)

    @property
    def is_indexed(self) -> bool:
        """Whether it has so many sums that the changed ones are best found through an index."""
        experiment = self.experiment
        return experiment.measures is not None or len(experiment.bandit.arms) > _MOST_ARMS_TO_SCAN


def find(bulk: Bulk, key: str) -> Any:
    """The experiment's row, with its columns as attributes."""
    found = bulk.connection.execute(select(tables.experiments).where(bulk.has_key(key))).first()
    if found is None:
        raise no_such_experiment(key)
    return found


def version_of(head: Any) -> Version:
    return Version(head.version, orjson.loads(head.writers or "{}"))


def load(bulk: Bulk, key: str, *, without: Collection[str] = ()) -> Loaded:
    """The statistics named in `without` stay empty, for a reader that has no use for them."""
    return _load_whole(bulk, find(bulk, key), without)


def bring_up_to_date(
    bulk: Bulk, held: Mapping[str, tuple[int, int]], cached: Mapping[str, Loaded]
) -> dict[str, Loaded]:
    """The experiments with those ids and versions, by key, reading only what `cached` lacks."""
    current = {
        key: entry for key, entry in cached.items() if held[key] == (entry.id, entry.version.number)
    }
    for row in bulk.read(_BY_ID, [(held[key][0],) for key in held.keys() - current.keys()]):
        head: Any = _Head(*row)
        entry = cached.get(head.key)
        is_updated = entry is not None and _update(bulk, entry, head)
        current[head.key] = cached[head.key] if is_updated else _load_whole(bulk, head)
    return current


def load_settings(bulk: Bulk, ids: Sequence[int]) -> dict[int, Settings]:
    keys = [(id_,) for id_ in ids]
    arms: defaultdict[int, list[Row]] = defaultdict(list)
    for row in bulk.read(_ARMS, keys):
        arms[row[0]].append(row)
    return {row[0]: read_settings(row, arms[row[0]]) for row in bulk.read(_SETTINGS, keys)}


def load_sums(
    bulk: Bulk, id_: int, experiment: Experiment, *, pruned: bool, without: Collection[str] = ()
) -> None:
    """Fills a new experiment, whose round and turns have been set."""
    bandit = experiment.bandit
    for row in _read_sums(bulk, rows.UsageRow, id_, pruned):
        bandit.arms[row.arm].usage = rows.read_usage(bandit, row)
    stored = experiment.settings.statistics
    if any(name in stored for name in without):
        found = bulk.read(_BY_NAME, [(id_, pruned, name) for name in stored if name not in without])
        parts = [part for part in map(rows.StatisticRow._make, found) if part.data is not None]
    else:
        parts = read_statistics(bulk, id_, pruned=pruned)
    _load_statistics(experiment, parts)
    bandit.reindex()


def read_statistics(bulk: Bulk, id_: int, *, pruned: bool) -> list[rows.StatisticRow]:
    parts = _read_sums(bulk, rows.StatisticRow, id_, pruned)
    return [part for part in parts if part.data is not None]


def _read_sums(bulk: Bulk, row: type[_Sum], id_: int, pruned: bool, after: int = -1) -> list[_Sum]:
    return list(map(row._make, bulk.read(_SCAN[row], [(id_, pruned, after)])))


def _load_whole(bulk: Bulk, head: Any, without: Collection[str] = ()) -> Loaded:
    experiment = Experiment(load_settings(bulk, [head.id])[head.id])
    experiment.progress, bandit = rows.read_progress(head), experiment.bandit
    bandit.round, bandit.turns, bandit.faded_turns = head.round, head.turns, head.faded_turns
    load_sums(bulk, head.id, experiment, pruned=False, without=without)
    return Loaded(head.id, version_of(head), head.settings_version, experiment)


def _update(bulk: Bulk, entry: Loaded, head: Any) -> bool:
    """Reads what others have written, unless the entry is of no use as a start."""
    version, experiment = version_of(head), entry.experiment
    same_settings = (entry.id, entry.settings_version) == (head.id, head.settings_version)
    if not (same_settings and entry.version.leads_to(version.writers)):
        return False

    def changed(row: type[_Sum]) -> list[_Sum]:
        if entry.is_indexed:
            return list(map(row._make, bulk.read(_SEEK[row], [(entry.id, entry.version.number)])))
        return _read_sums(bulk, row, entry.id, False, entry.version.number)

    bandit = experiment.bandit
    usages = {row.arm: rows.read_usage(bandit, row) for row in changed(rows.UsageRow)}
    bandit.resume(head.round, head.turns, head.faded_turns, usages)
    _load_statistics(experiment, changed(rows.StatisticRow))
    experiment.progress, entry.uploaded = rows.read_progress(head), UploadedRows()
    entry.version.number, entry.version.writers = version.number, version.writers
    return True


def _load_statistics(experiment: Experiment, found: list[rows.StatisticRow]) -> None:
    """Passes over any that another release stored in a form unknown to this one."""
    readable = {
        name: experiment.bandit.statistic(KINDS[name]).load
        for name, (version, _) in experiment.settings.statistics.items()
        if name in KINDS and KINDS[name].version == version
    }
    for row in found:
        if row.name in readable:
            readable[row.name](row.part, row.data and orjson.loads(row.data))
