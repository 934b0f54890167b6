"""The order in which to pick arms if exploring stopped now."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from service.core.analysis.estimates import Estimates
from service.core.analysis.recent import setback
from service.core.bandit import Bandit
from service.core.families.base import Floats
from service.core.policies.round_robin import RoundRobinKLUCB, default_delta

_STALE_AFTER = 0.01  # As a share of the observations.

_adjustments: WeakKeyDictionary[Bandit, tuple[float, Floats]] = WeakKeyDictionary()


def ranking(bandit: Bandit, now: int = 0) -> list[int]:
    """Active arms, best first; the first `bandit.plays` are the leaders."""
    return rank(trusted_estimates(bandit, now))


def trusted_estimates(bandit: Bandit, now: int = 0, frozen: Sequence[int] = ()) -> Estimates:
    """By period, unless a leader has fallen below a rival while it was played alone.

    Within periods that looks like a fall of the base rate, and the leader would lead for ever.
    """
    estimates = Estimates(bandit, now)
    order = list(dict.fromkeys([*frozen, *rank(estimates)]))
    leaders, rivals = order[: bandit.plays], order[bandit.plays :]
    means = estimates.samples.means
    if not rivals or means[leaders].min() >= means[rivals].max():
        return estimates
    found = setback(estimates, leaders, rivals, bool(frozen))
    is_fall = found is not None and (found.has_fallen or bool(frozen))
    return Estimates(bandit, now, by_period=False) if is_fall else estimates


def rank(estimates: Estimates) -> list[int]:
    """By current mean if the policy follows moving arms, and else by adjusted mean."""
    if estimates.current is not None:
        return _by_current_mean(estimates.bandit, estimates.current)
    return _well_played_first(estimates.bandit, estimates.adjusted.tolist())


def stand_ins(bandit: Bandit, now: int = 0) -> list[int]:
    """`ranking` for the write path: it reuses adjustments until there is 1% more evidence."""
    estimates = Estimates(bandit, now)
    if estimates.current is not None:
        return rank(estimates)
    means, known = estimates.samples.means, _adjustments.get(bandit)
    if known is None or bandit.observations > known[0] or len(known[1]) != len(means):
        until = bandit.observations + _STALE_AFTER * float(estimates.samples.counts.sum())
        known = _adjustments[bandit] = until, trusted_estimates(bandit, now).adjusted - means
    return _well_played_first(bandit, (means + known[1]).tolist())


def _by_current_mean(bandit: Bandit, means: list[float | None]) -> list[int]:
    def order(position: int) -> tuple[bool, float, int]:
        mean, count = means[position], bandit.arms[position].evidence.lifetime.count
        return not count, math.inf if mean is None else -mean, position

    return sorted(_active(bandit), key=order)


def _well_played_first(bandit: Bandit, means: list[float]) -> list[int]:
    """Algorithm 1's order under every policy, so that one lucky reward does not lead.

    Well-played arms come first, by mean, and then the rest by observations.
    """
    policy, arms = bandit.policy, bandit.arms
    delta_for = policy.delta if isinstance(policy, RoundRobinKLUCB) else default_delta
    delta = delta_for(bandit.active_arms)

    def by_mean(position: int) -> tuple[bool, float, int, int]:
        arm = arms[position]
        return not arm.evidence.lifetime.count, -means[position], arm.usage.plays, position

    def shortfall(position: int) -> tuple[bool, float]:
        arm = arms[position]
        if arm.evidence.lifetime.count and bandit.has_share(arm.usage, delta):
            return False, 0.0
        return True, -bandit.effective_observations(arm)

    order = sorted(sorted(_active(bandit), key=by_mean), key=shortfall)
    return sorted(order[: bandit.plays], key=by_mean) + order[bandit.plays :]


def _active(bandit: Bandit) -> list[int]:
    return [position for position, arm in enumerate(bandit.arms) if arm.usage.active]
