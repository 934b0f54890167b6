"""Moved to `training`."""

from service.core.policies.contextual.training import Trainer

__all__ = ["Trainer"]
