"""What the restless policy believes about each arm, kept up to date as arms change."""

import math
from array import array

import numpy as np

from service.core.arm import Evidence
from service.core.families.base import Floats
from service.core.families.markov import MarkovFamily
from service.core.policies.restless.chain import HORIZON, GivenChains, chain_forecast, single_steps
from service.core.policies.restless.drifting import Drifting
from service.core.policies.restless.fit import Fit, MomentFitter, TwoStateFitter, reward_scale
from service.core.policies.restless.memory import MEMORIES, Memories
from service.core.state import BanditState, Changes
from service.core.statistics.recency import MOST_TRACED_STATES, Recency, recent_observations
from service.core.statistics.slumps import Slumps, score_range

# A level is taken to swing between two values, this many standard deviations either side.
_SWING = 1.7
_LEAST_SWING = 1e-30
# Whittle's index assumes that a promising arm can always be played, and so overrates news.
_WORTH_OF_NEWS = 0.5
_LONG_AGO = -(10**6)
_AGES = np.arange(1, HORIZON + 1)


class Outlook:
    """Arrays by arm position. Rewards that have states are scaled to run from 0 to 1.

    If an arm's stationary mean is μ, its expected reward `age` rounds after `seen_in` is
    μ + `persistence`^age·(`reading` − `confidence`·μ), plus `corrections` at that age if any.
    """

    def __init__(self, state: BanditState) -> None:
        model, arms = state.model, len(state.arms)
        rewards, family = model.rewards, model.family
        self._fitter = TwoStateFitter(rewards) if len(rewards) == 2 else MomentFitter(model)
        self._given = GivenChains(family) if isinstance(family, MarkovFamily) else None
        self._lowest, self._width = reward_scale(model)
        self._rewards = (np.array(rewards) - self._lowest) / self._width
        self._memories = Memories(arms)
        self._changes = Changes()
        self._recency = state.statistic(Recency).arms
        self._slumps = state.statistic(Slumps).arms
        self.spreads = np.zeros(arms)  # The variance of each arm's rewards, unscaled.
        self.drifting = Drifting(state)
        self._fits: dict[int, Fit] = {}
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
            self.stakes,  # How much of the swing a reward reveals for later rounds.
        ) = self._beliefs
        self.means[:] = self.observations[:] = self.dispersion[:] = 1.0
        self.mixing[:] = self.swing[:] = 1.0
        self._no_yield = 0.0 if rewards else -math.inf
        self._yields = np.full(arms, self._no_yield)
        self._ones = np.ones(arms)  # A product with these is quicker than `sum`.
        self.curiosity = np.zeros(arms)  # Falls with each play whose reward is still to come.
        self.newest_round = 0
        traced = 2 < len(rewards) <= MOST_TRACED_STATES
        self.corrections = np.zeros((arms, HORIZON + 2)) if traced else None

    def refresh(self, state: BanditState) -> None:
        weighed = []
        for position in self._changes.take(state):
            arm = state.arms[position]
            evidence = arm.evidence
            count, latest = evidence.lifetime.count, evidence.latest
            if not count:
                continue
            self._yields[position] = self._yield(evidence) if arm.usage.active else self._no_yield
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
                given = self._given.belief(evidence.weighted.mean) if self._given else None
                self._memories.weigh(position, fit.log_likelihoods, given)
                weighed.append(position)
        for position in self._memories.pick(weighed):
            if position in self._fits:
                self._describe(position, state.arms[position].evidence, state.half_life)

    def hope(self, active_arms: int) -> float:
        """A mean to expect of an unknown arm: near the best, so that a bad start is forgiven."""
        best: float = self._yields.item(self._yields.argmax())
        if not len(self._rewards):
            return best  # One arm could drag an average of unbounded rewards anywhere.
        return (best + float(self._yields.dot(self._ones)) / active_arms) / 2

    def corrections_at(self, ages: Floats) -> Floats:
        assert self.corrections is not None
        columns = np.minimum(ages, HORIZON + 1).astype(np.intp)
        return self.corrections[np.arange(len(ages)), columns]

    def unscaled(self, state: BanditState, means: Floats) -> list[float | None]:
        """As scores that the model allows, and None for an arm with no observation."""
        lowest, highest = score_range(state.model)
        scores = np.clip(self._lowest + self._width * means, lowest, highest).tolist()
        pairs = zip(scores, state.arms, strict=True)
        return [score if arm.evidence.lifetime.count else None for score, arm in pairs]

    def _yield(self, evidence: Evidence) -> float:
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
            steps = single_steps(evidence, self._recency[position], half_life)
            if self._given:
                steps += self._given.steps(evidence.weighted.mean)
            chain = chain_forecast(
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
