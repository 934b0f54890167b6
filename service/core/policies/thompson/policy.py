"""The `thompson` policy."""

import math
from collections.abc import Sequence

import numpy as np

from service.core.allocation import Weights
from service.core.families.base import Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Abilities, Request, Slate
from service.core.policies.draws import Draws
from service.core.policies.thompson.adjustment import Adjustment, Refits, statistics_for
from service.core.policies.thompson.posterior import (
    Beliefs,
    beliefs,
    present_beliefs,
    signed_divergences,
)
from service.core.policies.weighted import StoredWeights, Weighted, exploration_floor
from service.core.state import BanditState

_SAMPLE_STREAM, _PROBE_STREAM = 2, 13
_MOST_DRAWS, _LEAST_SAMPLES, _MOST_SAMPLES = 2**16, 16, 1024
# Each place below the best M counts for this much of the place above it. That hardly moves a
# chance, but says who is next when a leader is excluded or held to `max_share`.
_NEXT_PLACE, _MOST_PLACES = 1e-3, 80


class Thompson(Weighted):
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

    abilities = Abilities(
        slots=True, propensities=True, local=True, takes_price=True, protects_control=True
    )

    def __init__(self, seed: int = 0, propensities: bool = False) -> None:
        super().__init__(seed)
        self._propensities = propensities
        self._draws = Draws(seed, signed_divergences)
        self._table = ArmTable(coarse=True, fresh=True)
        self._beliefs: Beliefs | None = None
        self._believed_for: object = None
        self._fit: Adjustment | None = None
        self._drawn: tuple[int, Floats] | None = None  # A round, and its scores.

    def attach(self, state: BanditState) -> None:
        self.statistics = (*statistics_for(state), StoredWeights)
        super().attach(state)

    def draws_from_weights(self, state: BanditState) -> bool:
        """Also under a price, where a warm-up or a new arm's turn could break the budget."""
        return self._propensities or state.quote is not None

    def select(self, request: Request) -> Slate:
        state, table = request.state, self._table
        if self.draws_from_weights(state):
            return super().select(request)
        table.refresh(state)
        scores = self._scores(state)
        if state.probed is not None:
            scores = scores.copy()
            scores[state.probed] = math.copysign(math.inf, request.uniform(_PROBE_STREAM) - 0.5)
        best = table.best(scores, state.plays, request.excluded)
        if state.model.slots:
            best = [arm for _, arm in sorted(zip(heaviest_first(state), best, strict=True))]
        return Slate(best)

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float] | None:
        is_known = self.draws_from_weights(request.state)
        return super().propensities(request, arms) if is_known else None

    def weights(self, state: BanditState) -> Weights:
        """Each arm's chance of being among the best M, counted in `sample_scores`.

        Without a price, an arm with no observation gets an even share, as it would by its turns.
        """
        plays, quote, scores = state.plays, state.quote, self.sample_scores(state)
        weights = np.array([arm.usage.active * plays / state.active_arms for arm in state.arms])
        is_known = [bool(quote or arm.evidence.lifetime.count) for arm in state.arms]
        observed, order = np.flatnonzero((weights > 0) & is_known), []
        if len(observed) >= plays:
            scores = scores if quote is None else scores - quote.penalties
            if state.probed is not None:
                scores[::2, state.probed], scores[1::2, state.probed] = np.inf, -np.inf
            ranked = np.argsort(-scores[:, observed], axis=1)
            places = np.clip(np.arange(len(observed)) - plays + 1, 0, _MOST_PLACES)
            counted = np.bincount(ranked.ravel(), np.tile(_NEXT_PLACE**places, len(ranked)))
            weights[observed] = counted / len(ranked) * len(observed) / state.active_arms
            if state.model.slots:  # One draw, so that arms in doubt change slots.
                best_first = ranked[int(state.observations) % len(ranked)]
            else:
                best_first = np.argsort(ranked.argsort(axis=1).sum(axis=0), kind="stable")
            order = observed[best_first].tolist()
        floor = exploration_floor(state)
        return Weights(
            weights.tolist(),
            list(dict.fromkeys([*order, *range(len(weights))])),
            heaviest_first(state),
            floor,
            mixing=2 * floor,
            floors=None if quote is None else quote.floors.tolist(),
        )

    def sample_scores(self, state: BanditState) -> Floats:
        """It uses the same random numbers every time, so that only evidence moves the sample."""
        table, (bounds, means, observations) = present_beliefs(state)
        samples = min(max(_MOST_DRAWS // len(means), _LEAST_SAMPLES), _MOST_SAMPLES)
        seed = np.random.SeedSequence(self.seed, spawn_key=(_SAMPLE_STREAM,))
        generator = np.random.default_rng(seed)
        radii = signed_divergences(generator, (samples, len(means))) / observations
        draws = bounds(np.tile(means, samples), radii.ravel()).reshape(radii.shape)
        # Arms that tie, as before any amount is above 0, are ranked by chance.
        scale = float(np.abs(means * table.open).max()) or 1.0
        uniforms = generator.random(radii.shape)
        draws += 1e-14 * scale * uniforms
        # An arm with no observation may be anywhere within twice the size of the others' means.
        lowest, highest = state.model.score_range
        if not state.model.has_states:
            lowest, highest = max(lowest, -2 * scale), min(highest, 2 * scale)
        draws = np.where(table.open > 0, draws, lowest + (highest - lowest) * uniforms)
        return np.where([arm.usage.active for arm in state.arms], draws, -np.inf)

    def _scores(self, state: BanditState) -> Floats:
        """Beliefs mostly last from one reward to the next, and shares ask twice in a round."""
        fit = state.statistic(Refits).current()
        fading = state.half_life and state.round
        basis = state.observations, self._table.revision, state.journal.dropped, fading
        if self._beliefs is None or basis != self._believed_for or fit is not self._fit:
            self._beliefs = beliefs(state, self._table, fit)
            self._believed_for, self._fit, self._drawn = basis, fit, None
        if self._drawn is None or self._drawn[0] != state.round:
            bounds, means, observations = self._beliefs
            radii = self._draws.at(state.round, len(means)) / observations
            self._drawn = state.round, bounds(means, radii)
        return self._drawn[1]


def heaviest_first(state: BanditState) -> list[int]:
    """The slots, by their given or learned weights."""
    if state.model.slots is None:
        return list(range(state.plays))
    weights = state.statistic(Refits).current().slot_weights.tolist()
    return sorted(range(state.plays), key=weights.__getitem__, reverse=True)
