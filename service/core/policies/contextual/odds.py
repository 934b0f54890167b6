"""From what is expected of the arms to how often each should be played."""

import math

import numpy as np
from scipy.special import ndtr

from service.core.policies.contextual.arrays import Floats

_LEAST_EXPLORATION = 0.002


def odds(means: Floats, variances: Floats, optimism: Floats, noise: float, plays: int) -> Floats:
    """Each arm's odds of beating the last arm that would make the slate.

    An arm counts for its mean plus up to one standard error. Where the context explains most of
    the scores, its variety does the exploring, and the odds are sharper.
    """
    hopes = means + optimism * np.sqrt(variances)
    last = hopes.argmax() if plays == 1 else np.argpartition(hopes, -plays)[-plays]
    leads = (hopes - hopes[last]) / np.sqrt(variances + (variances[last] + 1e-12))
    chances = ndtr(leads / (0.1 + 0.45 * noise**2))
    return np.asarray(chances / (1 + 1e-9 - chances))


def exploration(rounds: float) -> float:
    """The share of plays that is spread evenly, so that every arm has a chance in every context."""
    return max(0.25 / math.sqrt(rounds + 1), _LEAST_EXPLORATION)
