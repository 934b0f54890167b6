"""From what is expected of the arms to how often each should be played."""

import math

import numpy as np
from scipy.special import ndtr

from service.core.policies.contextual.arrays import Floats

_LEAST_EXPLORATION = 0.002


def odds(means: Floats, errors: Floats, optimism: Floats, softness: Floats, plays: int) -> Floats:
    """Each arm's odds of beating the last arm that would make the slate.

    An arm counts for its mean, plus `optimism` standard errors, give or take `softness` of them.
    """
    hopes, spreads = means + optimism * errors, softness * errors
    last = hopes.argmax() if plays == 1 else np.argpartition(hopes, -plays)[-plays]
    chances = ndtr((hopes - hopes[last]) / np.hypot(spreads, spreads[last] + 1e-12))
    return np.asarray(chances / (1 + 1e-9 - chances))


def softness(noise: float) -> float:
    """Where the context explains most of the scores, its variety does the exploring."""
    return 0.1 + 0.3 * min(noise, 1.0) ** 2


def exploration(rounds: float) -> float:
    """The share of plays that is spread evenly, so that every arm has a chance in every context."""
    return max(0.15 / math.sqrt(rounds + 1), _LEAST_EXPLORATION)
