"""The order in which to pick arms if exploring stopped now."""

from service.core.bandit import Bandit
from service.core.policies.round_robin import RoundRobinKLUCB, default_delta


def ranking(bandit: Bandit) -> list[int]:
    """Active arms, best first; the first `bandit.plays` are the leaders.

    Under every policy this is Algorithm 1's order, so that one lucky reward does not lead:
    well-played arms by mean, then the rest by observations.
    """
    policy, arms = bandit.policy, bandit.arms
    delta_for = policy.delta if isinstance(policy, RoundRobinKLUCB) else default_delta
    delta = delta_for(bandit.active_arms)

    def by_mean(position: int) -> tuple[bool, float, int, int]:
        arm = arms[position]
        unobserved = not arm.evidence.lifetime.count
        return unobserved, -arm.evidence.weighted.mean, arm.usage.plays, position

    def shortfall(position: int) -> tuple[bool, float]:
        arm = arms[position]
        if arm.evidence.lifetime.count and bandit.has_share(arm.usage, delta):
            return False, 0.0
        return True, -bandit.effective_observations(arm)

    active = [position for position, arm in enumerate(arms) if arm.usage.active]
    order = sorted(sorted(active, key=by_mean), key=shortfall)
    return sorted(order[: bandit.plays], key=by_mean) + order[bandit.plays :]
