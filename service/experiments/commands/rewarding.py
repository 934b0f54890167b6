"""Taking rewards: any plays of any decisions, in any order, all or nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from service.experiments.commands.learning import (
    arrive,
    learn,
    revise_reward,
    want_to_learn,
)
from service.experiments.commands.named_values import (
    check_public,
    read_metrics,
    set_tally,
    tally_of,
)
from service.experiments.commands.unit_of_work import Command, UnitOfWork, answer_or_refusal
from service.experiments.enrolment import UNENROLLED_ID
from service.experiments.experiment import Experiment
from service.experiments.outcomes import SKIPPED, BadOutcome, Outcome
from service.experiments.records import Answered, DecisionRecord, Play, RewardRecord, Tally
from service.experiments.refusals import Cause, Fault, Refusal, invalid, refuse_faults
from service.experiments.schemas.metrics import REWARD
from service.experiments.schemas.requests import RewardsRequest

_Fate = Literal["accepted", "duplicates", "late", "ignored"]
_FATES = ("accepted", "duplicates", "late", "ignored")


_Said = tuple[str | None, float | None, bool, type]
"""An item's `state`, `value` and `skipped`, and the value's type, since `true` equals 1."""
_NOTHING: _Said = (None, None, False, type(None))

_Report = tuple[DecisionRecord, int, RewardRecord | None, Mapping[str, float] | None]
"""What one item says of one slot of a decision: its reward, and its metrics."""


@dataclass
class _News:
    """What requests add. It is gathered first, since a conflict must leave all unchanged."""

    rewards: dict[Play, RewardRecord] = field(default_factory=dict)
    plays: list[Answered] = field(default_factory=list)  # Those of `rewards`.
    late: dict[Play, RewardRecord] = field(default_factory=dict)
    late_plays: list[Answered] = field(default_factory=list)
    metrics: dict[tuple[Play, str], tuple[DecisionRecord, int, Tally]] = field(default_factory=dict)

    def sizes(self) -> list[int]:
        return list(map(len, vars(self).values()))

    def cut_back(self, sizes: list[int]) -> None:
        """Drops what was added since it had those sizes."""
        for part, size in zip(vars(self).values(), sizes, strict=True):
            while len(part) > size:
                part.popitem() if isinstance(part, dict) else part.pop()


class TakeRewards(Command[dict[str, int]]):
    def __init__(self, request: RewardsRequest) -> None:
        self._rewards = request.rewards
        self.items = len(request.rewards)
        self._rounds: dict[str, int] = {}
        self._outcomes: dict[_Said, Outcome] = {}
        self._slots: dict[int, dict[int, int]] = {}
        self._reports: list[_Report | _Fate] = []
        self._faults: list[Fault] = []

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        ids = set(self._rewards["decision_id"])
        self._rounds = {id_: round_ for id_ in ids if (round_ := experiment.round_of(id_))}
        if experiment.progress.allocation_version:
            unit.assignments.wanted |= {id_ for id_ in ids - self._rounds.keys() if "\0" not in id_}

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if unit.assignments:
            known = filter(None, map(unit.assignments.get, self._rewards["decision_id"]))
            self._rounds |= {each.id: each.round for each in known}
        unit.decisions.wanted.update(self._rounds.values())

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        decisions = {
            id_: decision
            for id_, round_ in self._rounds.items()
            if (decision := unit.decisions.get(round_))
            and (
                id_ == decision.client_id
                or id_ in unit.assignments
                or id_ == experiment.own_id(round_, decision.created_at)
            )
        }
        reports: list[_Report | _Fate] = []
        self._reports, self._faults, self._slots = reports, [], {}
        values = self._rewards["value"]
        said = zip(
            self._rewards["state"], values, self._rewards["skipped"], map(type, values), strict=True
        )
        items = zip(self._rewards.rows("decision_id", "arm", "metrics"), said, strict=True)
        for index, ((id_, arm, metrics), outcome) in enumerate(items):
            try:
                reports.append(
                    self._read(experiment, id_, decisions.get(id_), arm, outcome, metrics, unit.now)
                )
            except BadOutcome as error:
                self._faults.append(error.at(f"#/rewards/{index}"))
        _want_surroundings(experiment, unit, (each for each in reports if isinstance(each, tuple)))
        definition = experiment.definition
        if definition.holdout and definition.plays > 1 and definition.learns_early:
            for decision in decisions.values():
                unit.rewards.wanted.update((arm, decision.round) for arm in decision.arms)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        counts = self._take(experiment, unit, news := _News())
        _store(experiment, unit, news)
        return counts

    @classmethod
    def apply_together(
        cls, commands: Sequence[Self], experiment: Experiment, unit: UnitOfWork
    ) -> list[dict[str, int] | Refusal]:
        """Each is judged alone, and all that is new is then learned as one batch."""
        news = _News()
        answers = [answer_or_refusal(each._take, experiment, unit, news) for each in commands]
        _store(experiment, unit, news)
        return answers

    def _take(self, experiment: Experiment, unit: UnitOfWork, news: _News) -> dict[str, int]:
        if experiment.definition.unit == "subject":
            raise invalid("#/rewards", "with the `unit` subject, send events to /events instead")
        if self.caller.is_public:
            self._check_public(experiment)
        if self._faults:
            raise refuse_faults(self._faults, Cause.INVALID_REWARD)
        sizes, fates, is_shipped = news.sizes(), [], experiment.settings.status == "shipped"
        conflicts: list[Fault] = []
        for index, report in enumerate(self._reports):
            try:
                if is_shipped:
                    fates.append("ignored")
                elif isinstance(report, tuple):
                    fates.append(_judge(experiment, unit, report, news))
                else:
                    fates.append(report)
            except BadOutcome as error:
                conflicts.append((f"#/rewards/{index}{error.field}", error.detail))
        if conflicts:
            news.cut_back(sizes)
            raise refuse_faults(conflicts, Cause.REWARD_CONFLICT)

        counts, progress = {fate: fates.count(fate) for fate in _FATES}, experiment.progress
        if counts["accepted"] or counts["late"]:
            progress.last_reward_at = unit.now
        progress.late += counts["late"]
        progress.ignored += counts["ignored"]
        unit.changed |= counts["duplicates"] < len(fates)
        unit.counts.update(counts)
        return counts

    def _check_public(self, experiment: Experiment) -> None:
        for state, value, skipped, metrics in self._rewards.rows(
            "state", "value", "skipped", "metrics"
        ):
            if skipped or state is not None or value is not None:
                check_public(experiment, REWARD, value)
            for name, number in (metrics or {}).items():
                check_public(experiment, name, number)

    def _read(
        self,
        experiment: Experiment,
        id_: str,
        decision: DecisionRecord | None,
        name: str,
        said: _Said,
        metrics: Mapping[str, float] | None,
        now: int,
    ) -> _Report | _Fate:
        """The item with its decision, or what becomes of an item that has none."""
        arm = experiment.positions.get(name)
        if arm is None:
            raise BadOutcome("arm", f"the experiment has no arm {name!r}")
        metrics = metrics and read_metrics(experiment, metrics)
        outcome = self._outcomes.get(said)  # Most requests repeat a few.
        if outcome is None and not (metrics and said == _NOTHING):
            outcome = self._outcomes[said] = _outcome(experiment, said)
        if decision is None:
            if id_ == UNENROLLED_ID or experiment.settings.status == "shipped":
                return "ignored"
            if 0 < self._rounds.get(id_, 0) <= experiment.progress.pruned_round:
                return "late"
            raise BadOutcome("decision_id", "this experiment made no decision with that id")
        slot = 0 if arm == decision.arms[0] else self._slots_of(decision).get(arm)
        if slot is None:
            raise BadOutcome("arm", f"that decision did not play {name!r}")
        if outcome is None:
            return decision, slot, None, metrics
        play, (state, value) = decision.play_numbers[slot], outcome
        return decision, slot, RewardRecord(arm, decision.round, play, state, value, now), metrics

    def _slots_of(self, decision: DecisionRecord) -> dict[int, int]:
        if decision.round not in self._slots:
            self._slots[decision.round] = {arm: slot for slot, arm in enumerate(decision.arms)}
        return self._slots[decision.round]


def _outcome(experiment: Experiment, said: _Said) -> Outcome:
    state, value, skipped, _ = said
    if not skipped:
        return experiment.outcomes.read(state, value)
    if state is not None or value is not None:
        raise BadOutcome("skipped", "a skipped play has no state or value")
    return SKIPPED


def _want_surroundings(
    experiment: Experiment, unit: UnitOfWork, reports: Iterable[_Report]
) -> None:
    is_over, to_learn = experiment.progress.windows.is_over, []
    for decision, slot, record, metrics in reports:
        if metrics:
            unit.metrics.wanted.add((decision.arms[slot], decision.round))
        if record is None:
            continue
        if record.play <= experiment.reporting[record.arm].newest_play:
            unit.rewards.wanted.add((record.arm, record.round))
        if decision.deadline is not None and is_over(decision, unit.now):
            unit.late_rewards.wanted.add((record.arm, record.round))
        else:
            to_learn.append((decision, record.arm))
    if experiment.definition.learns_early:
        want_to_learn(experiment, unit, to_learn)


def _judge(experiment: Experiment, unit: UnitOfWork, report: _Report, news: _News) -> _Fate:
    """Adds to `news` what is new in an item. Raises BadOutcome if it contradicts what stands."""
    decision, slot, record, metrics = report
    play = decision.arms[slot], decision.round
    is_over = decision.deadline and experiment.progress.windows.is_over(decision, unit.now)
    fate: _Fate = "duplicates"
    if record is not None:
        known = news.rewards.get(play) or unit.rewards.get(play)
        outcome = record.state, record.value
        if known is not None and known.outcome == outcome:
            pass
        elif is_over:
            first = unit.late_rewards.get(play) or news.late.setdefault(play, record)
            if first is record:
                news.late_plays.append((decision, slot, outcome))
            if first is record or first.outcome != outcome:
                fate = "late"
        elif known is not None:
            raise BadOutcome("", "this play already has another reward, and the first one stands")
        else:
            news.rewards[play], fate = record, "accepted"
            news.plays.append((decision, slot, outcome))
    for name, value in metrics.items() if metrics else ():
        tally = Tally(1, value)
        stands = tally_of(unit, *play, name)
        stands = stands or news.metrics.setdefault((play, name), (decision, slot, tally))[2]
        if stands is tally:
            fate = "late" if fate == "late" else "accepted"
        elif stands != tally and is_over:
            fate = "late"
        elif stands != tally:
            detail = f"this play already has another value of {name!r}, and the first one stands"
            raise BadOutcome("/metrics", detail)
    return fate


def _store(experiment: Experiment, unit: UnitOfWork, news: _News) -> None:
    learns_early, plays = experiment.definition.learns_early, news.plays
    # The metrics go first, so that a policy that weighs costs has this play's when it learns.
    for (_, name), (decision, slot, tally) in news.metrics.items():
        set_tally(experiment, unit, decision, slot, name, tally)
    if unit.forgotten_subjects:
        plays = [(unit.decisions[each.round], slot, outcome) for each, slot, outcome in plays]
    arrive(experiment, plays, "reported", unit.now)
    if experiment.measures is not None or not learns_early:
        for (decision, slot, _), record in zip(plays, news.rewards.values(), strict=True):
            revise_reward(experiment, decision, slot, None, record)
    if learns_early:
        learn(experiment, unit, plays)
    unit.rewards.add_all(news.rewards.values())
    if news.late:
        arrive(experiment, news.late_plays, "late", unit.now)
        unit.late_rewards.add_all(news.late.values())
