"""Running commands on locked experiments: fetch what they want, apply them, write the rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import structlog

from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND
from service.experiments.refusals import Refusal, RefusalMidway, no_such_experiment
from service.store.backends.bulk import Bulk
from service.store.backends.database import Locks
from service.store.loading import Loaded
from service.store.writes.fetching import fetch_wanted
from service.store.writes.saving import Changes

Work = Mapping[str, Sequence[Command[Any]]]


@dataclass(slots=True)
class Results:
    """Each command's answer or exception, by experiment. One that was busy is left out."""

    answers: dict[str, list[Any]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)


def apply_commands(
    bulk: Bulk, work: Work, locks: Locks, experiments: Mapping[str, Loaded]
) -> Results:
    units = {loaded.id: _begin(loaded.experiment, locks.now) for loaded in experiments.values()}
    steps = [
        (command, loaded.experiment, units[loaded.id])
        for key, loaded in experiments.items()
        for command in work[key]
    ]
    for command, experiment, unit in steps:
        command.want_keys(experiment, unit)
    fetch_wanted(bulk, units)
    for command, experiment, unit in steps:
        command.want_decisions(experiment, unit)
    fetch_wanted(bulk, units)
    for command, experiment, unit in steps:
        command.want_details(experiment, unit)
    fetch_wanted(bulk, units)

    results, changes = Results(), Changes()
    for key, loaded in experiments.items():
        unit = units[loaded.id]
        answers = results.answers[key] = []
        for command in work[key]:
            try:
                answers.append(command.apply(loaded.experiment, unit))
            except RefusalMidway:
                raise
            except Refusal as refusal:
                answers.append(refusal.with_traceback(None))
        if unit.changed:
            changes.add(loaded, unit)
        results.counts["decisions"] += len(unit.decisions.changed)
        if unit.counts:
            results.counts.update(unit.counts)
    changes.write(bulk)
    for key in work.keys() - experiments.keys() - locks.busy:
        results.answers[key] = [no_such_experiment(key) for _ in work[key]]
    return results


def _begin(experiment: Experiment, now: int) -> UnitOfWork:
    unit = UnitOfWork(experiment.advance_clock(now))
    if (set_back := experiment.progress.clock - unit.now) > 0:
        unit.changed = True
        key, seconds = experiment.definition.key, set_back / SECOND
        structlog.get_logger().warning("the clock was set back", experiment=key, seconds=seconds)
    return unit
