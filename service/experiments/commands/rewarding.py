"""Taking rewards: any plays of any decisions, in any order, all or nothing."""

from service.core.observation import Observation
from service.experiments.commands.earnings import credit, want_subject
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import SKIPPED, BadOutcome, Outcome
from service.experiments.records import DecisionRecord, Play, RewardRecord
from service.experiments.refusals import Cause, Fault, refuse_faults
from service.experiments.schemas.requests import ReportedReward, RewardsRequest

_DELAY_MEMORY = 0.99

_Report = tuple[DecisionRecord, RewardRecord]


class TakeRewards(Command[dict[str, int]]):
    def __init__(self, request: RewardsRequest) -> None:
        self._rewards = request.rewards
        self.items = len(request.rewards)
        self._rounds: dict[str, int] = {}
        self._reports: list[_Report | None] = []
        self._faults: list[Fault] = []

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        ids = {reward.decision_id for reward in self._rewards}
        self._rounds = {id_: experiment.round_of(id_) for id_ in ids}
        unit.wanted_decisions.update(self._rounds.values())

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        decisions = {
            id_: decision
            for id_, round_ in self._rounds.items()
            if (decision := unit.decisions.get(round_)) and experiment.decision_id(decision) == id_
        }
        self._reports, self._faults = [], []
        for index, reward in enumerate(self._rewards):
            try:
                report = self._read(experiment, reward, decisions.get(reward.decision_id), unit.now)
            except BadOutcome as error:
                self._faults.append(error.at(f"#/rewards/{index}"))
                continue
            self._reports.append(report)
            if report is not None:
                _want_surroundings(experiment, unit, *report)
        if experiment.definition.holdout and experiment.definition.reward_window is None:
            for decision in decisions.values():
                want_subject(experiment, unit, decision)
                unit.wanted_rewards.update((arm, decision.round) for arm in decision.arms)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        if self._faults:
            raise refuse_faults(self._faults, Cause.INVALID_REWARD)
        accepted: dict[Play, _Report] = {}
        kept_late: dict[Play, RewardRecord] = {}
        conflicts: list[Fault] = []
        duplicates = late = 0
        for index, report in enumerate(self._reports):
            if report is None:
                late += 1
                continue
            decision, record = report
            play = (record.arm, record.round)
            known = accepted[play][1] if play in accepted else unit.rewards.get(play)
            if known is not None and known.outcome == record.outcome:
                duplicates += 1
            elif decision.is_overdue(unit.now):
                first = unit.late.get(play) or kept_late.setdefault(play, record)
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

        for decision, record in accepted.values():
            _accept(experiment, unit, decision, record)
        if late:
            unit.late.update(kept_late)
            unit.new_late += kept_late.values()
            experiment.progress.late += late
        unit.changed |= bool(accepted or late)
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
        state, value = _outcome(experiment, reward)
        if decision is None:
            if 0 < self._rounds[reward.decision_id] <= experiment.progress.pruned_round:
                return None
            raise BadOutcome("decision_id", "this experiment made no decision with that id")
        if arm not in decision.arms:
            raise BadOutcome("arm", f"that decision did not play {reward.arm!r}")
        play = decision.play_numbers[decision.arms.index(arm)]
        return decision, RewardRecord(arm, decision.round, play, state, value, now)


def _outcome(experiment: Experiment, reward: ReportedReward) -> Outcome:
    if not reward.skipped:
        return experiment.outcomes.read(reward.state, reward.value)
    if reward.state is not None or reward.value is not None:
        raise BadOutcome("skipped", "a skipped play has no state or value")
    return SKIPPED


def _want_surroundings(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord, record: RewardRecord
) -> None:
    """A reward that is its arm's newest, as most are, needs nothing more from the log."""
    arm, play = record.arm, (record.arm, record.round)
    if record.play <= experiment.reporting[arm].newest_play:
        unit.wanted_rewards.add(play)
    if decision.deadline is not None:
        if decision.is_overdue(unit.now):
            unit.wanted_late.add(play)
    elif (latest := experiment.bandit.arms[arm].evidence.latest) is not None:
        if arm not in unit.orders:
            unit.orders[arm].insert(latest)
        if record.round < latest.round:
            unit.wanted_neighbours.add(play)


def _accept(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord, record: RewardRecord
) -> None:
    position, round_, play, state, value, _ = record
    arm, reporting = experiment.bandit.arms[position], experiment.reporting[position]
    reporting.reports += 1
    reporting.newest_play = max(reporting.newest_play, play)
    reporting.usual_delay = max(reporting.usual_delay * _DELAY_MEMORY, arm.usage.plays - play)
    if value is None:
        arm.evidence.skipped += 1
    if decision.deadline is None:  # Otherwise it is learned when its window closes.
        if experiment.definition.holdout is not None:
            others = (unit.rewards.get((other, round_)) for other in decision.arms)
            closed = [other.value or 0.0 for other in others if other is not None]
            credit(experiment, unit, decision, value or 0.0, (len(closed), sum(closed)))
        if value is not None:
            observation = Observation(round_, play, state, value)
            neighbours = unit.orders[position].insert(observation)
            experiment.bandit.observe(position, observation, neighbours)
    unit.rewards[position, round_] = record
    unit.new_rewards.append(record)
    unit.changed_evidence.add(position)
