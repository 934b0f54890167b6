"""How much each slot is seen, and how well that is known."""

from dataclasses import dataclass

import numpy as np

from service.core.analysis.two_way import proportional_effects, ratio
from service.core.families.base import Floats
from service.core.model import Model
from service.core.statistics.cells import Cells

_PRIOR_SPREAD = 2.0  # Of the logarithm of a weight, before any arm has changed slots.
_PRIOR_REWARDS = 0.5  # Made-up ones in every slot, which keep a weight from 0 and infinity.
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, slots=True)
class SlotWeights:
    """The first weight is 1. `covariance` is that of their logarithms, if they are learned."""

    weights: Floats
    covariance: Floats | None = None

    def variances(self, slopes: Floats) -> Floats:
        """Of figures that move by a row of `slopes` with the weights' logarithms."""
        if self.covariance is None:
            return np.zeros(len(slopes))
        return np.asarray(((slopes @ self.covariance) * slopes).sum(axis=1))


def slot_weights(model: Model, plays: int, cells: Cells, fading: Floats) -> SlotWeights:
    """Weights are learned only from an arm that held several slots within one period."""
    if model.slots is None:
        return SlotWeights(np.ones(1))
    if model.slots != "learn":
        return SlotWeights(np.array(model.slots) / model.slots[0])
    weights, precision = np.ones(plays), np.eye(plays) / _PRIOR_SPREAD**2
    count, total = cells.count * fading, cells.total * fading
    # Turned so that each arm earns more in a better slot, whatever the sign of its rewards.
    total = total * np.sign(np.bincount(cells.arm, total))[cells.arm]
    is_first = np.diff(cells.arm, prepend=-1).astype(bool) | (np.diff(cells.period, prepend=-1) > 0)
    groups = np.cumsum(is_first) - 1
    moved = np.bincount(groups)[groups] > 1
    if moved.any() and total[moved].sum() > 0:
        places = cells.slot[moved], np.unique(groups[moved], return_inverse=True)[1]
        counts, totals, informations = np.zeros((3, plays, places[1].max() + 2))
        counts[places], totals[places] = count[moved], total[moved]
        counts[:, -1] = _PRIOR_REWARDS * cells.count.sum() / cells.nonzero.sum()
        totals[:, -1] = counts[:, -1] * total.sum() / count.sum()
        effects = proportional_effects(counts, totals)
        if effects[0] > 0:
            weights = np.maximum(effects / effects[0], _LEAST_WEIGHT)
            informations[places] = _informations(model, cells, count, total, weights)[moved]
            shared = ratio(informations, informations.sum(axis=0)) @ informations.T
            precision += np.diag(informations.sum(axis=1)) - shared
    covariance = np.zeros((plays, plays))
    covariance[1:, 1:] = np.linalg.inv(precision[1:, 1:])
    return SlotWeights(weights, covariance)


def _informations(
    model: Model, cells: Cells, count: Floats, total: Floats, weights: Floats
) -> Floats:
    """The precision of the logarithm of each cell's mean."""
    seen = weights[cells.slot]
    totals, exposures = (
        np.bincount(cells.arm, sums).astype(float) for sums in (total, count * seen)
    )
    means = ratio(totals, exposures)[cells.arm] * seen
    shape = np.ones(len(means)) if is_additive(model) else means
    # One made-up reward of twice the mean keeps a few equal ones from seeming exact.
    scatter = cells.scatter.sum() + means.max() ** 2
    dispersion = scatter / ((cells.count - 1) @ shape + shape.max())
    return ratio(count * means * means, dispersion * shape)


def is_additive(model: Model) -> bool:
    """Whether values may have either sign, so that a period shifts a mean, not scales it."""
    family = model.plain_family
    return not model.amounts if family is None else family.lowest < 0
