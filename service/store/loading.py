"""Reading experiments into memory, or just what has changed since they were last read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from service.experiments.experiment import Experiment, Settings
from service.experiments.refusals import no_such_experiment
from service.store import rows, tables
from service.store.backends.bulk import Bulk, Row, lookup

_BY_ID = lookup(tables.experiments)
_SETTINGS = lookup(tables.settings)
_ARMS = lookup(tables.arms, "experiment_id =")
_CHANGED = ("experiment_id =", "pruned =", "version >")
_USAGE = lookup(tables.arm_usage, *_CHANGED)
_EVIDENCE = lookup(tables.arm_evidence, *_CHANGED)


@dataclass(slots=True)
class Loaded:
    """An experiment as it stood at one version of its row."""

    id: int
    version: int
    settings_version: int
    experiment: Experiment


def find(bulk: Bulk, key: str) -> Any:
    """The experiment's row, with its columns as attributes."""
    query = select(tables.experiments).where(tables.experiments.c.key == key)
    found = bulk.connection.execute(query).first()
    if found is None:
        raise no_such_experiment(key)
    return found


def load(bulk: Bulk, key: str) -> Loaded:
    id_ = find(bulk, key).id
    return refresh(bulk, {id_: None})[id_]


def bring_up_to_date(
    bulk: Bulk, held: Mapping[str, tuple[int, int]], cached: Mapping[str, Loaded]
) -> dict[str, Loaded]:
    """The experiments with those ids and versions, by key, reading only what `cached` lacks."""
    current: dict[str, Loaded] = {}
    stale: dict[int, Loaded | None] = {}
    for key, (id_, version) in held.items():
        entry = cached.get(key)
        if entry is None or entry.id != id_ or entry.version > version:
            stale[id_] = None
        elif entry.version < version:
            stale[id_] = entry
        else:
            current[key] = entry
    for entry in refresh(bulk, stale).values() if stale else ():
        current[entry.experiment.definition.key] = entry
    return current


def refresh(bulk: Bulk, stale: Mapping[int, Loaded | None]) -> dict[int, Loaded]:
    """Brings experiments up to date by id, from what is known of each, which it uses up."""
    heads = {row[0]: row for row in bulk.read(_BY_ID, [(id_,) for id_ in stale])}
    loaded = {
        id_: old for id_, old in stale.items() if old and old.settings_version == heads[id_][3]
    }
    for id_, settings in load_settings(bulk, [id_ for id_ in stale if id_ not in loaded]).items():
        loaded[id_] = Loaded(id_, -1, heads[id_][3], Experiment(settings))
    for id_, entry in loaded.items():
        rows.read_progress(entry.experiment, heads[id_])
    load_arms(bulk, loaded, pruned=False)
    for id_, entry in loaded.items():
        entry.version = heads[id_][2]
    return loaded


def load_settings(bulk: Bulk, ids: Sequence[int]) -> dict[int, Settings]:
    keys = [(id_,) for id_ in ids]
    arms: defaultdict[int, list[Row]] = defaultdict(list)
    for row in bulk.read(_ARMS, keys):
        arms[row[0]].append(row)
    return {row[0]: rows.read_settings(row, arms[row[0]]) for row in bulk.read(_SETTINGS, keys)}


def load_arms(bulk: Bulk, loaded: Mapping[int, Loaded], *, pruned: bool) -> None:
    """Reads the arms' sums that are newer than each entry's version."""
    keys = [(id_, pruned, entry.version) for id_, entry in loaded.items()]
    for row in bulk.read(_USAGE, keys):
        rows.read_usage(loaded[row[0]].experiment, row)
    for row in bulk.read(_EVIDENCE, keys):
        rows.read_evidence(loaded[row[0]].experiment, row)
    for entry in loaded.values():
        entry.experiment.bandit.reindex()
