"""KL-UCB (Garivier and Cappé, COLT 2011), with the family's divergence rate."""

from collections.abc import Set

from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Choice, exploration_budget
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT


class KLUCB:
    """Plays the arms with the highest upper bounds U. `loglog_weight` is the c of g(t)."""

    def __init__(self, loglog_weight: float = DEFAULT_LOGLOG_WEIGHT) -> None:
        self._loglog_weight = loglog_weight
        self._table = ArmTable()

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        family, table = bandit.model.family, self._table
        if family is None:
            raise InvalidModel("klucb needs the model's transitions")
        table.refresh(bandit)
        budget = exploration_budget(bandit.clock(), self._loglog_weight)
        bounds = family.bounds(table.means, budget / table.observations)
        return table.best(bounds, bandit.plays, excluded), None
