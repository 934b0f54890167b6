"""Whether the same arms gave more in some periods than in others."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from service.core.analysis.strata import Strata
from service.core.analysis.two_way import ratio
from service.core.families.base import Floats

_FALSE_ALARM_RATE = 1e-5  # At one look, for each way of dividing the rounds.
_STRETCHES = (2, 8, 32)
_FEWEST_REWARDS = 15  # Other than 0, in a stretch.
_WORTH_A_WARNING = 0.03  # As a share of a reward's standard deviation or mean, whichever is less.


@dataclass(frozen=True, slots=True)
class Movement:
    """The lowest and the highest level of a stretch of rounds, had the arms' mix not changed."""

    lowest: float
    highest: float


def movement(strata: Strata, variances: Floats) -> Movement | None:
    """A chi-squared test over stretches of equal size. `variances` allow for dependence."""
    live = slice(strata.imported, None)
    exposure, total = strata.exposure[:, live], strata.total[:, live]
    sizes, exposures = exposure.sum(axis=0), exposure.sum(axis=1)
    if not (size := float(sizes.sum())):
        return None
    level = float(total.sum()) / size
    residuals = total.sum(axis=0) - ratio(total.sum(axis=1), exposures) @ exposure
    noise, positions = variances @ exposure, (np.cumsum(sizes) - sizes / 2) / size
    deviation = (float(noise.sum()) / size) ** 0.5
    least = _WORTH_A_WARNING * min(deviation, abs(level) or deviation)
    rewards = size * strata.nonzero_share
    if strata.model.rewards:
        rewards = min(rewards, size * (1 - strata.nonzero_share))
    for count in _STRETCHES:
        if rewards < count * _FEWEST_REWARDS:
            break
        stretches = np.minimum((positions * count).astype(np.intp), count - 1)
        sums, noises, lengths = (
            np.asarray(np.bincount(stretches, column), dtype=float)
            for column in (residuals, noise, sizes)
        )
        shifts = ratio(sums, lengths)
        is_evident = ratio(sums * sums, noises).sum() > chdtri(count - 1, _FALSE_ALARM_RATE)
        if is_evident and shifts @ sums / size > least * least:
            return Movement(level + float(shifts.min()), level + float(shifts.max()))
    return None
