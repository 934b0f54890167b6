"""Learning from one play: the single path for rewards, closing windows and replays of the log."""

from bisect import bisect_left
from typing import Literal

from service.core.analysis.lift import Group
from service.core.observation import Arrival, Neighbours, Observation, ObservationOrder
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import DROPPED, Outcome
from service.experiments.records import DecisionRecord, Earnings, RewardRecord, unpack_arms
from service.experiments.schemas.metrics import REWARD
from service.experiments.window_statistics import OpenRewards, WindowNeighbours


def arrive(
    experiment: Experiment,
    decision: DecisionRecord,
    slot: int,
    kind: Literal["reported", "defaulted", "late"],
    outcome: Outcome,
    now: int,
) -> None:
    """Tells the statistics that a play was answered, whether or not it is learned yet."""
    state, value = outcome
    arrival = Arrival(
        decision.round,
        decision.play_numbers[slot],
        "skipped" if value is None and kind == "reported" else kind,
        decision.created_at,
        now,
        None if value is None else experiment.outcomes.score(state, value),
    )
    experiment.bandit.arrived(decision.arms[slot], arrival)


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
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord, arm: int
) -> None:
    """A play that is its arm's newest and has no subject, as most are, needs no other row."""
    if decision.subject is not None:
        unit.subjects.wanted.add(decision.subject)
    latest = experiment.bandit.arms[arm].evidence.latest
    if latest is not None and decision.round < latest.round and experiment.definition.learns_early:
        unit.wanted_neighbours.add((arm, decision.round))


def learn(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord, slot: int, outcome: Outcome
) -> None:
    """Closes a play. Call it before the play's own reward is put in `unit.rewards`."""
    state, value = outcome
    arm = decision.arms[slot]
    score = 0.0 if value is None else experiment.outcomes.score(state, value)
    if experiment.definition.holdout is not None and outcome != DROPPED:
        _credit(experiment, unit, decision, experiment.bandit.model.sign * score)
    if value is None:
        return
    observation = Observation(decision.round, decision.play_numbers[slot], state, score, slot)
    if decision.excluded is not None:
        observation.excluded = unpack_arms(decision.excluded)
    if decision.subject is not None:
        earlier = unit.subject_to_change(decision.subject).by_arm.setdefault(arm, Earnings())
        observation.earlier = earlier.plays, earlier.score
        earlier.plays += 1
        earlier.score += score
    if experiment.measures is not None:
        experiment.measures.learn(decision, slot, score)
    experiment.bandit.observe(arm, observation, _place(experiment, unit, arm, observation))


def _place(
    experiment: Experiment, unit: UnitOfWork, arm: int, observation: Observation
) -> Neighbours:
    order = unit.orders.get(arm)
    if order is None:
        order = unit.orders[arm] = ObservationOrder()
        bandit, score = experiment.bandit, experiment.outcomes.score
        for near in unit.neighbours.get(arm, ()):
            assert near.value is not None
            value = score(near.state, near.value)
            order.insert(Observation(near.round, near.play, near.state, value))
        if experiment.window is not None:
            for known in bandit.statistic(WindowNeighbours).arms.get(arm, ()):
                order.insert(known)
        if (latest := bandit.arms[arm].evidence.latest) is not None:
            order.insert(latest)
    return order.insert(observation)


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
