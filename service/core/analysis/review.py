"""The leaders and how they stand against their rivals. This is what a check is given."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from service.core.analysis.beliefs import Beliefs
from service.core.analysis.estimates import Estimates
from service.core.analysis.ranking import rank
from service.core.analysis.stopping import Contest
from service.core.analysis.sums import Finding, Setting, Sums
from service.core.families.base import Floats

_ARMS_NAMED = 5


class Review:
    """Each figure is worked out when it is first read."""

    def __init__(self, sums: Sums, setting: Setting) -> None:
        self.sums, self.setting, self.model = sums, setting, sums.model
        self.estimates = Estimates(sums, setting)

    @cached_property
    def order(self) -> list[int]:
        """Active arms, the leaders first. Those that broke a guardrail come last."""
        sums, setting = self.sums, self.setting
        means, is_trusted = self.estimates.adjusted, self.estimates.is_trusted
        ranked = rank(sums.arms, sums.policy, sums.plays, means, is_trusted)
        frozen = [arm for arm in setting.frozen if sums.arms.active[arm]]
        return list(dict.fromkeys(frozen + sorted(ranked, key=setting.breached.__contains__)))

    @cached_property
    def leaders(self) -> list[int]:
        return self.order[: self.sums.plays]

    @cached_property
    def rivals(self) -> list[int]:
        return [arm for arm in self.order[self.sums.plays :] if arm not in self.setting.breached]

    @cached_property
    def contest(self) -> Contest:
        return Contest(
            self.estimates.versus,
            self.leaders,
            self.rivals,
            self.sums.arms.observations,
            self.model.sign,
            is_ordered=self.model.slots is not None,
        )

    @cached_property
    def allowed_loss(self) -> float:
        """The tolerance as a difference of means, in the slot that is seen most."""
        weights = self.estimates.slot_weights
        reward = abs(float((self.estimates.adjusted[self.leaders] * weights).sum()))
        return self.setting.tolerance * reward / float(weights.max())

    @cached_property
    def is_proved(self) -> bool:
        """Whether the rewards make the leaders `clear`, whatever the checks say."""
        policy = self.sums.policy
        # Arms that slow down under load have no mean of their own, by which one could be best.
        if policy.current is not None and policy.long_run is None:
            return False
        return bool(self.sums.arms.observations[self.leaders].all()) and not self.contest.contenders

    @cached_property
    def is_close(self) -> bool:
        """The same for `close`. Following moving arms earns more than any fixed choice."""
        if self.sums.policy.current is not None:
            return False
        is_observed = bool(self.sums.arms.observations[self.leaders].all())
        return is_observed and self.contest.is_close(self.allowed_loss, self.estimates.adjusted)

    @cached_property
    def beliefs(self) -> Beliefs:
        return Beliefs(self.estimates, np.sort(self.leaders + self.rivals))

    @cached_property
    def probabilities(self) -> Floats:
        """Each arm's, of being among the best."""
        return self.beliefs.probabilities()

    @cached_property
    def expected_loss(self) -> float | None:
        return self.beliefs.expected_loss(self.leaders)

    def margin(self, arm: int) -> float:
        """How far the arm's adjusted mean would have to move to change the leaders."""
        means, observations = self.estimates.adjusted, self.sums.arms.observations
        if arm in self.leaders:
            rivals = (means[rival] for rival in self.rivals if observations[rival])
            return float(means[arm] - max(rivals, default=-np.inf))
        return float(means[self.leaders].min() - means[arm])

    def named(self, arms: Sequence[int]) -> str:
        """The first few of those arms, for a sentence."""
        names = self.setting.arm_names
        listed = [f"“{names[arm]}”" if names else f"arm {arm}" for arm in arms[:_ARMS_NAMED]]
        others = len(arms) - len(listed)
        return ", ".join(listed) + (f" and {others:,} more" if others else "")

    def shown(self, score: float) -> str:
        """A score in the user's units, for a sentence."""
        value = self.model.sign * score + 0.0
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

    @property
    def noun(self) -> str:
        """What a sentence calls the values."""
        return "reward" if self.model.sign > 0 else "cost"


Check = Callable[[Review], Iterable[Finding]]
