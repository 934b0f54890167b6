"""Moved to `sample`."""

from service.core.policies.contextual.sample import Columns

__all__ = ["Columns"]
