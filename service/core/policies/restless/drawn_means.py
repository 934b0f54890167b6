"""A plausible long-run mean for each arm, drawn afresh in every round."""

import math

import numpy as np

from service.core.families.base import Floats
from service.core.families.iid import Bernoulli, Gaussian
from service.core.policies.arm_table import ArmTable
from service.core.policies.draws import Draws
from service.core.policies.pending import allow_for_pending
from service.core.policies.restless.outlook import Outlook
from service.core.state import BanditState

_STREAM = 10
_PRIOR_OBSERVATIONS = 1.5
_PRIOR_RARE_EVENTS = 0.25
_LEAST_BOLDNESS = 0.5
_BOLDNESS_LAG = 4.0
_DOWNWARD_SHARE = 0.15
_PRIOR_FOR_PENDING = 4.0
_LEAST_VARIANCE = 1e-100
_COIN, _NORMAL = Bernoulli(), Gaussian(1.0)


def _divergences(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Draws of ±z²/2. Low ones shrink, since benching a leader teaches little."""
    normal = generator.standard_normal(shape)
    return np.abs(normal) * np.maximum(0.5 * normal, 0.5 * _DOWNWARD_SHARE * normal)


class DrawnMeans:
    """For each arm, the y with n·D(mean‖y) equal to its draw, after a hopeful prior."""

    def __init__(self, seed: int) -> None:
        self._draws = Draws(seed, _divergences, _STREAM)

    def __call__(self, state: BanditState, outlook: Outlook, table: ArmTable) -> Floats:
        model, hope = state.model, outlook.hope(state.active_arms)
        family, prior = model.family or _NORMAL, _PRIOR_OBSERVATIONS
        if model.rewards:
            family, prior = _COIN, prior + _PRIOR_RARE_EVENTS / (hope * (1 - hope))
        observations = outlook.observations
        if table.weights is not None:
            observations = observations * table.weights
        total = observations + prior
        means = outlook.means * observations
        means += prior * hope
        means /= total
        if len(model.rewards) > 2:
            total /= outlook.dispersion
        elif model.learns_spread:
            total /= _variances(outlook, table)
        if table.waiting:
            common = table.total(outlook.means) / table.total()
            pending = table.awaited / (table.observations + _PRIOR_FOR_PENDING)
            means, total = allow_for_pending(
                family.rough_bounds, means, total, pending, common, outlook.means
            )
        # Draws widen over time, or an arm that started badly might never recover.
        boldness = max(_LEAST_BOLDNESS, 1 - _BOLDNESS_LAG / math.log(state.clock() + 2))
        radii = self._draws.at(state.round, len(means)) * (boldness / total)
        return family.rough_bounds(means, radii)


def _variances(outlook: Outlook, table: ArmTable) -> Floats:
    """Each arm's own, but at least that of all rewards: a few may be alike by chance."""
    count = table.total()
    distances = table.means - table.total(table.means) / count
    common = table.total(outlook.spreads + distances * distances) / count
    return np.maximum(outlook.spreads, common + _LEAST_VARIANCE)
