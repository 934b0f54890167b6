"""What a chain's transition matrix foretells that a correlation cannot.

With three states or more, a middling state may lead to the best one, or states may come in a
cycle. Where an arm's transitions show that, powers of its matrix correct the forecast.
"""

from array import array

import numpy as np

from service.core.arm import Evidence
from service.core.families.base import Floats
from service.core.families.markov import MarkovFamily
from service.core.policies.restless.memory import belief_near
from service.core.statistics.recency import pair_sums

HORIZON = 32
"""A chain's forecasts reach this many rounds ahead: a power of two."""

_MEAN_LEVELS = 16
_GIVEN_STEPS = 16.0
_PRIOR_STEPS = 4.0
_SIGNIFICANCE = 4.0
# Real arms seldom are first-order chains, so small departures do not justify powers of a matrix.
_TELLING_SHARE_OF_VARIANCE = 0.03
_LEAST_ODDS = 0.5


class GivenChains:
    """The members of the model's family at a few levels of the mean, as priors for the arms."""

    def __init__(self, family: MarkovFamily) -> None:
        self._lowest, self._width = family.lowest, family.highest - family.lowest
        means = self._lowest + self._width * (np.arange(_MEAN_LEVELS) + 0.5) / _MEAN_LEVELS
        times = family.correlation_times(means)
        self._beliefs = [belief_near(correlation) for correlation in (times - 1) / (times + 1)]
        self._steps = _GIVEN_STEPS * family.nearest_members(means)

    def belief(self, mean: float) -> Floats:
        """A prior over memories."""
        return self._beliefs[self._level(mean)]

    def steps(self, mean: float) -> Floats:
        """Transition counts that stand for the member."""
        return np.asarray(self._steps[self._level(mean)])

    def _level(self, mean: float) -> int:
        level = int((mean - self._lowest) / self._width * _MEAN_LEVELS)
        return 0 if level < 0 else level if level < _MEAN_LEVELS else _MEAN_LEVELS - 1


def single_steps(evidence: Evidence, recency: "array[float]", half_life: float | None) -> Floats:
    """The counts of an arm's transitions from one round to the next."""
    tally = evidence.weighted
    longer = pair_sums(recency, tally.as_of, half_life)[-len(tally.transitions) :]
    steps: Floats = np.maximum(np.subtract(tally.transitions, longer), 0.0)
    return steps.reshape(len(tally.state_counts), -1)


def chain_forecast(
    steps: Floats, rewards: Floats, state: int, mean: float, variance: float, correlation: float
) -> tuple[float, Floats] | None:
    """How far to trust the chain, from 0 to 1, and its expected rewards after seeing `state`.

    These are for 1 to `HORIZON` rounds later, and then for any time after. None unless the
    transition counts in `steps` clearly depart from what the correlation of one step predicts.
    """
    departures = steps.sum(axis=1)
    expected = mean + correlation * (rewards - mean)
    misses = (steps.dot(rewards) - departures * expected) / (departures + _PRIOR_STEPS)
    staying = max(correlation, 0.0)
    noise = len(rewards) * variance * (1 - staying**2)
    excess = departures.dot(misses * misses) - _SIGNIFICANCE * noise
    total = departures.sum()
    telling = _TELLING_SHARE_OF_VARIANCE * variance * total
    if excess <= _LEAST_ODDS * telling:
        return None
    prior = staying * np.eye(len(rewards)) + (1 - staying) / total * steps.sum(axis=0)
    power = (steps + _PRIOR_STEPS * prior) / (departures + _PRIOR_STEPS)[:, None]
    forecasts = power.dot(rewards)[:, None]
    while forecasts.shape[1] < HORIZON:
        forecasts = np.concatenate((forecasts, power.dot(forecasts)), axis=1)
        power = power.dot(power)
    found = forecasts[state]
    return float(excess / (excess + telling)), np.append(found, found[HORIZON // 2 :].mean())
