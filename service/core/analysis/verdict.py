"""One verdict on the leaders: `clear`, `close` or `open`, and how far off it is if open."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from service.core.analysis import forecast
from service.core.analysis.checks import CHECKS
from service.core.analysis.comparison import LEVEL, Difference
from service.core.analysis.review import Review
from service.core.analysis.stopping import pair_level
from service.core.analysis.sums import Finding
from service.core.families.base import Floats
from service.core.statistics.cells import ratio

_STARVED_SHARE = 0.25  # Of an even split.
_LONG_WAIT = 3  # Times the decisions so far.
_FOR_A_VERDICT = "top_two"

State = Literal["clear", "close", "open"]


@dataclass(frozen=True, slots=True)
class Verdict:
    state: State
    text: str


class Judgement(Review):
    """A review, with its checks and its verdict."""

    @cached_property
    def findings(self) -> list[Finding]:
        found = [finding for check in CHECKS for finding in check(self)]
        return [*found, *self.setting.findings]

    @cached_property
    def undermining(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.undermines]

    @property
    def contenders(self) -> list[int]:
        """Arms that might be better than a leader, most likely first."""
        return self.contest.contenders

    @cached_property
    def is_clear(self) -> bool:
        """Much cheaper than `verdict` while the answer is no."""
        return self.is_proved and not self.undermining

    @cached_property
    def state(self) -> State:
        if (self.is_proved or self.is_close) and not self.undermining:
            return "clear" if self.is_proved else "close"
        return "open"

    @cached_property
    def verdict(self) -> Verdict:
        text = {"clear": self._clear_text, "close": self._close_text, "open": self._open_text}
        return Verdict(self.state, text[self.state]())

    @cached_property
    def remaining(self) -> int | None:
        """The decisions until a verdict is likely, if the split and the rates stay as they are."""
        sums, estimates = self.sums, self.estimates
        if self.state != "open" or self.undermining or sums.policy.current is not None:
            return None
        arms = list(dict.fromkeys([*self.leaders, *self.contenders]))
        if not sums.plays < len(arms) <= forecast.MOST_ARMS or sums.half_life is not None:
            return None
        counts, variances = estimates.counts[arms], estimates.variances[arms]
        if not (counts.all() and variances.all() and estimates.recent_shares.any()):
            return None
        lead = self.contest.leads(arms[sums.plays - 1]).get(arms[sums.plays])
        if lead is None or lead.variance == math.inf:
            return None
        # Strata, covariates and the comparison's allowances are taken to weigh alike on all pairs.
        variances = variances * lead.variance / variances[sums.plays - 1 : sums.plays + 1].sum()
        growth = ratio(estimates.recent_shares[arms] * sums.round, counts)
        level = pair_level(len(sums.arms.active), sums.plays)
        times = forecast.remaining(
            estimates.adjusted[arms],
            variances,
            counts,
            growth,
            sums.plays,
            level,
            self.allowed_loss,
        )
        return None if times is None else math.ceil(times * sums.round)

    @cached_property
    def advised_policy(self) -> str | None:
        """One that brings the verdict sooner, where the present policy starves it."""
        if self.state != "open" or self.undermining or self.sums.policy.current is not None:
            return None
        is_observed = self.sums.arms.observations[self.sums.arms.active].any()
        return _FOR_A_VERDICT if is_observed and self.contenders and self._is_starved() else None

    @property
    def dependence(self) -> Floats:
        return self.estimates.dependence

    def versus(self, control: int, level: float = LEVEL) -> list[Difference]:
        """Every arm less the control, in the user's units."""
        return self.estimates.versus(control, level)

    def _clear_text(self) -> str:
        if len(self.order) == self.sums.plays and self.model.slots is None:
            return "Every active arm is played in every round, so there is nothing to choose."
        text = f"{self._leaders_are} the best"
        if any(arm in self.setting.breached for arm in self.order):
            text += " of the arms that keep their guardrails"
        if self.model.slots is not None and len(self.leaders) > 1:
            text += ", in some order" if self.rivals else ", in that order"
        if self.sums.policy.current is not None:
            text += " at present and on average, though following the arms may earn more"
        return f"{text}. Such a verdict is wrong at most 5% of the time, however often one looks."

    def _close_text(self) -> str:
        share = f"{100 * self.setting.tolerance:g}%"
        loss = f"loses under {share} of the reward"
        return (
            f"{self._leaders_are} not proved best, but stopping at the first such verdict "
            f"{loss if self.model.sign > 0 else f'adds under {share} to the cost'} on average."
        )

    def _open_text(self) -> str:
        arms = self.sums.arms
        if self.undermining:
            return self.undermining[0].text
        if not arms.observations[arms.active].any():
            return f"No {self.noun} has been learned from yet."
        if self.sums.policy.current is not None:
            return (
                f"{self._leaders_are} ahead at present. These arms move, so stopping would give "
                "up what the policy gains by following them."
            )
        if not self.contenders:
            return f"Some leaders have no {self.noun} yet."
        text = f"{self.named(self.contenders)} could still be better."
        met = self.contest.leads(self.leaders[-1])
        if apart := [arm for arm in self.contenders if arms.observations[arm] and arm not in met]:
            return (
                f"{text} No decisions at the same time, and with the same arms allowed, compare "
                f"{self.named(apart)} with {self.named(self.leaders[-1:])}."
            )
        if self.advised_policy:
            return (
                f"{text} The policy gives some arms so few plays that a verdict is far off. If "
                f"you need one, change the policy to “{_FOR_A_VERDICT}”, which keeps the evidence."
            )
        return text

    def _is_starved(self) -> bool:
        sums = self.sums
        if self.setting.frozen or sums.policy.abilities.plays_for_verdict:
            return False
        share = np.min(self.estimates.recent_shares[self.leaders + self.contenders])
        if not share < _STARVED_SHARE * self.estimates.recent_shares.sum() / len(self.order):
            return False
        return self.remaining is None or self.remaining > _LONG_WAIT * sums.round

    @property
    def _leaders_are(self) -> str:
        return f"{self.named(self.leaders)} {'are' if len(self.leaders) > 1 else 'is'}"
