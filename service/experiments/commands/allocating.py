"""Reading the allocation. It is a write, because a version is stored before anyone sees it."""

import orjson

from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.local.publishing import check_publishable, next_allocation
from service.experiments.local.slates import read_document
from service.experiments.records import AllocationRecord


class ReadAllocation(Command[AllocationRecord]):
    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if version := experiment.progress.allocation_version:
            unit.wanted_allocations.add(version)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> AllocationRecord:
        check_publishable(experiment)
        current = unit.allocations.get(experiment.progress.allocation_version)
        published = read_document(current.document) if current else None
        document = next_allocation(experiment, published, unit.now)
        if document is None:
            assert current is not None
            return current
        record = AllocationRecord(document["version"], unit.now, orjson.dumps(document).decode())
        experiment.progress.allocation_version = record.version
        unit.allocations[record.version] = record
        unit.new_allocations.append(record)
        unit.changed = True
        return record
