"""Moved to `charts`."""

from service.lab.simulation.charts import plot_regret

__all__ = ["plot_regret"]
