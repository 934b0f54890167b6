"""One verdict on a bandit's leaders: `clear`, `close` or `open`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from service.core.analysis.checks import CHECKS
from service.core.analysis.review import Finding, Review, Setting
from service.core.analysis.separation import contenders
from service.core.bandit import Bandit
from service.core.statistics.reported import report_statistics

CLOSE_SHARE = 0.01
_FEWEST_OBSERVATIONS = 20

State = Literal["clear", "close", "open"]


@dataclass(frozen=True, slots=True)
class Verdict:
    state: State
    text: str


def watch(bandit: Bandit) -> Bandit:
    """Makes the bandit keep what a verdict needs. Call it before the first round."""
    for kind in report_statistics(bandit.model):
        bandit.statistic(kind)
    return bandit


class Assessment(Review):
    """A watched bandit's leaders, probabilities, findings and verdict, each worked out when read.

    >>> from markov_bandit import Bernoulli, Model, Thompson
    >>> bandit = watch(Bandit(Model(Bernoulli(), (0, 1)), Thompson(), arms=2))
    >>> for round_ in range(400):
    ...     arm = round_ % 2
    ...     bandit.reward(bandit.serve([arm]), value=round_ % (7, 3)[arm] in (0, 2))
    >>> assessment = Assessment(bandit)
    >>> assessment.leaders, assessment.verdict.state
    ([1], 'clear')
    """

    def __init__(self, bandit: Bandit, setting: Setting | None = None) -> None:
        super().__init__(bandit, setting or Setting())

    @cached_property
    def findings(self) -> list[Finding]:
        return [finding for check in CHECKS for finding in check(self)]

    @cached_property
    def undermining(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.undermines]

    @cached_property
    def contenders(self) -> list[int]:
        """Arms that might be better than a leader, most likely first."""
        open_to = set(contenders(self.estimates, self.leaders))
        return [arm for arm in self.order if arm in open_to]

    @cached_property
    def is_clear(self) -> bool:
        """Much cheaper than `verdict` while the answer is no."""
        observed = self.estimates.samples.lifetime_counts[self.leaders].all()
        # Arms that slow down under load have no mean of their own, by which one could be best.
        if self.estimates.current is not None and self.estimates.long_run is None:
            return False
        return bool(observed) and not self.contenders and not self.undermining

    @cached_property
    def verdict(self) -> Verdict:
        leaders, several = self.named(self.leaders), len(self.leaders) > 1
        if self.undermining:
            return Verdict("open", self.undermining[0].text)
        if not self.bandit.observed_arms:
            return Verdict("open", "No reward has been learned from yet.")
        if self.is_clear:
            return Verdict("clear", self._clear_text(leaders, several))
        if self._is_close():
            return Verdict(
                "close",
                f"{leaders} {'are' if several else 'is'} not proved best, but stopping now is "
                f"expected to cost under {CLOSE_SHARE:.0%} of the reward.",
            )
        if self.estimates.current is not None:
            return Verdict(
                "open",
                f"{leaders} {'lead' if several else 'leads'} at present. These arms move, so "
                "stopping would give up what the policy gains by following them.",
            )
        if not self.contenders:
            return Verdict("open", "Some leaders have no reward yet.")
        return Verdict("open", f"{self.named(self.contenders)} could still be better.")

    def _clear_text(self, leaders: str, several: bool) -> str:
        if not self.rivals and self.model.slots is None:
            return "Every active arm is played in every round, so there is nothing to choose."
        text = f"{leaders} {'are' if several else 'is'} the best"
        if self.model.slots is not None and several:
            text += ", in some order" if self.rivals else ", in that order"
        if self.estimates.current is not None:
            text += " at present and on average, though following the arms may earn more"
        return f"{text}. Such a verdict is wrong at most 5% of the time, however often one looks."

    def _is_close(self) -> bool:
        estimates, bandit = self.estimates, self.bandit
        if estimates.current is not None or bandit.observed_arms < bandit.active_arms:
            return False
        if estimates.samples.counts.sum() < _FEWEST_OBSERVATIONS or self.expected_loss is None:
            return False
        rewards = estimates.adjusted[self.leaders]
        if not self.model.is_markov:
            if not estimates.spread.is_settled:
                return False
            rewards = rewards * estimates.compared.slots.weights
        return self.expected_loss < CLOSE_SHARE * abs(float(rewards.sum()))
