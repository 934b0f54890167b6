"""How plays and rewards change a bandit's state. No policy is involved."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, cast

from service.core.arm import Arm, Evidence, Usage
from service.core.challenger_queue import ChallengerQueue
from service.core.decay import Decay
from service.core.decision import NOBODY, Decision, Slate
from service.core.model import Model
from service.core.observation import Arrival, Neighbours, Observation
from service.core.state import BanditState, Kept
from service.core.statistics.base import Statistic
from service.core.statistics.evidence import Evidences

_EVENTS = ("served", "arrived", "learn", "remember", "arms_added", "erased")


class Counts(BanditState):
    """Keeps the arms' usage, and passes each event on to the statistics that count it."""

    def __init__(self, model: Model, arms: int, plays: int, decay: Decay, seed: int) -> None:
        super().__init__(model, arms, plays, decay, seed)
        self.arms = [self._new_arm(ticket) for ticket in range(arms)]
        self.statistics: dict[Any, Statistic] = {}
        self._hearing: defaultdict[str, list[Statistic]] = defaultdict(list)
        self._hear_served, self._hear_learn = self._hearing["served"], self._hearing["learn"]
        self.statistic(Evidences)
        self.reindex()

    def statistic(self, kind: Callable[[BanditState], Kept]) -> Kept:
        found = self.statistics.get(kind)
        if found is None:
            found = self.statistics[kind] = cast(Statistic, kind(self))
            for event in _EVENTS:
                if getattr(type(found), event) is not getattr(Statistic, event):
                    self._hearing[event].append(found)
        return cast(Kept, found)

    def reindex(self) -> None:
        """Rebuilds what is derived from `arms`. Call it after changing them from outside."""
        arms = self.arms
        self.journal.mark_all(len(arms))
        self.active_arms = sum(arm.usage.active for arm in arms)
        self.queue = ChallengerQueue(arms)
        self.observed_arms = sum(
            arm.usage.active and arm.evidence.lifetime.count > 0 for arm in arms
        )
        self.observations = sum(arm.evidence.lifetime.count for arm in arms)
        self.faded_observations = sum(map(self.effective_observations, arms))

    def resume(
        self, round_: int, turns: int, faded_turns: float, usages: Mapping[int, Usage]
    ) -> None:
        """Moves on to a later state, in which those arms' usage differs but not their status."""
        self.faded_observations *= self.decay.weight(self.round, round_)
        self.round, self.turns, self.faded_turns = round_, turns, faded_turns
        had_a_turn = set()
        for position, usage in usages.items():
            ours = self.arms[position].usage
            if ours.active and ours.ticket != usage.ticket:
                had_a_turn.add(position)
            ours.ticket, ours.plays, ours.missed = usage.ticket, usage.plays, usage.missed
            ours.faded_plays, ours.faded_missed = usage.faded_plays, usage.faded_missed
            ours.faded_as_of = usage.faded_as_of
            self.journal.mark(position)
        self.queue.requeue(had_a_turn)

    def record(
        self,
        slate: Slate,
        challenger: int | None = None,
        excluded: Set[int] = NOBODY,
        now: int = 0,
        deadline: int | None = None,
    ) -> Decision:
        """Plays one round. It counts as a turn if a `challenger` was taken from the queue."""
        self.round = round_ = self.round + 1
        arms, journal, chosen, play_numbers = self.arms, self.journal, slate.arms, []
        for position in chosen:
            usage = arms[position].usage
            usage.plays += 1
            play_numbers.append(usage.plays)
            journal.mark(position)
        if not round_ & 63:
            journal.trim()
        if self.half_life is not None:
            self._fade(chosen, challenger is not None)
        if challenger is not None:
            self.turns += 1
            if excluded:
                self._miss_turn(excluded)
        decision = Decision(
            round_,
            chosen,
            play_numbers,
            challenger,
            slate.explored,
            slate.source,
            slate.propensities,
            slate.version,
            excluded,
            now,
            deadline,
        )
        for statistic in self._hear_served:
            if round_ > statistic.since:
                statistic.served(decision)
        return decision

    def arrived(self, position: int, arrival: Arrival) -> None:
        self.journal.mark(position)
        for statistic in self._hearing["arrived"]:
            if arrival.round > statistic.since:
                statistic.arrived(position, arrival)

    def observe(
        self, position: int, observation: Observation, neighbours: Neighbours | None = None
    ) -> None:
        """Learns from one play.

        A reward that is not its arm's newest needs `neighbours`: the arm's observations just
        before and after it. It replaces their one transition with two.
        """
        neighbours = neighbours or (self.arms[position].evidence.latest, None)
        before, round_ = neighbours[0], observation.round
        if before is not None and before.round >= round_:
            raise ValueError("a reward that arrives out of order needs its neighbours")
        self.journal.mark(position)
        for statistic in self._hear_learn:
            if round_ > statistic.since:
                statistic.learn(position, observation, neighbours)

    def remember(self, position: int, state: int, value: float, previous_state: int) -> None:
        """Learns from a play made before the bandit's time, which fades from the current round."""
        usage = self._faded_usage(position)
        usage.plays += 1
        usage.faded_plays += self.half_life is not None
        self.journal.mark(position)
        self.journal.trim()
        observation = Observation(self.round, usage.plays, state, value)
        for statistic in self._hearing["remember"]:
            if self.round > statistic.since:
                statistic.remember(position, observation, previous_state)

    def erased(self) -> None:
        for statistic in self._hearing["erased"]:
            statistic.erased()

    def add_arms(self, count: int) -> None:
        first_ticket = self.queue.next_ticket
        self.arms += [self._new_arm(first_ticket + offset) for offset in range(count)]
        self.reindex()
        for statistic in self._hearing["arms_added"]:
            statistic.arms_added()

    def set_active(self, positions: Iterable[int], active: bool) -> None:
        sign = 1 if active else -1
        for position in positions:
            usage = self._faded_usage(position)
            if usage.active != active:
                usage.active = active
                usage.missed += sign * self.turns
                usage.faded_missed += sign * self.faded_turns
        self.reindex()

    def _fade(self, chosen: list[int], is_turn: bool) -> None:
        one_round = self.weight(self.round - 1)
        self.faded_turns = self.faded_turns * one_round + is_turn
        self.faded_observations *= one_round
        for position in chosen:
            self._faded_usage(position).faded_plays += 1

    def _miss_turn(self, excluded: Set[int]) -> None:
        for position in excluded:
            self.arms[position].usage.missed += 1
            if self.half_life is not None:
                self._faded_usage(position).faded_missed += 1

    def _new_arm(self, ticket: int) -> Arm:
        usage = Usage(
            ticket, missed=self.turns, faded_missed=self.faded_turns, faded_as_of=self.round
        )
        return Arm(usage, Evidence.empty(len(self.model.rewards), self.half_life is not None))

    def _faded_usage(self, position: int) -> Usage:
        usage = self.arms[position].usage
        weight = self.weight(usage.faded_as_of)
        usage.faded_plays *= weight
        usage.faded_missed *= weight
        usage.faded_as_of = self.round
        return usage
