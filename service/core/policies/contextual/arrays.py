"""Moved to `sample`."""

from service.core.policies.contextual.sample import Floats, Ints

__all__ = ["Floats", "Ints"]
