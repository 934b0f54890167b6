"""Taking rewards: any plays of any decisions, in any order, all or nothing."""

from service.experiments.commands.learning import arrive, learn, revise_open_reward, want_to_learn
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import SKIPPED, BadOutcome, Outcome
from service.experiments.records import AssignmentRecord, DecisionRecord, Play, RewardRecord
from service.experiments.refusals import Cause, Fault, invalid, refuse_faults
from service.experiments.schemas.requests import ReportedReward, RewardsRequest

_Report = tuple[DecisionRecord, int, RewardRecord]
"""A decision, one of its slots, and what was said of that."""


class TakeRewards(Command[dict[str, int]]):
    def __init__(self, request: RewardsRequest) -> None:
        self._rewards = request.rewards
        self.items = len(request.rewards)
        self._rounds: dict[str, int] = {}
        self._outcomes: dict[tuple[object, ...], Outcome] = {}
        self._slots: dict[int, dict[int, int]] = {}
        self._reports: list[_Report | None] = []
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
        unit.decisions.wanted.update(set(self._rounds.values()).difference(unit.decisions))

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
            if report is not None:
                _want_surroundings(experiment, unit, report, learns_early)
        if definition.holdout and definition.plays > 1 and learns_early:
            for decision in decisions.values():
                unit.rewards.wanted.update((arm, decision.round) for arm in decision.arms)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        if experiment.definition.unit == "subject":
            raise invalid("#/rewards", "with the `unit` subject, send events to /events instead")
        if self._faults:
            raise refuse_faults(self._faults, Cause.INVALID_REWARD)
        progress = experiment.progress
        accepted: dict[Play, _Report] = {}
        first_late: dict[Play, _Report] = {}
        conflicts: list[Fault] = []
        duplicates = late = 0
        for index, report in enumerate(self._reports):
            if report is None:
                late += 1
                continue
            decision, _, record = report
            play = (record.arm, record.round)
            known = accepted[play][2] if play in accepted else unit.rewards.get(play)
            if known is not None and known.outcome == record.outcome:
                duplicates += 1
            elif progress.windows.is_over(decision, unit.now):
                first = unit.late_rewards.get(play) or first_late.setdefault(play, report)[2]
                is_repeat = first is not record and first.outcome == record.outcome
                duplicates += is_repeat
                late += not is_repeat
            elif known is not None:
                detail = "this play already has another reward, and the first one stands"
                conflicts.append((f"#/rewards/{index}", detail))
            else:
                accepted[play] = report
        if conflicts:
            raise refuse_faults(conflicts, Cause.REWARD_CONFLICT)

        _accept(experiment, unit, accepted, first_late)
        if accepted or late:
            progress.late += late
            progress.last_reward_at = unit.now
            unit.changed = True
        receipt = {"accepted": len(accepted), "duplicates": duplicates, "late": late}
        for kind, count in receipt.items():
            if count:
                unit.counts[kind] += count
        return receipt

    def _read(
        self,
        experiment: Experiment,
        reward: ReportedReward,
        decision: DecisionRecord | None,
        now: int,
    ) -> _Report | None:
        """The reward with its decision, or None if that has been pruned."""
        arm = experiment.positions.get(reward.arm)
        if arm is None:
            raise BadOutcome("arm", f"the experiment has no arm {reward.arm!r}")
        said = reward.state, reward.value, type(reward.value), reward.skipped
        outcome = self._outcomes.get(said)  # Most requests repeat a few.
        if outcome is None:
            outcome = self._outcomes[said] = _outcome(experiment, reward)
        state, value = outcome
        if decision is None:
            if 0 < self._rounds[reward.decision_id] <= experiment.progress.pruned_round:
                return None
            raise BadOutcome("decision_id", "this experiment made no decision with that id")
        slot = 0 if arm == decision.arms[0] else self._slots_of(decision).get(arm)
        if slot is None:
            raise BadOutcome("arm", f"that decision did not play {reward.arm!r}")
        play = decision.play_numbers[slot]
        return decision, slot, RewardRecord(arm, decision.round, play, state, value, now)

    def _slots_of(self, decision: DecisionRecord) -> dict[int, int]:
        if decision.round not in self._slots:
            self._slots[decision.round] = {arm: slot for slot, arm in enumerate(decision.arms)}
        return self._slots[decision.round]


def _outcome(experiment: Experiment, reward: ReportedReward) -> Outcome:
    if not reward.skipped:
        return experiment.outcomes.read(reward.state, reward.value)
    if reward.state is not None or reward.value is not None:
        raise BadOutcome("skipped", "a skipped play has no state or value")
    return SKIPPED


def _want_surroundings(
    experiment: Experiment, unit: UnitOfWork, report: _Report, learns_early: bool
) -> None:
    decision, _, record = report
    play = (record.arm, record.round)
    if record.play <= experiment.reporting[record.arm].newest_play:
        unit.rewards.wanted.add(play)
    if experiment.progress.windows.is_over(decision, unit.now):
        unit.late_rewards.wanted.add(play)
    elif learns_early:
        want_to_learn(experiment, unit, decision, record.arm)


def _accept(
    experiment: Experiment,
    unit: UnitOfWork,
    in_time: dict[Play, _Report],
    late: dict[Play, _Report],
) -> None:
    learns_early = experiment.definition.learns_early
    for decision, slot, record in in_time.values():
        outcome = record.outcome
        arrive(experiment, decision, slot, "reported", outcome, unit.now)
        if learns_early:
            learn(experiment, unit, unit.decisions[decision.round], slot, outcome)
        else:
            revise_open_reward(experiment, None, record)
        unit.rewards.add(record)
    for decision, slot, record in late.values():
        arrive(experiment, decision, slot, "late", record.outcome, unit.now)
        unit.late_rewards.add(record)
