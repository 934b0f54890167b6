"""Moved to `base`."""

from service.core.families.base import lower_bound_constant

__all__ = ["lower_bound_constant"]
