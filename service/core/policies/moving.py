"""Replaced by `Policy`."""

from service.core.policies.base import Policy as MovingArms

__all__ = ["MovingArms"]
