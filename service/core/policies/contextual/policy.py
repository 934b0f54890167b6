"""The `contextual` policy: chooses by context, from the newest published model."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from service.core.allocation import Allocation
from service.core.policies.base import Abilities, Policy, Request, Slate
from service.core.policies.budget import Prospects
from service.core.policies.contextual.encoding import arm_traits, resemblance
from service.core.policies.contextual.models import Models
from service.core.policies.contextual.sample import Features, Floats
from service.core.state import BanditState, Changes

_PRIOR_ROWS = 4.0  # What a guess at an arm is worth, with nothing to go by.
_LEAST_ODDS = 1e-12 * 0.01 ** np.arange(100)
_EARLY_EXPLORATION, _LEAST_EXPLORATION = 0.15, 0.002
_IMAGINED_DRAWS = 1024


class Contextual(Policy):
    """Learns which arm suits which context, and draws with exactly known propensities.

    It only reads models. A server trains them in the background; in process, a `Trainer` does.
    """

    abilities = Abilities(
        families=("bernoulli", "amount", "gaussian"),
        propensities=True,
        reads_context=True,
        takes_price=True,
        comparable_means=False,
        protects_control=True,
    )
    statistics = (Models,)
    needs_warm_up = False
    keeps_shares = True

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self._expectations: _Expectations | None = None

    def attach(self, state: BanditState) -> None:
        super().attach(state)
        self._expectations = None

    def select(self, request: Request) -> Slate:
        allocation = self._allocation(request)
        stream = self.seed % 2**62 * 2 + 2**63
        rotation = request.uniform(stream + 1) if request.plays > 1 else 1.0
        arms = allocation.draw(request.uniform(stream), rotation)
        version = request.state.statistic(Models).schedule.version
        return Slate(arms, propensities=allocation.propensities(arms), version=version)

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float]:
        return self._allocation(request).propensities(arms)

    def standing(self, state: BanditState, now: int) -> list[float | None] | None:
        """Each arm's mean had it been served to every recent context."""
        summary = state.statistic(Models).summary
        if not summary or not summary["varies"]:
            return None
        means = dict(summary["arm_means"])
        return [means.get(arm) for arm in range(len(state.arms))]

    def prospects(self, state: BanditState) -> Prospects:
        """Draws that rank the arms as `select` does, in a sample of recent contexts."""
        expected = self._current(state)
        means, variances, relative_costs = expected.in_recent_contexts()
        rows = np.arange(max(len(means), min(_IMAGINED_DRAWS, 2**16 // len(state.arms))))
        rows %= len(means)
        noise = np.random.default_rng(0).standard_normal((len(rows), len(state.arms)))
        draws = means[rows] + np.sqrt(variances[rows]) * (
            expected.optimism + expected.softness * noise
        )
        centre, scale = expected.centre, expected.scale
        return Prospects(centre + scale * draws, centre + scale * means[rows], relative_costs[rows])

    def _allocation(self, request: Request) -> Allocation:
        state, plays, context = request.state, request.plays, request.context or {}
        expected = self._current(state)
        means, variances = expected.at(context)
        count = state.active_arms - len(request.excluded)
        even = _EARLY_EXPLORATION / math.sqrt(state.decay.total(state.round) + 1)
        even = max(even, _LEAST_EXPLORATION)
        floor = even * plays / count
        if quote := state.quote:
            means = means - quote.penalties * expected.relative_costs(context) / expected.scale
        if count < len(means):
            available = expected.active.copy()
            available[list(request.excluded)] = False
            means = np.where(available, means, -np.inf)
        errors = np.sqrt(variances)
        weights = _odds(means + expected.optimism * errors, expected.softness * errors, plays)
        # Odds can round to 0, and the next best must still be known when a share caps the best.
        order = np.argsort(-means, kind="stable")[:count]
        best = order[: len(_LEAST_ODDS)]
        weights[best] = np.maximum(weights[best], _LEAST_ODDS[:count])
        return Allocation(
            weights.tolist(),
            plays,
            shares=state.shares,
            floor=(floor * quote.floors).tolist() if quote else floor,
            order=order.tolist(),
            mixing=even,
        )

    def _current(self, state: BanditState) -> "_Expectations":
        models, expected = state.statistic(Models), self._expectations
        if (
            expected is None
            or expected.trained is not models.trained
            or expected.is_priced != (state.quote is not None)
            or len(expected.active) != len(state.arms)
        ):
            expected = self._expectations = _Expectations(state, models)
        expected.catch_up()
        return expected


def _odds(hopes: Floats, spreads: Floats, plays: int) -> Floats:
    """Each arm's odds of beating the last arm that would make the slate, if all are normal."""
    last = hopes.argmax() if plays == 1 else np.argpartition(hopes, -plays)[-plays]
    chances = ndtr((hopes - hopes[last]) / np.hypot(spreads, spreads[last] + 1e-12))
    return np.asarray(chances / (1 + 1e-9 - chances))


class _Expectations:
    """Every arm's mean in a context, and its variance, for one model and one set of arms.

    Both are in units of `scale` from `centre`. Where the model does not know an arm, or there is
    no model, plain means stand in. An arm is drawn as its mean plus `optimism` standard errors,
    give or take `softness` of them.
    """

    def __init__(self, state: BanditState, models: Models) -> None:
        self.trained, self._state = models.trained, state
        self._predictor = predictor = models.predictor()
        self._costs = models.cost_model()
        self.centre, self.scale = (predictor.centre, predictor.scale) if predictor else (0.0, 1.0)
        arms = len(state.arms)
        self.active, self.optimism = np.ones(arms, bool), np.ones(arms)
        self._counts, self._means = np.zeros(arms), np.zeros(arms)
        self._changes = Changes()
        self._new = np.setdiff1d(np.arange(arms), predictor.arms if predictor else [])
        # Where the context explains most of the scores, its variety does the exploring.
        self.softness = np.full(arms, 0.1 + 0.3 * min(predictor.noise if predictor else 1, 1) ** 2)
        self.is_priced = state.quote is not None
        if self.is_priced:  # The price moves with the account, which already varies the choices.
            self.softness /= 4
        if predictor and len(self._new):
            self.softness[self._new] = 1.0
            traits = arm_traits(state.arm_features, arms)
            self._traits, self._trait_effects = resemblance(traits, predictor.arms)

    def catch_up(self) -> None:
        state, trained = self._state, self.trained
        for position in self._changes.take(state):
            arm = state.arms[position]
            self.active[position] = arm.usage.active
            self._counts[position] = state.effective_observations(arm)
            self._means[position] = arm.evidence.weighted.mean
            seen, unseen = 0.0, arm.usage.plays
            if trained and position < len(trained.plays):
                seen, unseen = trained.counts[position], unseen - trained.plays[position]
            # Without this fading, an uncertain arm would get every play until the next model.
            self.optimism[position] = math.sqrt((seen + 1) / (seen + 1 + max(unseen, 0)))

    def at(self, context: Features) -> tuple[Floats, Floats]:
        if self._predictor is None:
            return self._plain_means()
        return self._with_new_arms(*self._predictor.one(context, self._state.secret))

    def relative_costs(self, context: Features) -> Floats | float:
        """What each arm costs in that context, over its mean cost."""
        if self._costs is None:
            return 1.0
        return self._costs.relative(context, self._state.secret, len(self.active))

    def in_recent_contexts(self) -> tuple[Floats, Floats, Floats]:
        """Means, variances and relative costs, a row for each context that the model has kept."""
        if (costs := self._costs) is None:
            means, variances = self.at({})
            return means[None], variances[None], np.ones((1, len(means)))
        relative = np.ones((len(costs.scores), len(self.active)))
        relative[:, costs.predictor.arms] = costs.relative_costs
        known = costs.scores.astype(float), np.square(costs.errors.astype(float))
        return *self._with_new_arms(*known), relative

    def _with_new_arms(self, known: Floats, known_variances: Floats) -> tuple[Floats, Floats]:
        """Guesses a new arm from those with like traits, and updates that by its plain mean."""
        predictor, new = self._predictor, self._new
        if not predictor or not len(new):
            return known, known_variances
        means, variances = np.empty((2, *known.shape[:-1], len(self.active)))
        means[..., predictor.arms], variances[..., predictor.arms] = known, known_variances
        leads = known - (usual := known.mean(axis=-1, keepdims=True))
        by_traits = leads @ self._trait_effects.T @ self._traits.T
        # A guess is worth more rows when the traits explain the known arms, and those are many.
        noise = predictor.noise + leads.var(axis=-1, keepdims=True)
        doubt = (leads - by_traits[..., predictor.arms]).var(axis=-1, keepdims=True) / 2
        doubt += known_variances.max(axis=-1, keepdims=True)
        doubt += noise / (_PRIOR_ROWS + len(predictor.arms) / 3)
        worth, counts = np.maximum(noise / doubt, 2.0), self._counts[new]
        seen = (self._means[new] - self.centre) / self.scale
        means[..., new] = (worth * (usual + by_traits[..., new]) + counts * seen) / (worth + counts)
        variances[..., new] = noise / (worth + counts)
        return means, variances

    def _plain_means(self) -> tuple[Floats, Floats]:
        counts, rows = self._counts, self._counts + _PRIOR_ROWS
        self.centre = usual = float(counts @ self._means / (counts.sum() or 1))
        leads = self._means - usual
        if self._state.model.rewards:
            noise = abs(usual) * (1 - abs(usual))
        else:  # How far the arms' means lie apart overstates the noise, so this is cautious.
            noise = float(counts @ np.square(leads)) / max(int(np.count_nonzero(counts)) - 1, 1)
        self.scale = math.sqrt(max(noise, 0)) or 1.0
        return counts * leads / rows / self.scale, 1 / rows
