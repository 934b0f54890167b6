"""Thompson sampling that allows for streaks."""

from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Request, Slate, SlatePolicy
from service.core.policies.thompson.posterior import Posterior


class Thompson(SlatePolicy):
    """Draws a plausible mean for every arm, and plays the highest.

    The draws follow from `seed` and the round alone. The model's dynamics may be given or learned.
    """

    def __init__(self, seed: int = 0) -> None:
        self._table = ArmTable()
        self._posterior = Posterior(seed)

    def select(self, request: Request) -> Slate:
        state, table = request.state, self._table
        table.refresh(state)
        return Slate(table.best(self._posterior.draw(state, table), state.plays, request.excluded))
