"""Keeps an arm from taking every decision while its rewards are on their way."""

from collections.abc import Callable

import numpy as np

from service.core.families.base import Floats

Bounds = Callable[[Floats, Floats], Floats]
"""As `Family.bounds`: from means and signed radii to the means at that divergence."""


def allow_for_pending(
    bounds: Bounds,
    means: Floats,
    observations: Floats,
    pending: Floats,
    common: float,
    seen: Floats,
) -> tuple[Floats, Floats]:
    """Means and observations as they would be if the pending plays turned out plain.

    `pending` is each arm's pending plays for each of its observations, and `seen` its mean without
    any prior. A plain reward is the `common` mean of all arms, or as near to it as the arm's
    record makes plausible, and never above `seen`. So a clear leader keeps its lead.
    """
    lowest = bounds(means, -np.log1p(pending) / observations)
    plain = np.minimum(np.maximum(lowest, common), np.minimum(means, seen))
    growth = pending + 1
    return (means + pending * plain) / growth, observations * growth
