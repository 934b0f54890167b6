"""Drives a real bandit through some traffic a batch at a time, and looks at its verdict.

The policies, the statistics and the verdict are the real ones. A batch's decisions are drawn at
once from the policy's weights; those of Algorithm 1 repeat one real turn of its challengers.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Set

import numpy as np
from numpy.random import Generator

from benchmarks import batched
from benchmarks.verdicts.traffic import Traffic
from service.core.assessment import Assessment, watch
from service.core.bandit import Bandit
from service.core.decision import NOBODY
from service.core.families.base import Floats
from service.core.observation import NO_STATE, Observation
from service.core.policies.base import Policy
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.core.policies.top_two import TopTwo
from service.core.policies.weighted import Fixed
from service.core.statistics.breaks import Breaks
from service.core.statistics.cells import Indices
from service.core.statistics.reporting import Reporting

POLICIES: dict[str, Callable[[], Policy]] = {
    "fixed": Fixed,
    "top_two": TopTwo,
    "thompson": Thompson,
    "round_robin_klucb": RoundRobinKLUCB,
}


def looks(
    traffic: Traffic, policy: str, random: Generator, every: int, batch: int
) -> Iterator[Assessment]:
    """Rewards come after each `batch` of decisions, and sooner at the start."""
    arms, plays, rounds = traffic.values.shape
    bandit = watch(Bandit(traffic.model, POLICIES[policy](), arms, plays))
    promised: dict[int, list[int]] = {}
    earlier: dict[int, tuple[int, float]] = {}
    while (first := bandit.round) < rounds:
        size = min(batch, max(first, 32), rounds - first)
        span = slice(first, first + size)
        slates = choose(bandit, size, random)
        if traffic.restricted is not None:
            others = choose(bandit, size, random, traffic.excluded)
            slates = np.where(traffic.restricted[span, None], others, slates)
        if traffic.subjects is not None:
            visits = zip(traffic.subjects[span], slates.tolist(), strict=True)
            slates = np.array([promised.setdefault(subject, slate) for subject, slate in visits])
        numbers = issue(bandit, slates)
        times = numbers - 1 if traffic.rested else first + np.arange(size)[:, None]
        values = traffic.values[slates, np.arange(plays), times]
        if traffic.subjects is None and traffic.restricted is None and traffic.lost is None:
            learn(bandit, slates, values)
        else:
            _learn_each(bandit, traffic, slates[:, 0], numbers[:, 0], values[:, 0], earlier)
        if bandit.round // every > first // every:
            yield Assessment(bandit)


def choose(bandit: Bandit, size: int, random: Generator, excluded: Set[int] = NOBODY) -> Indices:
    """The next decisions' arms, by slot. Nothing is recorded."""
    if not bandit.abilities.local:
        kept = bandit.round, bandit.turns, [arm.usage.plays for arm in bandit.arms]
        turn = [bandit.decide(excluded).arms for _ in range(len(bandit.arms) - len(excluded))]
        bandit.round, bandit.turns, plays = kept
        for arm, count in zip(bandit.arms, plays, strict=True):
            arm.usage.plays = count
        return np.resize(turn, (size, bandit.plays))
    allocation = bandit.weights().allocation(bandit.plays, excluded, bandit.shares)
    if bandit.plays > 1:
        return np.array([allocation.draw(*draws) for draws in random.random((size, 2)).tolist()])
    return random.choice(list(allocation.chances), (size, 1), p=list(allocation.chances.values()))


def issue(bandit: Bandit, slates: Indices) -> Indices:
    """Records those decisions, and returns which of its arm's plays each play is."""
    numbers, reporting = np.zeros_like(slates), bandit.statistic(Reporting).arms
    bandit.statistic(Breaks).played(bandit.round, range(len(bandit.arms)))
    for position, (arm, known) in enumerate(zip(bandit.arms, reporting, strict=True)):
        is_its = slates == position
        issued = arm.usage.plays + int(is_its.sum())
        numbers[is_its] = np.arange(arm.usage.plays, issued) + 1
        arm.usage.plays = known.reports = known.newest_play = issued
        bandit.journal.mark(position)
    bandit.round += len(slates)
    bandit.turns += len(slates)
    return numbers


def learn(bandit: Bandit, slates: Indices, values: Floats) -> None:
    """Adds the rewards of the latest decisions to the statistics, as sums."""
    for arm in np.unique(slates).tolist():
        rows, slots = np.nonzero(slates == arm)
        batched._learn(
            bandit, arm, bandit.round - len(slates) + 1 + rows, slots, values[rows, slots]
        )


def _learn_each(
    bandit: Bandit,
    traffic: Traffic,
    arms: Indices,
    numbers: Indices,
    values: Floats,
    earlier: dict[int, tuple[int, float]],
) -> None:
    plays = zip(arms.tolist(), numbers.tolist(), values.tolist(), strict=True)
    runs: defaultdict[int, list[Observation]] = defaultdict(list)
    for index, (arm, number, value) in enumerate(plays, bandit.round - len(arms)):
        if traffic.lost is not None and traffic.lost[arm, index]:
            bandit.arms[arm].evidence.skipped += 1
            continue
        seen = Observation(
            index + 1, number, int(value) if traffic.model.has_states else NO_STATE, value
        )
        if traffic.restricted is not None and traffic.restricted[index]:
            seen.excluded = traffic.excluded
        if traffic.subjects is not None:
            count, total = seen.earlier = earlier.get(traffic.subjects[index], (0, 0.0))
            earlier[traffic.subjects[index]] = count + 1, total + value
        runs[arm].append(seen)
    for arm, run in runs.items():
        bandit.observe_run(arm, run, (bandit.arms[arm].evidence.latest, None))
