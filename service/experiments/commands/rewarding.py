"""Taking rewards: any plays of any decisions, in any order, all or nothing."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from service.experiments.commands.learning import arrive, learn, revise_reward, want_to_learn
from service.experiments.commands.named_values import (
    check_public,
    read_metrics,
    set_tally,
    tally_of,
)
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.enrolment import UNENROLLED_ID
from service.experiments.experiment import Experiment
from service.experiments.outcomes import SKIPPED, BadOutcome, Outcome
from service.experiments.records import AssignmentRecord, DecisionRecord, Play, RewardRecord, Tally
from service.experiments.refusals import Cause, Fault, invalid, refuse_faults
from service.experiments.schemas.metrics import REWARD
from service.experiments.schemas.requests import ReportedReward, RewardsRequest

_Fate = Literal["accepted", "duplicates", "late", "ignored"]
_FATES: tuple[_Fate, ...] = ("accepted", "duplicates", "late", "ignored")


@dataclass(slots=True)
class _Report:
    """What one item says of one slot of a decision."""

    decision: DecisionRecord
    slot: int
    reward: RewardRecord | None
    metrics: Mapping[str, float] | None


@dataclass(slots=True)
class _News:
    """What a request adds. It is gathered first, since a conflict must leave all unchanged."""

    rewards: dict[Play, tuple[_Report, RewardRecord]] = field(default_factory=dict)
    late: dict[Play, tuple[_Report, RewardRecord]] = field(default_factory=dict)
    metrics: dict[tuple[Play, str], tuple[_Report, Tally]] = field(default_factory=dict)


class TakeRewards(Command[dict[str, int]]):
    def __init__(self, request: RewardsRequest) -> None:
        self._rewards = request.rewards
        self.items = len(request.rewards)
        self._rounds: dict[str, int] = {}
        self._outcomes: dict[tuple[object, ...], Outcome] = {}
        self._slots: dict[int, dict[int, int]] = {}
        self._reports: list[_Report | _Fate] = []
        self._faults: list[Fault] = []

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        progress = experiment.progress
        self._rounds = rounds = {}
        for id_ in {reward.decision_id for reward in self._rewards}:
            if (decision := progress.uploaded.pop(id_, None)) is not None:
                rounds[id_] = decision.round
                unit.assignments.hold(AssignmentRecord(id_, decision.round, decision.created_at))
                unit.decisions.hold(decision)
                continue
            rounds[id_] = round_ = experiment.round_of(id_)
            if not round_ and progress.allocation_version and "\0" not in id_:
                unit.assignments.wanted.add(id_)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if known := unit.assignments:
            self._rounds |= {id_: known[id_].round for id_ in self._rounds if id_ in known}
        unit.decisions.wanted.update(set(self._rounds.values()).difference(unit.decisions, [0]))

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        decisions = {
            id_: decision
            for id_, round_ in self._rounds.items()
            if (decision := unit.decisions.get(round_))
            and (id_ in unit.assignments or experiment.own_id(round_, decision.created_at) == id_)
        }
        self._reports, self._faults, self._slots = [], [], {}
        definition = experiment.definition
        learns_early = definition.learns_early
        for index, reward in enumerate(self._rewards):
            try:
                report = self._read(experiment, reward, decisions.get(reward.decision_id), unit.now)
            except BadOutcome as error:
                self._faults.append(error.at(f"#/rewards/{index}"))
                continue
            self._reports.append(report)
            if isinstance(report, _Report):
                _want_surroundings(experiment, unit, report, learns_early)
        if definition.holdout and definition.plays > 1 and learns_early:
            for decision in decisions.values():
                unit.rewards.wanted.update((arm, decision.round) for arm in decision.arms)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        if experiment.definition.unit == "subject":
            raise invalid("#/rewards", "with the `unit` subject, send events to /events instead")
        if self.caller.is_public:
            self._check_public(experiment)
        if self._faults:
            raise refuse_faults(self._faults, Cause.INVALID_REWARD)
        news, fates, is_shipped = _News(), [], experiment.settings.status == "shipped"
        conflicts: list[Fault] = []
        for index, report in enumerate(self._reports):
            try:
                if is_shipped:
                    fates.append("ignored")
                elif isinstance(report, _Report):
                    fates.append(_judge(experiment, unit, report, news))
                else:
                    fates.append(report)
            except BadOutcome as error:
                conflicts.append((f"#/rewards/{index}{error.field}", error.detail))
        if conflicts:
            raise refuse_faults(conflicts, Cause.REWARD_CONFLICT)

        _store(experiment, unit, news)
        counts, progress = Counter(fates), experiment.progress
        if counts["accepted"] or counts["late"]:
            progress.last_reward_at = unit.now
        progress.late += counts["late"]
        progress.ignored += counts["ignored"]
        unit.changed |= counts["duplicates"] < len(fates)
        unit.counts.update(counts)
        return {fate: counts[fate] for fate in _FATES}

    def _check_public(self, experiment: Experiment) -> None:
        for reward in self._rewards:
            if _has_outcome(reward):
                check_public(experiment, REWARD, reward.value)
            for name, value in (reward.metrics or {}).items():
                check_public(experiment, name, value)

    def _read(
        self,
        experiment: Experiment,
        reward: ReportedReward,
        decision: DecisionRecord | None,
        now: int,
    ) -> _Report | _Fate:
        """The item with its decision, or what becomes of an item that has none."""
        arm = experiment.positions.get(reward.arm)
        if arm is None:
            raise BadOutcome("arm", f"the experiment has no arm {reward.arm!r}")
        metrics = reward.metrics and read_metrics(experiment, reward.metrics)
        outcome = None
        if not metrics or _has_outcome(reward):
            said = reward.state, reward.value, type(reward.value), reward.skipped
            outcome = self._outcomes.get(said)  # Most requests repeat a few.
            if outcome is None:
                outcome = self._outcomes[said] = _outcome(experiment, reward)
        if decision is None:
            if reward.decision_id == UNENROLLED_ID or experiment.settings.status == "shipped":
                return "ignored"
            if 0 < self._rounds[reward.decision_id] <= experiment.progress.pruned_round:
                return "late"
            raise BadOutcome("decision_id", "this experiment made no decision with that id")
        slot = 0 if arm == decision.arms[0] else self._slots_of(decision).get(arm)
        if slot is None:
            raise BadOutcome("arm", f"that decision did not play {reward.arm!r}")
        play = decision.play_numbers[slot]
        record = None if outcome is None else RewardRecord(arm, decision.round, play, *outcome, now)
        return _Report(decision, slot, record, metrics)

    def _slots_of(self, decision: DecisionRecord) -> dict[int, int]:
        if decision.round not in self._slots:
            self._slots[decision.round] = {arm: slot for slot, arm in enumerate(decision.arms)}
        return self._slots[decision.round]


def _has_outcome(reward: ReportedReward) -> bool:
    return reward.skipped or reward.state is not None or reward.value is not None


def _outcome(experiment: Experiment, reward: ReportedReward) -> Outcome:
    if not reward.skipped:
        return experiment.outcomes.read(reward.state, reward.value)
    if reward.state is not None or reward.value is not None:
        raise BadOutcome("skipped", "a skipped play has no state or value")
    return SKIPPED


def _want_surroundings(
    experiment: Experiment, unit: UnitOfWork, report: _Report, learns_early: bool
) -> None:
    decision, record = report.decision, report.reward
    play = decision.arms[report.slot], decision.round
    if report.metrics:
        unit.metrics.wanted.add(play)
    if record is None:
        return
    if record.play <= experiment.reporting[record.arm].newest_play:
        unit.rewards.wanted.add(play)
    if experiment.progress.windows.is_over(decision, unit.now):
        unit.late_rewards.wanted.add(play)
    elif learns_early:
        want_to_learn(experiment, unit, decision, record.arm)


def _judge(experiment: Experiment, unit: UnitOfWork, report: _Report, news: _News) -> _Fate:
    """Adds to `news` what is new in an item. Raises BadOutcome if it contradicts what stands."""
    decision = report.decision
    play = decision.arms[report.slot], decision.round
    fate: _Fate = "duplicates"
    if (record := report.reward) is not None:
        known = news.rewards[play][1] if play in news.rewards else unit.rewards.get(play)
        if known is not None and known.outcome == record.outcome:
            pass
        elif experiment.progress.windows.is_over(decision, unit.now):
            first = unit.late_rewards.get(play) or news.late.setdefault(play, (report, record))[1]
            if first is record or first.outcome != record.outcome:
                fate = "late"
        elif known is not None:
            raise BadOutcome("", "this play already has another reward, and the first one stands")
        else:
            news.rewards[play], fate = (report, record), "accepted"
    for name, value in report.metrics.items() if report.metrics else ():
        tally = Tally(1, value)
        stands = tally_of(unit, *play, name)
        stands = stands or news.metrics.setdefault((play, name), (report, tally))[1]
        if stands is tally:
            fate = "late" if fate == "late" else "accepted"
        elif stands != tally and experiment.progress.windows.is_over(decision, unit.now):
            fate = "late"
        elif stands != tally:
            detail = f"this play already has another value of {name!r}, and the first one stands"
            raise BadOutcome("/metrics", detail)
    return fate


def _store(experiment: Experiment, unit: UnitOfWork, news: _News) -> None:
    learns_early = experiment.definition.learns_early
    is_watched = experiment.measures is not None or not learns_early
    # The metrics go first, so that a policy that weighs costs has this play's when it learns.
    for (_, name), (report, tally) in news.metrics.items():
        set_tally(experiment, unit, report.decision, report.slot, name, tally)
    for report, record in news.rewards.values():
        decision, slot = unit.decisions[record.round], report.slot  # It may have been forgotten.
        arrive(experiment, decision, slot, "reported", record.outcome, unit.now)
        if is_watched:
            revise_reward(experiment, decision, slot, None, record)
        if learns_early:
            learn(experiment, unit, decision, slot, record.outcome)
        unit.rewards.add(record)
    for report, record in news.late.values():
        arrive(experiment, report.decision, report.slot, "late", record.outcome, unit.now)
        unit.late_rewards.add(record)
