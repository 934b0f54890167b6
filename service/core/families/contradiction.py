"""Moved to `chains`."""

from service.core.families.chains import log_likelihoods, rival_log_likelihoods

__all__ = ["log_likelihoods", "rival_log_likelihoods"]
