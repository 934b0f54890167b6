"""Each arm's expected reward some rounds after it was last seen.

A forecast has three parts: the long-run mean, moved by any slow drift; the latest rewards' lead
over it, faded by the arm's memory; and, with three states or more, a correction from powers of the
transition matrix, where states come in a cycle or a middling one leads to the best.
"""

import math
from array import array

import numpy as np

from service.core.arm import Evidence
from service.core.families.base import Floats
from service.core.policies.restless.memory import (
    MEMORIES,
    Memories,
    MemoryFits,
    MomentFitter,
    TwoStateFitter,
    reward_scale,
)
from service.core.state import BanditState, Changes
from service.core.statistics.drift import DRIFT_ROUNDS, PRIOR_WEIGHT, Drifts
from service.core.statistics.recency import (
    MOST_TRACED_STATES,
    Recency,
    pair_sums,
    recent_observations,
)
from service.core.statistics.slumps import Slumps

# A level is taken to swing between two values, this many standard deviations either side.
_SWING = 1.7
_LEAST_SWING = 1e-30
# Whittle's index assumes that a promising arm can always be played, and so overvalues a look.
_WORTH_OF_NEWS = 0.5
_LONG_AGO = -(10**6)
_HORIZON = 32  # A chain's forecasts reach this many rounds ahead. It must be a power of two.
_AGES = np.arange(1, _HORIZON + 1)


class Forecasts:
    """Arrays by arm position. Rewards that have states are scaled to run from 0 to 1.

    If an arm's stationary mean is μ, its expected reward `age` rounds after `seen_in` is
    μ + `persistence`^age·(`reading` − `confidence`·μ), plus `corrections` at that age if any.
    """

    def __init__(self, state: BanditState) -> None:
        model, arms = state.model, len(state.arms)
        rewards = model.rewards
        self._fitter = TwoStateFitter(rewards) if len(rewards) == 2 else MomentFitter(model)
        self._lowest, self._width = reward_scale(model)
        self._rewards = (np.array(rewards) - self._lowest) / self._width
        self._memories = Memories(arms)
        self._changes = Changes()
        self._recency = state.statistic(Recency).arms
        self._slumps = state.statistic(Slumps).arms
        self.spreads = np.zeros(arms)  # The variance of each arm's rewards, unscaled.
        self.drifting = Drifting(state)
        self._fits: dict[int, MemoryFits] = {}
        self._fitted_counts = [0.0] * arms
        self._beliefs = np.zeros((10, arms))
        (
            self.means,
            self.observations,  # How many independent ones the mean is worth.
            self.dispersion,  # The variance as a share of the most that the mean allows.
            self.seen_in,
            self.persistence,
            self.mixing,  # 1 − persistence.
            self.reading,
            self.confidence,
            self.swing,  # The distance between the level's two values.
            self.stakes,  # How much of the swing one reward predicts of later ones.
        ) = self._beliefs
        self.means[:] = self.observations[:] = self.dispersion[:] = 1.0
        self.mixing[:] = self.swing[:] = 1.0
        self._no_mean = 0.0 if rewards else -math.inf
        self._plain_means = np.full(arms, self._no_mean)
        self.curiosity = np.zeros(arms)  # Falls with each play whose reward is still to come.
        self.newest_round = 0
        traced = 2 < len(rewards) <= MOST_TRACED_STATES
        self.corrections = np.zeros((arms, _HORIZON + 2)) if traced else None

    def refresh(self, state: BanditState) -> None:
        weighed = []
        for position in self._changes.take(state):
            arm = state.arms[position]
            evidence = arm.evidence
            count, latest = evidence.lifetime.count, evidence.latest
            if not count:
                continue
            self._plain_means[position] = (
                self._plain_mean(evidence) if arm.usage.active else self._no_mean
            )
            unanswered = arm.usage.plays - (latest.play if latest else count)
            self.curiosity[position] = _WORTH_OF_NEWS / (1 + unanswered if unanswered > 0 else 1)
            if latest is not None and latest.round > self.newest_round:
                self.newest_round = latest.round
            if count != self._fitted_counts[position]:
                self._fitted_counts[position] = count
                slump = self._slumps[position]
                self.spreads[position] = spread = abs(slump.scatter) / (slump.count or 1)
                self._fits[position] = fit = self._fitter(
                    evidence, self._recency[position], state.half_life, spread
                )
                self._memories.weigh(position, fit.log_likelihoods)
                weighed.append(position)
        for position in self._memories.pick(weighed):
            if position in self._fits:
                self._describe(position, state.arms[position].evidence, state.half_life)

    def hope(self, active_arms: int) -> float:
        """A mean to expect of an unknown arm: near the best, so that a bad start is forgiven."""
        best = float(self._plain_means.max())
        if not len(self._rewards):
            return best  # One arm could drag an average of unbounded rewards anywhere.
        return (best + float(self._plain_means.sum()) / active_arms) / 2

    def corrections_at(self, ages: Floats) -> Floats | float:
        if self.corrections is None:
            return 0.0
        columns = np.minimum(ages, _HORIZON + 1).astype(np.intp)
        return self.corrections[np.arange(len(ages)), columns]

    def unscaled(self, state: BanditState, means: Floats) -> list[float | None]:
        """As scores that the model allows, and None for an arm with no observation."""
        lowest, highest = state.model.score_range
        scores = np.clip(self._lowest + self._width * means, lowest, highest).tolist()
        pairs = zip(scores, state.arms, strict=True)
        return [score if arm.evidence.lifetime.count else None for score, arm in pairs]

    def _plain_mean(self, evidence: Evidence) -> float:
        tally = evidence.weighted
        if not len(self._rewards):
            return tally.mean
        return ((tally.mean - self._lowest) / self._width * tally.count + 0.5) / (tally.count + 1)

    def _describe(self, position: int, evidence: Evidence, half_life: float | None) -> None:
        fit, memory, latest = self._fits[position], self._memories.picked[position], evidence.latest
        clarity, persistence = MEMORIES[memory]
        mean = fit.totals.item(memory) / fit.weights.item(memory)
        observations = fit.observations.item(memory)
        variance = math.inf if fit.variances is None else fit.variances.item(memory)
        if len(self._rewards):
            mean = 0.0 if mean < 0.0 else 1.0 if mean > 1.0 else mean
            steadied = (mean * observations + 0.5) / (observations + 1)
            dispersion = min(1.0, variance / (steadied * (1 - steadied)))
            swing = min(1.0, _SWING * math.sqrt(clarity * dispersion))
        else:
            dispersion, swing = 1.0, 2 * _SWING * math.sqrt(clarity * variance)
        if latest is None:
            reading = confidence = 0.0
        elif clarity == 1:
            reading, confidence = latest.value, 1.0
        else:
            reading, confidence = _filtered(self._recency[position], clarity, persistence)
        reading = (reading - confidence * self._lowest) / self._width
        self._beliefs[:, position] = (
            mean,
            observations,
            dispersion,
            latest.round if latest else _LONG_AGO,
            persistence,
            1 - persistence,
            reading,
            confidence,
            swing + _LEAST_SWING,
            swing * clarity**1.5 if persistence > 0 else 0.0,
        )
        if self.corrections is not None and latest is not None:
            steps = _single_steps(evidence, self._recency[position], half_life)
            chain = _chain_forecast(
                steps, self._rewards, latest.state, mean, variance, clarity * persistence
            )
            self.corrections[position] = 0.0
            if chain is not None:
                trust, forecasts = chain
                forecasts[:-1] -= persistence**_AGES * (reading - confidence * mean)
                self.corrections[position, 1:] = trust * (forecasts - mean)


def _filtered(recency: "array[float]", clarity: float, persistence: float) -> tuple[float, float]:
    """A Kalman filter over the recent rewards: their weighted sum, and the sum of the weights."""
    reading = confidence = previous = 0.0
    doubt, noise = clarity, 1.0 - clarity
    for round_, value in recent_observations(recency):
        kept = persistence ** (round_ - previous)
        doubt = clarity + kept * kept * (doubt - clarity)
        gain = doubt / (doubt + noise)
        kept *= 1.0 - gain
        reading = kept * reading + gain * value
        confidence = kept * confidence + gain
        doubt = gain * noise
        previous = round_
    return reading, confidence


# Evidence is counted in units of an arm's variance, where a strength's error is 1/√evidence.
_PRIOR_EVIDENCE = 5.0
_ERRORS_TO_DOUBT = 1.5
_MOST_STRENGTH = 1.2


class Drifting:
    """Moves each arm's long-run mean towards its recent one, as far as that has predicted well.

    Each arm's regression coefficient is shrunk to that of all arms, which is 0 until significant.
    """

    def __init__(self, state: BanditState) -> None:
        self._lowest, self._width = reward_scale(state.model)
        self._bounded = bool(state.model.rewards)
        self._changes = Changes()
        self._drifts, self._slumps = state.statistic(Drifts).arms, state.statistic(Slumps).arms
        self._sums = np.zeros((5, len(state.arms)))

    def shifted(self, state: BanditState, means: Floats) -> Floats:
        """Rewards that have states are scaled to run from 0 to 1."""
        self._refresh(state)
        as_of, totals, weights, evidence, products = self._sums
        all_evidence, all_products = self._sums[3:].sum(axis=1).tolist()
        significant = all_products - _ERRORS_TO_DOUBT * (all_evidence + 1) ** 0.5
        if significant <= 0:
            return means
        common = min(significant / (all_evidence + _PRIOR_EVIDENCE), _MOST_STRENGTH)
        strengths = (products + _PRIOR_EVIDENCE * common) / (evidence + _PRIOR_EVIDENCE)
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
                drift.squares * precision,
                drift.products * precision,
            )


_PRIOR_STEPS = 4.0
_SIGNIFICANCE = 4.0
# Real arms seldom are first-order chains, so small departures do not justify powers of a matrix.
_TELLING_SHARE_OF_VARIANCE = 0.03
_LEAST_ODDS = 0.5


def _single_steps(evidence: Evidence, recency: "array[float]", half_life: float | None) -> Floats:
    """The counts of an arm's transitions from one round to the next."""
    tally = evidence.weighted
    longer = pair_sums(recency, tally.as_of, half_life)[-len(tally.transitions) :]
    steps: Floats = np.maximum(np.subtract(tally.transitions, longer), 0.0)
    return steps.reshape(len(tally.state_counts), -1)


def _chain_forecast(
    steps: Floats, rewards: Floats, state: int, mean: float, variance: float, correlation: float
) -> tuple[float, Floats] | None:
    """How far to trust the chain, from 0 to 1, and its expected rewards after seeing `state`.

    These are for 1 to `_HORIZON` rounds later, and then for any time after. None unless the
    transition counts in `steps` clearly depart from what the correlation of one step predicts.
    """
    departures = steps.sum(axis=1)
    expected = mean + correlation * (rewards - mean)
    misses = (steps.dot(rewards) - departures * expected) / (departures + _PRIOR_STEPS)
    staying = max(correlation, 0.0)
    noise = len(rewards) * variance * (1 - staying**2)
    excess = departures.dot(misses * misses) - _SIGNIFICANCE * noise
    total = departures.sum()
    telling = _TELLING_SHARE_OF_VARIANCE * variance * total
    if excess <= _LEAST_ODDS * telling:
        return None
    prior = staying * np.eye(len(rewards)) + (1 - staying) / total * steps.sum(axis=0)
    power = (steps + _PRIOR_STEPS * prior) / (departures + _PRIOR_STEPS)[:, None]
    forecasts = power.dot(rewards)[:, None]
    while forecasts.shape[1] < _HORIZON:
        forecasts = np.concatenate((forecasts, power.dot(forecasts)), axis=1)
        power = power.dot(power)
    found = forecasts[state]
    return float(excess / (excess + telling)), np.append(found, found[_HORIZON // 2 :].mean())
