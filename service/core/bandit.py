"""K arms, a policy, and the rules that hold under every policy."""

import math
from collections.abc import Iterable, Set
from dataclasses import dataclass

from service.core.arm import Arm, Evidence, Usage
from service.core.challenger_queue import ChallengerQueue
from service.core.errors import InvalidModel
from service.core.model import Model
from service.core.observation import NO_STATE, Neighbours, Observation
from service.core.policies.base import Policy
from service.core.statistics.recency import record_recency

NOBODY: Set[int] = frozenset()


@dataclass(slots=True)
class Decision:
    """One round. `play_numbers` says, slot by slot, which of that arm's plays this is."""

    round: int
    arms: list[int]
    play_numbers: list[int]
    challenger: int | None
    explored: int | None


class Bandit:
    """Decides with `decide` and learns with `observe`. Arms are known by position.

    `round` counts all decisions, and `turns` those that the policy or the warm-up made.
    """

    def __init__(
        self,
        model: Model,
        policy: Policy,
        arms: int,
        plays: int = 1,
        half_life: float | None = None,
    ) -> None:
        if not 1 <= plays <= arms:
            raise InvalidModel(f"plays must be from 1 to the number of arms, {arms}")
        if half_life is not None and not half_life >= 1:
            raise InvalidModel("the half-life must be at least 1 round")
        self.model = model
        self.policy = policy
        self.plays = plays
        self.half_life = half_life
        self.warm_up_rounds = arms
        self.round = 0
        self.turns = 0
        self.faded_turns = 0.0
        self.arms = [self._new_arm(ticket) for ticket in range(arms)]
        self.reindex()

    def reindex(self) -> None:
        """Rebuilds what is derived from `arms`. Call it after changing them from outside."""
        arms = self.arms
        self.changed = set(range(len(arms)))
        self.active_arms = sum(arm.usage.active for arm in arms)
        self._rota = ChallengerQueue(arms)
        self._observed_arms = sum(
            arm.usage.active and arm.evidence.lifetime.count > 0 for arm in arms
        )
        self._observations = sum(arm.evidence.lifetime.count for arm in arms)
        self._faded_observations = sum(map(self.effective_observations, arms))

    def set_policy(self, policy: Policy) -> None:
        self.policy = policy
        self.changed = set(range(len(self.arms)))

    def weight(self, round_: int) -> float:
        """What a play of that round counts for now."""
        return 1.0 if self.half_life is None else math.exp2((round_ - self.round) / self.half_life)

    def effective_observations(self, arm: Arm) -> float:
        tally = arm.evidence.weighted
        return tally.count if self.half_life is None else tally.count * self.weight(tally.as_of)

    def clock(self) -> float:
        """The t of g(t): the rounds so far, or what imported history is worth if that is more."""
        if self.half_life is None:
            rounds, observations = float(self.round), self._observations
        else:
            rate = -math.log(2) / self.half_life
            rounds = math.expm1(rate * self.round) / math.expm1(rate)
            observations = self._faded_observations
        worth = observations / self.plays
        return rounds if rounds > worth else worth

    def has_share(self, usage: Usage, share: float) -> bool:
        """Whether an active arm was played in that share of the turns it was available for."""
        if self.half_life is None:
            return usage.plays >= share * (self.turns - usage.missed)
        weight = self.weight(usage.faded_as_of)
        return usage.faded_plays * weight >= share * (
            self.faded_turns - usage.faded_missed * weight
        )

    def decide(self, excluded: Set[int] = NOBODY) -> Decision:
        """Plays one round. `excluded` holds active arms only, and leaves at least `plays`."""
        arms, plays = self.arms, self.plays
        observed = self._observed_arms
        if excluded:
            for position in excluded:
                observed -= arms[position].evidence.lifetime.count > 0
        challenger = self._rota.take_turn(excluded)
        if observed < plays or (
            self.round < self.warm_up_rounds and self._observations < plays * self.warm_up_rounds
        ):
            chosen, explored = self._rota.least_played(plays, excluded), None
        else:
            chosen, explored = self.policy.choose(self, challenger, excluded)
            self.changed.clear()
            if not arms[challenger].evidence.lifetime.count and challenger not in chosen:
                chosen[-1] = explored = challenger
        decision = self.serve(chosen)
        decision.challenger, decision.explored = challenger, explored
        self.turns += 1
        if self.half_life is not None:
            self.faded_turns += 1
        if excluded:
            self._miss_turn(excluded)
        return decision

    def serve(self, chosen: list[int]) -> Decision:
        """Plays one round with arms that the policy did not choose, and uses up no turn."""
        self.round += 1
        play_numbers = []
        for position in chosen:
            usage = self.arms[position].usage
            usage.plays += 1
            play_numbers.append(usage.plays)
            self.changed.add(position)
        if self.half_life is not None:
            one_round = self.weight(self.round - 1)
            self.faded_turns *= one_round
            self._faded_observations *= one_round
            for position in chosen:
                self._faded_usage(position).faded_plays += 1
        return Decision(self.round, chosen, play_numbers, None, None)

    def observe(
        self, position: int, observation: Observation, neighbours: Neighbours | None = None
    ) -> None:
        """Learns from one play.

        A reward that is not its arm's newest needs `neighbours`: the arm's observations just
        before and after it. It replaces their one transition with two.
        """
        evidence = self.arms[position].evidence
        before, after = neighbours or (evidence.latest, None)
        if after is None:
            if before is not None and before.round >= observation.round:
                raise ValueError("a reward that arrives out of order needs its neighbours")
            evidence.latest = observation
        self._count(position, observation.state, observation.value, observation.round)
        record_recency(evidence.recency, observation, before, after, self.half_life)
        if observation.state == NO_STATE:
            return
        if before is not None:
            self._link(evidence, before, observation, 1.0)
        if after is not None:
            self._link(evidence, observation, after, 1.0)
            if before is not None:
                self._link(evidence, before, after, -1.0)

    def remember(self, position: int, state: int, value: float, previous_state: int) -> None:
        """Learns from a play made before the bandit's time, which fades from the current round."""
        arm = self.arms[position]
        arm.usage.plays += 1
        if self.half_life is not None:
            self._faded_usage(position).faded_plays += 1
        self._count(position, state, value, self.round)
        if previous_state != NO_STATE:
            earlier = Observation(self.round, 0, previous_state, 0.0)
            self._link(arm.evidence, earlier, Observation(self.round, 1, state, value), 1.0)

    def add_arms(self, count: int) -> None:
        first_ticket = self._rota.next_ticket
        self.arms += [self._new_arm(first_ticket + offset) for offset in range(count)]
        self.reindex()

    def set_active(self, positions: Iterable[int], active: bool) -> None:
        sign = 1 if active else -1
        for position in positions:
            usage = self._faded_usage(position)
            if usage.active != active:
                usage.active = active
                usage.missed += sign * self.turns
                usage.faded_missed += sign * self.faded_turns
        self.reindex()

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

    def _count(self, position: int, state: int, value: float, round_: int) -> None:
        arm = self.arms[position]
        lifetime, weighted = arm.evidence.lifetime, arm.evidence.weighted
        if not lifetime.count:
            self._observed_arms += arm.usage.active
        lifetime.add(state, value, 1.0, self.model.rewards)
        self._observations += 1.0
        self.changed.add(position)
        if weighted is not lifetime:
            if round_ > weighted.as_of:
                weighted.fade(self._between(weighted.as_of, round_), round_)
            weighted.add(state, value, self._between(round_, weighted.as_of), self.model.rewards)
            self._faded_observations += self.weight(round_)

    def _link(
        self, evidence: Evidence, earlier: Observation, later: Observation, sign: float
    ) -> None:
        cell = earlier.state * len(self.model.rewards) + later.state
        evidence.lifetime.transitions[cell] += sign
        if later.play == earlier.play + 1:
            evidence.adjacent[cell] += sign
        weighted = evidence.weighted
        if weighted is not evidence.lifetime:
            change = sign * self._between(later.round, weighted.as_of)
            # Taking a weight back can round to just below zero.
            weighted.transitions[cell] = max(0.0, weighted.transitions[cell] + change)

    def _between(self, earlier: int, later: int) -> float:
        return math.exp2((earlier - later) / (self.half_life or math.inf))
