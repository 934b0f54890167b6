"""The `thompson` policy."""

from collections.abc import Sequence

from service.core.families.base import Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Request, Slate, SlatePolicy
from service.core.policies.draws import Draws
from service.core.policies.thompson.adjustment import Adjustment
from service.core.policies.thompson.posterior import Beliefs, Posterior, signed_divergences
from service.core.policies.thompson.published import Published, Weights
from service.core.policies.thompson.refits import Refits, statistics_for
from service.core.policies.thompson.slots import Placing
from service.core.state import BanditState


class Thompson(SlatePolicy):
    """Draws a plausible mean for every arm, and plays the highest.

    The draws follow from `seed` and the round alone. The model's dynamics, spread and slots may be
    given or learned. With `propensities` it draws from weights that it refreshes now and then, so
    that each decision has its exact probability.

    >>> from markov_bandit import Bandit, Bernoulli, Model
    >>> bandit = Bandit(Model(Bernoulli(), (0, 1)), Thompson(seed=1), arms=3)
    >>> for _ in range(100):
    ...     decision = bandit.decide()
    ...     bandit.reward(decision, value=decision.arms == [2])
    >>> bandit.arms[2].usage.plays > 90
    True
    >>> Bandit(Model(Bernoulli(), (0, 1)), Thompson(propensities=True), 4).decide().propensities
    [0.25]
    """

    def __init__(self, seed: int = 0, propensities: bool = False) -> None:
        self._seed = seed
        self._draws = Draws(seed, signed_divergences)
        self._table = ArmTable(coarse=True)
        self._posterior = Posterior()
        self._placing = Placing(seed)
        self._beliefs: Beliefs | None = None
        self._believed_for: object = None
        self._fit: Adjustment | None = None
        self._drawn: tuple[int, Floats] | None = None  # A round, and its scores.
        self._published = Published(seed) if propensities else None
        self.needs_warm_up = not propensities
        self.keeps_shares = propensities

    def attach(self, state: BanditState) -> None:
        self.statistics = statistics_for(state) + ((Weights,) if self._published else ())
        super().attach(state)
        if self._published:
            state.statistic(Weights).seed = self._seed

    def select(self, request: Request) -> Slate:
        if self._published:
            return self._published.select(request)
        state, table = request.state, self._table
        table.refresh(state)
        best = table.best(self._scores(state), state.plays, request.excluded)
        return Slate(self._placing.place(state, best) if state.model.slots else best)

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float] | None:
        return self._published.propensities(request, arms) if self._published else None

    def _scores(self, state: BanditState) -> Floats:
        """Beliefs mostly last from one reward to the next, and shares ask twice in a round."""
        fit = None if state.model.is_markov else state.statistic(Refits).current()
        fading = state.half_life and state.round
        basis = state.observations, self._table.revision, state.journal.dropped, fading
        if self._beliefs is None or basis != self._believed_for or fit is not self._fit:
            self._beliefs = self._posterior.beliefs(state, self._table, fit)
            self._believed_for, self._fit, self._drawn = basis, fit, None
        if self._drawn is None or self._drawn[0] != state.round:
            bounds, means, observations = self._beliefs
            radii = self._draws.at(state.round, len(means)) / observations
            self._drawn = state.round, bounds(means, radii)
        return self._drawn[1]
