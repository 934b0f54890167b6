"""Thompson sampling that allows for streaks."""

from collections.abc import Set

from service.core.bandit import Bandit
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Choice
from service.core.policies.thompson.posterior import Posterior


class Thompson:
    """Draws a plausible mean for every arm, and plays the highest.

    The draws follow from `seed` and the round alone. The model's dynamics may be given or learned.
    """

    def __init__(self, seed: int = 0) -> None:
        self._table = ArmTable()
        self._posterior = Posterior(seed)

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        table = self._table
        table.refresh(bandit)
        return table.best(self._posterior.draw(bandit, table), bandit.plays, excluded), None
