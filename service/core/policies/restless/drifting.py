"""Moves each arm's long-run mean towards its recent one, as far as that has proved right.

Real arms often have quick spells on top of a slow drift. A memory catches the spells. The drift is
what still holds when rewards are late, or when an arm has rested.
"""

import numpy as np

from service.core.families.base import Floats
from service.core.policies.restless.fit import reward_scale
from service.core.state import BanditState, Changes
from service.core.statistics.drift import DRIFT_ROUNDS, PRIOR_WEIGHT, Drifts
from service.core.statistics.slumps import Slumps

# Evidence is counted in units of an arm's variance, where a strength's error is 1/√evidence.
_PRIOR_EVIDENCE = 5.0
_ERRORS_TO_DOUBT = 1.5
_MOST_STRENGTH = 1.2


class Drifting:
    """Each arm's strength of drift starts from that of all arms, which is 0 until it is plain."""

    def __init__(self, state: BanditState) -> None:
        self._lowest, self._width = reward_scale(state.model)
        self._bounded = bool(state.model.rewards)
        self._changes = Changes()
        self._drifts, self._slumps = state.statistic(Drifts).arms, state.statistic(Slumps).arms
        self._sums = np.zeros((5, len(state.arms)))
        self._ones = np.ones(len(state.arms))

    def shifted(self, state: BanditState, means: Floats) -> Floats:
        """Rewards that have states are scaled to run from 0 to 1."""
        self._refresh(state)
        as_of, totals, weights, evidence, borne_out = self._sums
        all_evidence, all_borne_out = self._sums[3:].dot(self._ones).tolist()
        plain = all_borne_out - _ERRORS_TO_DOUBT * (all_evidence + 1) ** 0.5
        if plain <= 0:
            return means
        common = min(plain / (all_evidence + _PRIOR_EVIDENCE), _MOST_STRENGTH)
        strengths = (borne_out + _PRIOR_EVIDENCE * common) / (evidence + _PRIOR_EVIDENCE)
        strengths = np.minimum(np.maximum(strengths, 0.0), _MOST_STRENGTH)
        faded = np.exp((as_of - state.round) / DRIFT_ROUNDS)
        shifts = strengths * faded * (totals - means * weights) / (faded * weights + PRIOR_WEIGHT)
        shifted: Floats = means + shifts
        return np.minimum(np.maximum(shifted, 0.0), 1.0) if self._bounded else shifted

    def _refresh(self, state: BanditState) -> None:
        for arm in self._changes.take(state):
            drift, slump = self._drifts[arm], self._slumps[arm]
            precision = slump.count / slump.scatter if slump.scatter > 1e-200 else 0.0
            self._sums[:, arm] = (
                drift.as_of,
                (drift.recent_total - self._lowest * drift.recent_weight) / self._width,
                drift.recent_weight,
                drift.foretold * precision,
                drift.borne_out * precision,
            )
