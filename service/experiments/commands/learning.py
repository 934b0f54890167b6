"""Learning from one play: the single path for rewards, closing windows and replays of the log."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from service.core.analysis.lift import Group
from service.core.observation import Arrival, Observation, ObservationOrder
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import DROPPED
from service.experiments.records import (
    Answered,
    DecisionRecord,
    Earnings,
    RewardRecord,
    unpack_arms,
)
from service.experiments.schemas.metrics import REWARD
from service.experiments.window_statistics import OpenRewards, WindowNeighbours


def arrive(
    experiment: Experiment,
    plays: Iterable[Answered],
    kind: Literal["reported", "defaulted", "late"],
    now: int,
) -> None:
    """Tells the statistics that plays were answered, whether or not they are learned yet."""
    by_arm: defaultdict[int, list[Arrival]] = defaultdict(list)
    score_of = experiment.outcomes.score
    unvalued: Literal["skipped", "defaulted", "late"] = "skipped" if kind == "reported" else kind
    for decision, slot, (state, value) in plays:
        its_kind, score = (unvalued, None) if value is None else (kind, score_of(state, value))
        play = decision.play_numbers[slot]
        arrival = Arrival(decision.round, play, its_kind, decision.created_at, now, score)
        by_arm[decision.arms[slot]].append(arrival)
    for arm, arrivals in by_arm.items():
        experiment.bandit.arrived(arm, *arrivals)


def revise_reward(
    experiment: Experiment,
    decision: DecisionRecord,
    slot: int,
    before: RewardRecord | None,
    after: RewardRecord,
) -> None:
    """Tells what counts a reward on arrival that a play has got one, or that events changed it."""
    if not experiment.definition.learns_early:
        revise_open_reward(experiment, before, after)
    if experiment.measures is not None:
        experiment.measures.change(decision, slot, REWARD, before and before.values, after.values)


def revise_open_reward(
    experiment: Experiment, before: RewardRecord | None, after: RewardRecord | None
) -> None:
    """Keeps the sum of rewards that wait for their windows. `after` is None once one closes."""
    record, score = before or after, experiment.outcomes.score
    assert record is not None
    old = None if before is None or before.value is None else score(before.state, before.value)
    new = None if after is None or after.value is None else score(after.state, after.value)
    experiment.bandit.statistic(OpenRewards).change(record.arm, old, new)


def want_to_learn(
    experiment: Experiment, unit: UnitOfWork, plays: Iterable[tuple[DecisionRecord, int]]
) -> None:
    """Takes decisions and arms. Most are their arm's newest, with no subject, and need no row."""
    arms, learns_early = experiment.bandit.arms, experiment.definition.learns_early
    for decision, arm in plays:
        if decision.subject is not None and decision.subject not in unit.subjects:
            unit.subjects.wanted.add(decision.subject)
        latest = arms[arm].evidence.latest
        if learns_early and latest is not None and decision.round < latest.round:
            unit.wanted_neighbours.add((arm, decision.round))


def learn(experiment: Experiment, unit: UnitOfWork, plays: Iterable[Answered]) -> None:
    """Closes plays. Call it before their own rewards are put in `unit.rewards`."""
    by_arm: defaultdict[int, list[Observation]] = defaultdict(list)
    score_of, measures = experiment.outcomes.score, experiment.measures
    has_holdout = experiment.definition.holdout is not None
    for decision, slot, (state, value) in plays:
        score, arm = 0.0 if value is None else score_of(state, value), decision.arms[slot]
        if has_holdout and (state, value) != DROPPED:
            _credit(experiment, unit, decision, experiment.bandit.model.sign * score)
        if value is None:
            continue
        seen = Observation(decision.round, decision.play_numbers[slot], state, score, slot)
        if decision.excluded is not None:
            seen.excluded = unpack_arms(decision.excluded)
        if decision.subject is not None:
            earlier = unit.subject_to_change(decision.subject).by_arm.setdefault(arm, Earnings())
            seen.earlier = earlier.plays, earlier.score
            earlier.plays += 1
            earlier.score += score
        if measures is not None:
            measures.learn(decision, slot, score)
        by_arm[arm].append(seen)
    for arm, observations in by_arm.items():
        for run, neighbours in _order(experiment, unit, arm).insert_runs(observations):
            experiment.bandit.observe_run(arm, run, neighbours)


def _order(experiment: Experiment, unit: UnitOfWork, arm: int) -> ObservationOrder:
    """The arm's learned observations that this unit knows of."""
    if arm not in unit.orders:
        bandit, score = experiment.bandit, experiment.outcomes.score
        known = [
            Observation(near.round, near.play, near.state, score(near.state, near.value or 0.0))
            for near in unit.neighbours.get(arm, ())
        ]
        if experiment.window is not None:
            known += bandit.statistic(WindowNeighbours).arms.get(arm, ())
        known += filter(None, [bandit.arms[arm].evidence.latest])
        by_round = {each.round: each for each in known}
        unit.orders[arm] = ObservationOrder([by_round[round_] for round_ in sorted(by_round)])
    return unit.orders[arm]


def holdout_groups(experiment: Experiment) -> list[tuple[Group, Group]]:
    """The policy's and the holdout's sums, for each share that the holdout has had."""
    progress = experiment.progress
    while len(progress.later_groups) < len(experiment.settings.holdout_rounds):
        progress.later_groups.append((Group(), Group()))
    return [progress.groups, *progress.later_groups]


def _credit(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord, reward: float
) -> None:
    """Counts a play for the policy or the holdout, in its unit: its subject, or its decision."""
    subject = unit.subject_to_change(decision.subject) if decision.subject else None
    era = bisect_left(experiment.settings.holdout_rounds, decision.round)
    if subject is not None and subject.era < era:  # Under another share it is another unit.
        subject.era, subject.closed_plays, subject.reward = era, 0, 0.0
    # A client's own decision can put a subject on the other side. That one counts alone.
    if subject is not None and subject.era == era and subject.holdout in (None, decision.holdout):
        plays, earned, subject.holdout = subject.closed_plays, subject.reward, decision.holdout
        subject.closed_plays, subject.reward = plays + 1, earned + reward
    elif len(decision.arms) == 1:
        plays, earned = 0, 0.0
    else:
        plays, earned = unit.closed_so_far.get(decision.round) or _closed(
            experiment, unit, decision
        )
        unit.closed_so_far[decision.round] = plays + 1, earned + reward
    holdout_groups(experiment)[era][decision.holdout].add(plays, earned, reward)


def _closed(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord
) -> tuple[int, float]:
    """The decision's plays that earlier transactions closed, and their reward."""
    if not experiment.definition.learns_early:
        return 0, 0.0
    records = [
        record for arm in decision.arms if (record := unit.rewards.get((arm, decision.round)))
    ]
    score = experiment.outcomes.score
    earned = sum(score(each.state, each.value) for each in records if each.value is not None)
    return len(records), experiment.bandit.model.sign * earned
