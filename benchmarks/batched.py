"""Plays `thompson` a batch at a time, some thirty times as fast as decision by decision.

Beliefs, fits and the detection of a changed leader are the policy's own. Only the bookkeeping is
replaced: a batch's draws are made at once, and its rewards are added to the statistics as sums.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from service.core.bandit import Bandit
from service.core.decision import NOBODY
from service.core.families.base import Floats
from service.core.model import Model
from service.core.observation import Observation
from service.core.policies.thompson import policy as thompson
from service.core.policies.thompson import posterior
from service.core.policies.thompson.amounts import Sizes
from service.core.statistics.breaks import Breaks
from service.core.statistics.periods import Periods

_PARTS = 4  # Of a batch. Beliefs allow for the plays of the earlier parts as pending.


@dataclass
class World:
    """`means(round)` gives every arm's, and `values(arm, means)` that arm's next rewards.

    Without a `batch`, rewards come after every 6% more rounds, which is much like at once.
    """

    model: Model
    rounds: int
    means: Callable[[int], Floats]
    values: Callable[[int, Floats], Floats]
    batch: int = 0
    slot_weights: tuple[float, ...] = (1.0,)
    first_batch: int = 0
    counted_from: int = 0


def regret(world: World, seed: int, watch: Callable[[Bandit], None] | None = None) -> float:
    generator, weights = np.random.default_rng([seed, 1]), np.array(world.slot_weights)
    policy, plays, arms = thompson.Thompson(seed), len(weights), len(world.means(0))
    bandit, lost = Bandit(world.model, policy, arms, plays), 0.0
    while (first := bandit.round) < world.rounds:
        size = (not first and world.first_batch) or world.batch or max(first // 16, arms)
        size = min(size, world.rounds - first)
        parts, part = [], -(-size // _PARTS) if size > 64 else size
        while left := first + size - bandit.round:
            parts.append(_decide(bandit, min(part, left), generator))
        slates, means = np.concatenate(parts), world.means(first)
        if first >= world.counted_from:
            scores = world.model.sign * means
            best = np.sort(scores)[::-1][:plays] @ np.sort(weights)[::-1]
            lost += float((best - scores[slates] @ weights).sum())
        for arm in np.unique(slates).tolist():
            rows, slots = np.nonzero(slates == arm)
            values = world.model.sign * world.values(arm, means[arm] * weights[slots])
            _learn(bandit, arm, first + 1 + rows, slots, values)
        if watch:
            watch(bandit)
    return lost


def _decide(bandit: Bandit, size: int, generator: np.random.Generator) -> np.ndarray:
    arms, plays = len(bandit.arms), bandit.plays
    for statistic in bandit._hear_played:
        statistic.played(bandit.round, range(arms))
    if bandit.observed_arms < arms:
        slates = (np.arange(size)[:, None] + np.arange(plays)) % arms
    else:
        suspicion = bandit.statistic(Breaks)._suspicion
        if suspicion and bandit.probed is not None:
            size = min(size, int(suspicion.probe_until - bandit.round) + 1)
        divergences = posterior.signed_divergences(generator, (size, arms))
        scores = thompson._draw(bandit, posterior.present_beliefs(bandit), divergences)
        if bandit.probed is not None:
            scores[::2, bandit.probed], scores[1::2, bandit.probed] = np.inf, -np.inf
        slates = np.argsort(-scores, axis=1)[:, :plays]
        slates = slates[:, np.argsort(thompson.heaviest_first(bandit))]
    bandit.round += size
    bandit.turns += size
    for arm, count in enumerate(np.bincount(slates.ravel(), minlength=arms).tolist()):
        bandit.arms[arm].usage.plays += count
        bandit.journal.mark(arm)
    return slates


def _learn(bandit: Bandit, arm: int, rounds: np.ndarray, slots: np.ndarray, values: Floats) -> None:
    model, evidence = bandit.model, bandit.arms[arm].evidence
    tally, latest = evidence.lifetime, evidence.latest
    bandit.observed_arms += not tally.count
    bandit.observations += len(values)
    bandit.journal.mark(arm)
    tally.count += len(values)
    tally.total += float(values.sum())
    tally.mean = tally.total / tally.count
    previous = np.concatenate([[latest.value if latest else values[0]], values[:-1]])
    if model.has_states:
        states, before = (1 * (each != model.rewards[0]) for each in (values, previous))
        np.frombuffer(tally.state_counts)[:] += np.bincount(states, minlength=2)
        np.frombuffer(tally.transitions)[:] += np.bincount(2 * before + states, minlength=4)
    evidence.latest = Observation(int(rounds[-1]), int(tally.count), 0, float(values[-1]))
    if model.amounts:
        sizes = np.abs(values[values != 0])
        bandit.statistic(Sizes)._sums[arm] += [(sizes**power).sum() for power in (0, 0.5, 1, 2)]
    if model.slots:
        breaks = bandit.statistic(Breaks)
        seen = float(np.array(breaks._slot_weights)[slots].sum())
        breaks._exposures[arm] = breaks._exposures.get(arm, 0.0) + seen
    periods, steps, start = bandit.statistic(Periods), (values - previous) ** 2, 0
    while start < len(values):
        round_ = int(rounds[start])
        periods._touch(arm, round_, int(slots[start]) if model.slots else 0, NOBODY)
        end = int(np.searchsorted(rounds, periods._last))
        for slot in np.unique(slots[start:end]).tolist() if model.slots else (0,):
            some = values[start:end][slots[start:end] == slot] if model.slots else values[start:end]
            count, total = len(some), float(some.sum())
            links = (0, 0.0) if model.slots else (count, float(steps[start:end].sum()))
            scatter = max(float(some @ some) - total * total / count, 0.0)
            found = periods._touch(arm, round_, slot, NOBODY)
            assert found is not None
            sums: list[float] = [count, total, scatter, int(np.count_nonzero(some)), *links]
            periods._merge(found[0], found[1], [0.0, 0.0, 0.0, *sums])
        start = end
