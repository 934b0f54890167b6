"""What a step in the base rate, inside one period, can do to a comparison of two arms."""

import numpy as np

from service.core.analysis.estimates import Estimates
from service.core.analysis.two_way import ratio
from service.core.families.base import Floats
from service.core.statistics.cells import Indices

_NEARBY = np.array([1, 2])  # Periods on either side, in which a step would show.


def step_allowance(estimates: Estimates, arm: int, terms: Floats, weights: Floats) -> Floats:
    """How much of its best period against each rival a step might have given the arm.

    `terms` are `weights` times the differences of means, by rival and period. An arm that was
    played on both sides of a period shows how large a step can have been. If neither was, one may
    simply have taken over from the other, and the period counts for nothing.
    """
    first, rivals = estimates.compared.imported, np.arange(len(terms))
    if first == terms.shape[1]:
        return np.zeros(len(terms))
    best = first + terms[:, first:].argmax(axis=1)
    our_step, our_evidence = _step(estimates, np.full(len(terms), arm), best)
    their_step, their_evidence = _step(estimates, rivals, best)
    possible = weights[rivals, best] * np.where(
        our_evidence >= their_evidence, our_step, their_step
    )
    is_spanned = np.maximum(our_evidence, their_evidence) > 0
    return np.asarray(np.clip(terms[rivals, best], 0.0, np.where(is_spanned, possible, np.inf)))


def _step(estimates: Estimates, arms: Indices, periods: Indices) -> tuple[Floats, Floats]:
    """The change in each arm's mean across its period, less a standard error; and its evidence."""
    strata, sides = estimates.compared, []
    for columns in (
        np.maximum(periods[:, None] - _NEARBY, strata.imported),
        periods[:, None] + _NEARBY,
    ):
        exists = columns < strata.shape[1]
        places = arms[:, None], columns * exists
        exposure = (strata.exposure[places] * exists).sum(axis=1)
        sides.append((ratio((strata.total[places] * exists).sum(axis=1), exposure), exposure))
    (before, earlier), (after, later) = sides
    evidence = ratio(earlier * later, earlier + later)
    error = np.sqrt(ratio(estimates.variances[arms], evidence))
    return np.maximum(np.abs(after - before) - error, 0.0), evidence
