"""The former name, until its last user has moved."""

from service.experiments.window_statistics import WindowNeighbours as Edges

__all__ = ["Edges"]
