"""Moved to `predictor`."""

from service.core.policies.contextual.predictor import fit

__all__ = ["fit"]
