"""What a check is given, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from service.core.analysis.expected_loss import Beliefs
from service.core.analysis.ranking import rank, trusted_estimates
from service.core.analysis.recent import Setback, setback
from service.core.bandit import Bandit
from service.core.families.base import Floats

_ARMS_NAMED = 5


@dataclass(frozen=True, slots=True)
class Finding:
    """One check's result. While it `undermines` the verdict, that stays `open`."""

    name: str
    text: str
    undermines: bool = False


@dataclass(frozen=True, slots=True)
class Setting:
    """What the checks need to know of the experiment around a bandit.

    `frozen` is the order in which a frozen experiment serves arms. `window` is in seconds, and
    `default_score` is what a play earns if its window closes with no answer. `name_decision` takes
    a round and the time of its decision.
    """

    arm_names: Sequence[str] = ()
    model_warnings: Sequence[str] = ()
    frozen: Sequence[int] = ()
    window: float | None = None
    default_score: float = 0.0
    now: int = 0
    name_decision: Callable[[int, int], str] = lambda round_, at: str(round_)


class Review:
    """A bandit's estimates and leaders, at one moment."""

    def __init__(self, bandit: Bandit, setting: Setting) -> None:
        self.bandit, self.model, self.setting = bandit, bandit.model, setting
        self._frozen = [arm for arm in setting.frozen if bandit.arms[arm].usage.active]
        self.estimates = trusted_estimates(bandit, setting.now, self._frozen)

    @cached_property
    def order(self) -> list[int]:
        """Active arms, the leaders first."""
        return list(dict.fromkeys(self._frozen + rank(self.estimates)))

    @cached_property
    def leaders(self) -> list[int]:
        return self.order[: self.bandit.plays]

    @cached_property
    def rivals(self) -> list[int]:
        return self.order[self.bandit.plays :]

    @cached_property
    def setback(self) -> Setback | None:
        return setback(self.estimates, self.leaders, self.rivals, bool(self.setting.frozen))

    @cached_property
    def beliefs(self) -> Beliefs:
        return Beliefs(self.estimates)

    @cached_property
    def probabilities(self) -> Floats:
        """Each arm's, of being among the best."""
        return self.beliefs.probabilities()

    @cached_property
    def expected_loss(self) -> float | None:
        return self.beliefs.expected_loss(self.leaders)

    def margin(self, arm: int) -> float:
        """How far the arm's adjusted mean would have to move to change the leaders."""
        means, counts = self.estimates.adjusted, self.estimates.samples.lifetime_counts
        if arm in self.leaders:
            rivals = (means[rival] for rival in self.rivals if counts[rival])
            return float(means[arm] - max(rivals, default=-float("inf")))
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


Check = Callable[[Review], Iterable[Finding]]
