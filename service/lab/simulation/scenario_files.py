"""Moved to `scenario`."""

from service.lab.simulation.scenario import GivenScenario, name_of, read_document

__all__ = ["GivenScenario", "name_of", "read_document"]
