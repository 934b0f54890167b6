"""The order in which to pick arms if exploring stopped now."""

import numpy as np

from service.core.analysis.sums import PolicyView, Tallies
from service.core.families.base import Floats
from service.core.statistics.cells import Mask


def rank(
    arms: Tallies, policy: PolicyView, plays: int, means: Floats, is_trusted: Mask
) -> list[int]:
    """Active arms, best first: by the policy's standing if it has one, and else by `means`.

    Means are read as Algorithm 1 reads them, so that one lucky reward does not lead. Trusted
    arms come first, and then the rest by their observations.
    """
    is_new = arms.observations == 0
    if policy.standing is not None:
        scores = np.array([-np.inf if score is None else score for score in policy.standing])
        is_down = np.isin(np.arange(len(scores)), policy.down)
        order = np.lexsort((policy.penalties - scores, is_new, is_down))
        return [int(arm) for arm in order[arms.active[order]]]
    by_mean = np.lexsort((arms.plays, policy.penalties - means, is_new))
    by_mean = by_mean[arms.active[by_mean]]
    # A budget starves an arm whatever its mean, so there every arm is trusted.
    is_trusted = (is_trusted | policy.penalties.any()) & ~is_new
    places = np.argsort(-np.where(is_trusted, np.inf, arms.counts)[by_mean], kind="stable")
    places[:plays].sort()
    return [int(arm) for arm in by_mean[places]]
