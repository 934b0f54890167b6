"""The `thompson` policy."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from service.core.allocation import Weights
from service.core.families.base import Floats
from service.core.policies.base import Abilities, Request, Slate
from service.core.policies.draws import Draws
from service.core.policies.thompson.adjustment import Refits, statistics_for
from service.core.policies.thompson.posterior import (
    Beliefs,
    StoredBeliefs,
    present_beliefs,
    signed_divergences,
)
from service.core.policies.weighted import StoredWeights, Weighted, exploration_floor
from service.core.state import BanditState

_SAMPLE_STREAM, _PROBE_STREAM = 2, 13
_FEWEST_ROWS = 8  # They take hardly longer to draw than one.
_FAR, _TIE = 1e300, 1e-13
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
        self._believed: Beliefs | None = None
        # Scores drawn from those beliefs: a row for each round from the first, and each row's best.
        self._first_round, self._scores, self._best = 0, np.empty((0, 0)), list[int]()

    def attach(self, state: BanditState) -> None:
        self.statistics = (*statistics_for(state), StoredBeliefs, StoredWeights)
        super().attach(state)

    def draws_from_weights(self, state: BanditState) -> bool:
        """Also under a price, where a warm-up or a new arm's turn could break the budget."""
        return self._propensities or state.quote is not None

    def select(self, request: Request) -> Slate:
        if self.draws_from_weights(request.state):
            return super().select(request)
        return self._slate(request, self._row(request.state, 1))

    def select_ahead(self, request: Request, count: int) -> list[Slate]:
        if self.draws_from_weights(request.state):
            return super().select_ahead(request, count)
        first = self._row(request.state, count := count if request.state.probed is None else 1)
        return [self._slate(request, row) for row in range(first, len(self._best))[:count]]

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
        beliefs = present_beliefs(state)
        divergences, uniforms = _common_numbers(self.seed, len(state.arms))
        draws, scale = _draw(state, beliefs, divergences), beliefs.scale
        # An arm with no observation may be anywhere within twice the size of the others' means.
        lowest, highest = state.model.score_range
        if not state.model.has_states:
            lowest, highest = max(lowest, -2 * scale), min(highest, 2 * scale)
        draws = np.where(beliefs.open > 0, draws, lowest + (highest - lowest) * uniforms)
        return np.where([arm.usage.active for arm in state.arms], draws, -np.inf)

    def _row(self, state: BanditState, wanted: int) -> int:
        """This round's row of scores. Rows are drawn ahead while the beliefs seem to last."""
        beliefs, row = state.statistic(StoredBeliefs).current(), state.round - self._first_round
        if beliefs is self._believed and 0 <= row < len(self._best):
            return row
        rounds = max(wanted, 2 * len(self._best) if beliefs is self._believed else 1, _FEWEST_ROWS)
        scores = _draw(state, beliefs, self._draws.span(state.round, rounds, len(state.arms)))
        self._believed, self._first_round = beliefs, state.round
        self._scores = np.where(beliefs.open > 0, scores, -np.inf)
        self._best = self._scores.argmax(axis=1).tolist()
        return 0

    def _slate(self, request: Request, row: int) -> Slate:
        state = request.state
        if state.plays == 1 and state.probed is None and self._best[row] not in request.excluded:
            return Slate([self._best[row]])
        scores = self._scores[row].copy()
        if state.probed is not None and scores[state.probed] > -math.inf:
            scores[state.probed] = math.copysign(_FAR, request.uniform(_PROBE_STREAM) - 0.5)
        scores[list(request.excluded)] = -math.inf
        best = np.argsort(-scores)[: state.plays].tolist()
        if state.model.slots:
            best = [arm for _, arm in sorted(zip(heaviest_first(state), best, strict=True))]
        return Slate(best)


def _draw(state: BanditState, beliefs: Beliefs, divergences: Floats) -> Floats:
    """Arms that tie, as before any amount is above 0, are ranked by their divergences."""
    return beliefs.bounds(state.model, divergences) + _TIE * beliefs.scale * np.cbrt(divergences)


@lru_cache(maxsize=8)
def _common_numbers(seed: int, arms: int) -> tuple[Floats, Floats]:
    """Signed divergences and uniform numbers, samples by arms."""
    shape = min(max(_MOST_DRAWS // arms, _LEAST_SAMPLES), _MOST_SAMPLES), arms
    generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_SAMPLE_STREAM,)))
    return signed_divergences(generator, shape), generator.random(shape)


def heaviest_first(state: BanditState) -> list[int]:
    """The slots, by their given or learned weights."""
    if state.model.slots is None:
        return list(range(state.plays))
    weights = state.statistic(Refits).current().slot_weights.tolist()
    return sorted(range(state.plays), key=weights.__getitem__, reverse=True)
