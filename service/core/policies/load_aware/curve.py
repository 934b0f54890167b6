"""How an arm's cost grows with its load, learned from the plays that did not fail."""

from dataclasses import dataclass
from math import exp, log, sqrt

_USUAL_CAPACITY = 10.0
_SLOPE_VARIANCE = 0.5
_MOST_VARIANCE, _MOST_DRIFT = 100.0, 4.0
_DRIFT_PER_ANSWER = 1.7e-4
_DRIFT_PER_ROUND = 8e-6
_IDLE_ROUNDS_TO_FORGET = 6_000.0
# An arm that is far slower than usual is expected to recover within about this many rounds.
_SLOW_SPELL_ROUNDS, _SLOW_RATIO = 1_000.0, 1.5
_ANSWERS_TO_BE_USUAL, _USUAL_FALL_PER_ANSWER, _USUAL_RISE_ROUNDS = 10, 0.02, 20_000
_SLOPE_DRIFT_PER_ANSWER = 1e-4
# Of plays that are in flight together the cheap ones answer first, which looks like a trend.
# So under load each answer counts for less, and less drift is expected between two of them.
_LOAD_THAT_HALVES_DRIFT = 25.0
_LOAD_THAT_HALVES_TRUST = 12.0
# A slope near 0 could not be learned again, and would let the load pile up meanwhile.
_LEAST_CROWDING, _LEAST_CROWDING_LOAD = 0.2, 20.0
_MOST_SLOPE = 100.0
# The share of the delay to later plays that counts. They are steered away from an arm as it fills.
_KNOCK_ON, _MOST_KNOCK_ON = 0.8, 4.2
_OUTLIER_DEVIATIONS = 4.0
_USUAL_NOISE, _LEAST_NOISE = 0.5, 0.01
_NOISE_PRIOR_ANSWERS, _NOISE_MEMORY_ANSWERS = 10, 200
_LEAST_COST = 1e-30


@dataclass(slots=True)
class Curve:
    """cost = `base` × (1 + `slope` × load), tracked by an extended Kalman filter.

    The filter works on the logarithms of both, so nothing depends on the unit of cost. `noise`
    is the variance of a cost divided by its expectation. `base` is 0 until a cost is above 0.
    """

    base: float = 0.0
    usual_base: float = 0.0  # Follows `base` down quickly, and up slowly.
    slope: float = 1 / _USUAL_CAPACITY
    base_variance: float = 0.0
    covariance: float = 0.0
    slope_variance: float = _SLOPE_VARIANCE
    noise: float = _USUAL_NOISE
    answers: int = 0
    as_of: int = 0

    def cost(self, load: int) -> float:
        return self.base * (1 + self.slope * load)

    def marginal_cost(self, load: int) -> float:
        """What one more play adds to the cost of all.

        It slows the plays that follow it, which then stay longer and slow others in turn. By
        Little's law, all that multiplies its own cost by about (1 + `slope` × load) once more.
        """
        crowding = self.slope * load
        knock_on = 1 + _KNOCK_ON * crowding
        return (
            self.base * (1 + crowding) * (knock_on if knock_on < _MOST_KNOCK_ON else _MOST_KNOCK_ON)
        )

    def variance(self, load: int, round_: int, weight: float) -> float:
        """Of the logarithm of the cost in that round, when what was learned has that `weight`."""
        elasticity = 1 - 1 / (1 + self.slope * load)
        variance = self.base_variance + elasticity * (
            2 * self.covariance + elasticity * self.slope_variance
        )
        variance += self._drift_over(round_ - self.as_of)
        if variance >= _MOST_VARIANCE * weight:
            return _MOST_VARIANCE
        return variance / weight if variance > 0 else 0.0

    def learn(self, cost: float, load_met: int, load_now: int, round_: int, weight: float) -> None:
        if self.base:
            self._drift(load_now, round_, weight)
            self._correct(cost, load_met, load_now)
            if self.answers >= _ANSWERS_TO_BE_USUAL:
                self._follow_usual(round_ - self.as_of)
        elif cost > _LEAST_COST:
            self._start(cost, load_met)
        self.answers += 1
        self.as_of = round_

    def _start(self, cost: float, load: int) -> None:
        """All `answers` so far were 0."""
        crowding = 1 + self.slope * load
        elasticity = 1 - 1 / crowding
        self.base = cost / crowding / (self.answers + 1)
        self.covariance = -elasticity * self.slope_variance
        self.base_variance = self.noise - elasticity * self.covariance
        self.noise += self.answers

    def _drift_over(self, rounds: int) -> float:
        """The variance that those rounds without an answer add to the logarithm of `base`."""
        per_round = _DRIFT_PER_ROUND + rounds / _IDLE_ROUNDS_TO_FORGET**2
        if self.base > _SLOW_RATIO * self.usual_base > 0:
            per_round += log(self.base / (_SLOW_RATIO * self.usual_base)) ** 2 / _SLOW_SPELL_ROUNDS
        return per_round * rounds

    def _follow_usual(self, rounds: int) -> None:
        usual = self.usual_base or self.base
        if self.base < usual:
            share = _USUAL_FALL_PER_ANSWER
        else:
            share = rounds / (rounds + _USUAL_RISE_ROUNDS)
        self.usual_base = usual * (self.base / usual) ** share

    def _drift(self, load: int, round_: int, weight: float) -> None:
        pace = 1 / (1 + load / _LOAD_THAT_HALVES_DRIFT)
        drift = pace * (_DRIFT_PER_ANSWER + self._drift_over(round_ - self.as_of))
        if weight < 1:
            drift += self.variance(load, round_, weight) * (1 - weight)
        self.base_variance += drift if drift < _MOST_DRIFT else _MOST_DRIFT
        room = 1 - self.slope_variance / _SLOPE_VARIANCE
        self.slope_variance += pace * room * _SLOPE_DRIFT_PER_ANSWER

    def _correct(self, cost: float, load_met: int, load_now: int) -> None:
        crowding, noise = 1 + self.slope * load_met, self.noise
        elasticity = 1 - 1 / crowding  # Of the cost with respect to the slope.
        on_base = self.base_variance + elasticity * self.covariance
        on_slope = self.covariance + elasticity * self.slope_variance
        variance = on_base + elasticity * on_slope
        total = variance + noise * (1 + load_now / _LOAD_THAT_HALVES_TRUST)
        surprise = min(
            cost / (self.base * crowding) - 1, _OUTLIER_DEVIATIONS * sqrt(variance + noise)
        )
        # The expected cost itself, not its logarithm, moves by the filter's gain.
        step = log(1 + surprise * variance / total) / variance
        base, slope = self.base * exp(on_base * step), self.slope * exp(on_slope * step)
        least_slope = _LEAST_CROWDING / (load_met + _LEAST_CROWDING_LOAD)
        if not least_slope <= slope <= _MOST_SLOPE:
            base *= 1 + slope * load_met
            slope = least_slope if slope < least_slope else _MOST_SLOPE
            base /= 1 + slope * load_met
        self.base, self.slope = base if base > _LEAST_COST else _LEAST_COST, slope
        self.base_variance -= on_base * on_base / total
        self.covariance -= on_base * on_slope / total
        self.slope_variance -= on_slope * on_slope / total
        memory = min(self.answers + _NOISE_PRIOR_ANSWERS, _NOISE_MEMORY_ANSWERS)
        noise += (surprise * surprise * noise / (variance + noise) - noise) / memory
        self.noise = noise if noise > _LEAST_NOISE else _LEAST_NOISE
