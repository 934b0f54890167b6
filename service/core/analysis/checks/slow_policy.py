"""`slow-policy`: the paper's policies are still spreading plays over arms that are behind."""

from collections.abc import Iterator

from service.core.analysis.review import Finding, Review
from service.core.policies.klucb import KLUCB
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.statistics.reporting import Reporting

_FEWEST_OBSERVATIONS = 5_000
_UNLIKELY = 0.1  # The probability of being best, as a share of an even chance.
_STILL_PLAYED = 0.4  # As a share of an even split.


def slow_policy(review: Review) -> Iterator[Finding]:
    bandit = review.bandit
    if not isinstance(bandit.policy, RoundRobinKLUCB | KLUCB) or bandit.shares is not None:
        return
    if review.setting.frozen or bandit.turns * bandit.plays < _FEWEST_OBSERVATIONS:
        return
    even = bandit.plays / bandit.active_arms
    reporting = review.estimates.kept(Reporting).arms

    def is_wasted(arm: int) -> bool:
        usage = bandit.arms[arm].usage
        issued, turns = usage.plays - reporting[arm].imported, bandit.turns - usage.missed
        is_played = issued > 0 and issued >= _STILL_PLAYED * even * turns
        return is_played and bool(review.probabilities[arm] < _UNLIKELY * even)

    wasted = [arm for arm in reversed(review.rivals) if is_wasted(arm)]
    if wasted:
        yield Finding(
            "slow-policy",
            f"The policy has given many plays to {review.named(wasted)}, though unlikely to be "
            "best. It explores for long when rates are low or rewards come in batches. `thompson` "
            'would keep the evidence and earn more: PATCH `{"policy": {"name": "thompson"}}`.',
        )
