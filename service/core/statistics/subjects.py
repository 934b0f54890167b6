"""Subjects who come more than once: how often, and how alike their rewards are."""

from dataclasses import astuple, dataclass
from typing import Any

from service.core.observation import Neighbours, Run
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic
from service.core.statistics.periods import Periods


@dataclass(slots=True)
class Clusters:
    """Sums over the pairs of one subject's plays, and the busiest subject, as of a round."""

    pairs: float = 0.0
    sums: float = 0.0  # Of y + y′.
    products: float = 0.0  # Of y·y′.
    busiest_plays: float = 0.0
    busiest_total: float = 0.0
    as_of: int = 0

    def covariance(self, mean: float) -> float:
        """What the pairs add to the variance of the arm's total."""
        return 2 * (self.products - mean * (self.sums - mean * self.pairs))

    def faded(self, weight: float) -> "Clusters":
        *sums, as_of = astuple(self)
        pairs, added, products, plays, total = (weight * figure for figure in sums)
        return Clusters(pairs, added, products, plays, total, as_of)


class Subjects(Statistic):
    """`arms` holds only those that some subject has played twice."""

    name = "subjects"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms: dict[int, Clusters] = {}

    def now(self) -> dict[int, Clusters]:
        """`arms`, faded to the present round."""
        weight = self.state.weight
        return {arm: known.faded(weight(known.as_of)) for arm, known in self.arms.items()}

    def learn_run(self, arm: int, run: Run, neighbours: Neighbours) -> None:
        for each in run:
            if each.earlier is not None and each.earlier[0]:
                self._add(arm, each.value, *each.earlier)

    def _add(self, arm: int, value: float, plays: float, total: float) -> None:
        """`plays` and `total` are those of the subject before this one."""
        state = self.state
        known = self.arms[arm] = self.arms.get(arm) or Clusters()
        if state.half_life is not None:
            known = self.arms[arm] = known.faded(state.weight(known.as_of))
            # The rounds of the earlier plays are not known, but no more than all can count.
            share = min(state.effective_observations(state.arms[arm]) / plays, 1.0)
            plays, total = plays * share, total * share
        known.as_of = state.round
        known.pairs += plays
        known.sums += total + plays * value
        known.products += total * value
        if plays + 1 >= known.busiest_plays:
            known.busiest_plays, known.busiest_total = plays + 1, total + value
        self.changed.add(arm)

    def dump(self, part: int) -> Any:
        return list(astuple(self.arms[part]))

    def load(self, part: int, data: Any) -> None:
        self.arms[part] = Clusters(*data)


class Returns(Periods):
    """How often each subject came back to the arms that it was promised.

    A subject counts in the period of its first visit, since early ones have had longer to return.
    """

    name = "returns"
    per_doubling = 8
    learn_run, remember = Statistic.learn_run, Statistic.remember  # It does not hear of rewards.

    def count(self, arm: int, first_round: int, returns: int) -> None:
        """One visit. `returns` is 0 at the subject's first, and then counts up."""
        if returns:
            self.revise(arm, first_round, returns - 1, returns)
        else:
            self.add(arm, first_round, 0.0)

    def figures(self) -> Figures:
        """A replay of the log knows no subjects."""
        return {}
