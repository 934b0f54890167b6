"""How soon a verdict comes when the arms differ, and what stopping on it loses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import softmax, xlog1py, xlogy

from benchmarks.verdicts.running import POLICIES, choose, issue, learn
from benchmarks.verdicts.traffic import AMOUNTS, CLICKS
from service.core.analysis.stopping import loss_share
from service.core.assessment import Assessment, watch
from service.core.bandit import Bandit
from service.core.families.base import Floats
from service.core.families.iid import Gaussian
from service.core.model import Model
from service.core.statistics.cells import Indices, ratio

ORDER_SIGMA = 1.2  # Of the logarithm of an order, whose mean is 1.
_GROWTH = 0.04  # A batch is this share of the decisions so far, and at least one look long.
_NEAR = 1.1  # Times the allowed loss.


@dataclass(frozen=True)
class Race:
    """Arms that convert at these rates, times `base` at each round. `orders` differ in size."""

    rates: Sequence[float]
    orders: bool = False
    base: Callable[[Indices], Floats] = np.ones_like
    most: int = 3_000_000

    def model(self, policy: str) -> Model:
        if not self.orders:
            return CLICKS
        if policy != "round_robin_klucb":
            return AMOUNTS
        return Model(Gaussian(float(np.mean(self.rates) * np.exp(ORDER_SIGMA**2)) ** 0.5))

    def values(self, random: Generator, first: int, arms: Indices) -> Floats:
        rates = np.take(self.rates, arms) * self.base(first + np.arange(len(arms)))
        values: Floats = 1.0 * (random.random(len(arms)) < rates)
        if self.orders:
            values[values > 0] = random.lognormal(
                -(ORDER_SIGMA**2) / 2, ORDER_SIGMA, int(values.sum())
            )
        return values


@dataclass(frozen=True)
class Finish:
    """`loss` is the share of the best rate that the leader lacks."""

    decisions: float = np.inf
    loss: float = np.nan
    expected_loss: float = np.nan


def run(race: Race, policy: str, seed: int, until: str, every: int = 100) -> Finish:
    """Stops at the first look that says `clear`, or if `until` is "close", either verdict.

    On the way to `close`, a look is skipped only where running sums show that it is far off.
    """
    random = np.random.default_rng([seed, len(race.rates)])
    bandit = watch(Bandit(race.model(policy), POLICIES[policy](), len(race.rates)))
    assessment = Assessment(bandit)
    while (first := bandit.round) < race.most:
        size = every * max(int(first * _GROWTH) // every, 1)
        slates = choose(bandit, size, random)
        values = race.values(random, first, slates[:, 0])
        ends = _near_close(assessment, slates[:, 0], values, every) if until == "close" else []
        for start, end in zip([0, *ends], [*ends, size], strict=True):
            issue(bandit, slates[start:end])
            learn(bandit, slates[start:end], values[start:end, None])
            assessment = Assessment(bandit)
            if assessment.is_clear or (until == "close" and assessment.state == "close"):
                loss = 1 - race.rates[assessment.leaders[0]] / max(race.rates)
                return Finish(bandit.round, loss, _expected_loss(race, assessment))
    return Finish()


def _near_close(before: Assessment, arms: Indices, values: Floats, every: int) -> list[int]:
    """The looks inside a batch at which the last look's leads, moved by plain sums, come near."""
    if len(arms) == every:
        return []
    tallies, leader, count = before.sums.arms, before.leaders[0], len(before.sums.arms.active)
    places, shape = np.arange(len(arms)) // every * count + arms, (len(arms) // every, count)
    added, earned = (
        np.bincount(places, each, shape[0] * count).reshape(shape).cumsum(axis=0)
        for each in (None, values)
    )
    moves = ratio(tallies.totals + earned, tallies.counts + added) - tallies.means
    leads, lost = before.contest.leads(leader), np.zeros(shape[0])
    for rival in before.contenders:
        if rival not in leads:
            return []
        lead, move = leads[rival], moves[:, leader] - moves[:, rival]
        shrunk = np.min(ratio(tallies.counts, tallies.counts + added)[:, [leader, rival]], axis=1)
        share = loss_share(lead.estimate + move, lead.variance * shrunk, before.allowed_loss)
        lost += share * (lead.least + move <= -before.allowed_loss)
    return (every * (1 + np.flatnonzero(lost[:-1] < _NEAR))).tolist()


def _expected_loss(race: Race, assessment: Assessment) -> float:
    """The loss given the data, had the best arm been placed at random among otherwise equal ones.

    Policies treat arms alike, so this has the mean of the loss itself, with far less noise.
    """
    low, high, cells = min(race.rates), max(race.rates), assessment.sums.cells
    plays, wins = (cells.by_arm(each, len(race.rates)) for each in (cells.count, cells.nonzero))
    logs = xlogy(wins, high / low) + xlog1py(plays - wins, (low - high) / (1 - low))
    return float((1 - low / high) * (1 - softmax(logs)[assessment.leaders[0]]))
