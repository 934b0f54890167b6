"""What is expected of every arm in a context: by the model, or by plain means where it has none."""

import math

import numpy as np

from service.core.policies.contextual.arrays import Floats
from service.core.policies.contextual.columns import Features
from service.core.policies.contextual.models import Models
from service.core.policies.contextual.odds import softness
from service.core.policies.contextual.traits import arm_traits, resemblance
from service.core.state import BanditState, Changes

_PRIOR_ROWS = 4.0  # What a guess at an arm is worth, with nothing to go by.


class Outlook:
    """Good for one model and one set of arms. Scores are in the model's units."""

    def __init__(self, state: BanditState, models: Models) -> None:
        self.trained, self._state = models.trained, state
        self._predictor = predictor = models.predictor()
        arms = len(state.arms)
        self.active = np.ones(arms, bool)
        self.optimism = np.ones(arms)
        """Fades as an arm gets plays that the model has not seen, or it would get them all."""
        self._counts, self._means = np.zeros(arms), np.zeros(arms)
        self._changes = Changes()
        self._new = np.setdiff1d(np.arange(arms), predictor.arms if predictor else [])
        self.softness = np.full(arms, softness(predictor.noise if predictor else 1.0))
        if predictor and len(self._new):
            self.softness[self._new] = 1.0
            traits = arm_traits(state.arm_features, arms)
            self._traits, self._trait_effects = resemblance(traits, predictor.arms)

    def at(self, context: Features) -> tuple[Floats, Floats]:
        """Each arm's mean, and the variance of that."""
        self._catch_up()
        predictor = self._predictor
        if predictor is None:
            return self._plain_means()
        known_means, known_variances = predictor.one(context)
        if not len(self._new):
            return known_means, known_variances
        means, variances = np.empty(len(self.active)), np.empty(len(self.active))
        means[predictor.arms], variances[predictor.arms] = known_means, known_variances
        leads = known_means - (usual := known_means.mean())
        by_traits = self._traits @ (self._trait_effects @ leads)
        guesses = usual + by_traits[self._new]
        # A guess is worth more rows when the traits explain the known arms, and those are many.
        unexplained = (leads - by_traits[predictor.arms]).var() / 2
        noise = predictor.noise + leads.var()
        doubt = unexplained + known_variances.max() + noise / (_PRIOR_ROWS + len(leads) / 3)
        worth, counts = max(noise / doubt, 2.0), self._counts[self._new]
        seen = (self._means[self._new] - predictor.centre) / predictor.scale
        means[self._new] = (worth * guesses + counts * seen) / (worth + counts)
        variances[self._new] = noise / (worth + counts)
        return means, variances

    def _catch_up(self) -> None:
        state, trained = self._state, self.trained
        for position in self._changes.take(state):
            arm = state.arms[position]
            self.active[position] = arm.usage.active
            self._counts[position] = state.effective_observations(arm)
            self._means[position] = arm.evidence.weighted.mean
            if trained and position < len(trained.plays):
                seen, unseen = trained.counts[position], arm.usage.plays - trained.plays[position]
            else:
                seen, unseen = 0.0, arm.usage.plays
            self.optimism[position] = math.sqrt((seen + 1) / (seen + 1 + max(unseen, 0)))

    def _plain_means(self) -> tuple[Floats, Floats]:
        counts, rows = self._counts, self._counts + _PRIOR_ROWS
        usual = counts @ self._means / (counts.sum() or 1)
        leads = self._means - usual
        if self._state.model.rewards:
            noise = abs(usual) * (1 - abs(usual))
        else:  # How far the arms' means lie apart overstates the noise, so this is cautious.
            noise = counts @ np.square(leads) / max(int(np.count_nonzero(counts)) - 1, 1)
        return counts * leads / rows / (math.sqrt(max(noise, 0)) or 1), 1 / rows
