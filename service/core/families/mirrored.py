"""Moved to `base`."""

from service.core.families.base import Mirrored

__all__ = ["Mirrored"]
