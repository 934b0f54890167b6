"""Taking rewards: any plays of any decisions, in any order, all or nothing."""

from service.experiments.earnings import credit, want_subject
from service.experiments.experiment import Experiment
from service.experiments.ledger import Command, Ledger
from service.experiments.outcomes import SKIPPED, BadOutcome, Outcome
from service.experiments.records import DecisionRecord, Play, RewardRecord
from service.experiments.refusals import Cause, Fault, refuse_faults
from service.experiments.requests import ReportedReward, RewardsRequest

_DELAY_MEMORY = 0.99

_Report = tuple[DecisionRecord, RewardRecord]


class TakeRewards(Command[dict[str, int]]):
    def __init__(self, request: RewardsRequest) -> None:
        self._rewards = request.rewards
        self.items = len(request.rewards)
        self._rounds: dict[str, int] = {}

    def want_decisions(self, experiment: Experiment, ledger: Ledger) -> None:
        ids = {reward.decision_id for reward in self._rewards}
        self._rounds = {id_: experiment.round_of(id_) for id_ in ids}
        ledger.wanted_decisions.update(self._rounds.values())

    def want_details(self, experiment: Experiment, ledger: Ledger) -> None:
        definition, arms = experiment.definition, experiment.bandit.arms
        for reward in self._rewards:
            decision = ledger.decisions.get(self._rounds[reward.decision_id])
            arm = experiment.positions.get(reward.arm)
            if decision is None or arm is None:
                continue
            play = (arm, decision.round)
            ledger.wanted_rewards.add(play)
            if decision.deadline is not None:
                if _is_late(decision, ledger):
                    ledger.wanted_late.add(play)
            elif (latest := arms[arm].evidence.latest) and decision.round < latest.round:
                ledger.wanted_neighbours.add(play)
        if definition.holdout is not None and definition.reward_window is None:
            for round_ in set(self._rounds.values()) & ledger.decisions.keys():
                decision = ledger.decisions[round_]
                want_subject(experiment, ledger, decision)
                ledger.wanted_rewards.update((arm, round_) for arm in decision.arms)

    def apply(self, experiment: Experiment, ledger: Ledger) -> dict[str, int]:
        accepted: dict[Play, _Report] = {}
        kept_late: dict[Play, RewardRecord] = {}
        conflicts: list[Fault] = []
        duplicates = late = 0
        for index, report in enumerate(self._read_all(experiment, ledger)):
            if report is None:
                late += 1
                continue
            decision, record = report
            play = (record.arm, record.round)
            known = accepted[play][1] if play in accepted else ledger.rewards.get(play)
            if known is not None and known.outcome == record.outcome:
                duplicates += 1
            elif _is_late(decision, ledger):
                first = ledger.late.get(play) or kept_late.setdefault(play, record)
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
            _accept(experiment, ledger, decision, record)
        ledger.late.update(kept_late)
        ledger.new_late += kept_late.values()
        experiment.progress.late += late
        ledger.changed |= bool(accepted or late)
        counts = ledger.counts
        counts["accepted"] += len(accepted)
        counts["duplicate"] += duplicates
        counts["late"] += late
        return {"accepted": len(accepted), "duplicates": duplicates, "late": late}

    def _read_all(self, experiment: Experiment, ledger: Ledger) -> list[_Report | None]:
        reports: list[_Report | None] = []
        faults: list[Fault] = []
        for index, reward in enumerate(self._rewards):
            try:
                reports.append(self._read(experiment, ledger, reward))
            except BadOutcome as error:
                faults.append(error.at(f"#/rewards/{index}"))
        if faults:
            raise refuse_faults(faults, Cause.INVALID_REWARD)
        return reports

    def _read(
        self, experiment: Experiment, ledger: Ledger, reward: ReportedReward
    ) -> _Report | None:
        """The reward with its decision, or None if that has been pruned."""
        round_ = self._rounds[reward.decision_id]
        arm = experiment.positions.get(reward.arm)
        if arm is None:
            raise BadOutcome("arm", f"the experiment has no arm {reward.arm!r}")
        state, value = _outcome(experiment, reward)
        if 0 < round_ <= experiment.progress.pruned_round:
            return None
        decision = ledger.decisions.get(round_)
        if decision is None or experiment.decision_id(decision) != reward.decision_id:
            raise BadOutcome("decision_id", "this experiment made no decision with that id")
        if arm not in decision.arms:
            raise BadOutcome("arm", f"that decision did not play {reward.arm!r}")
        play = decision.play_numbers[decision.arms.index(arm)]
        return decision, RewardRecord(arm, round_, play, state, value, ledger.now)


def _outcome(experiment: Experiment, reward: ReportedReward) -> Outcome:
    if not reward.skipped:
        return experiment.outcomes.read(reward.state, reward.value)
    if reward.state is not None or reward.value is not None:
        raise BadOutcome("skipped", "a skipped play has no state or value")
    return SKIPPED


def _is_late(decision: DecisionRecord, ledger: Ledger) -> bool:
    return decision.deadline is not None and ledger.now > decision.deadline


def _accept(
    experiment: Experiment, ledger: Ledger, decision: DecisionRecord, record: RewardRecord
) -> None:
    arm = experiment.bandit.arms[record.arm]
    reporting = experiment.reporting[record.arm]
    reporting.reports += 1
    reporting.newest_play = max(reporting.newest_play, record.play)
    reporting.usual_delay = max(
        reporting.usual_delay * _DELAY_MEMORY, float(arm.usage.plays - record.play)
    )
    if record.value is None:
        arm.evidence.skipped += 1
    if decision.deadline is None:  # Otherwise it is learned when its window closes.
        _learn(experiment, ledger, decision, record)
    ledger.rewards[record.arm, record.round] = record
    ledger.new_rewards.append(record)
    ledger.changed_evidence.add(record.arm)


def _learn(
    experiment: Experiment, ledger: Ledger, decision: DecisionRecord, record: RewardRecord
) -> None:
    if experiment.definition.holdout is not None:
        others = (ledger.rewards.get((arm, decision.round)) for arm in decision.arms)
        closed = [other.value or 0.0 for other in others if other is not None]
        credit(experiment, ledger, decision, record.value or 0.0, (len(closed), sum(closed)))
    if record.value is None:
        return
    order = ledger.orders[record.arm]
    if (latest := experiment.bandit.arms[record.arm].evidence.latest) is not None:
        order.insert(latest)
    observation = record.observation()
    experiment.bandit.observe(record.arm, observation, order.insert(observation))
