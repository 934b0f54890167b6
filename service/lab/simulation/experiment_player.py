"""Moved to `players`."""

from service.lab.simulation.players import ExperimentPlayer, Json

__all__ = ["ExperimentPlayer", "Json"]
