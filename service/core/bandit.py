"""K arms, the policy that chooses among them, and what plays and rewards do to their state."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any, TypeVar, cast

from service.core.allocation import Shares, Weights
from service.core.arm import Arm, Evidence, Usage
from service.core.decision import NOBODY, Context, Decision, Slate
from service.core.errors import InvalidModel
from service.core.model import Model
from service.core.observation import Arrival, Neighbours, Observation, ObservedRuns, Run
from service.core.policies.base import Chooser, Policy, Request
from service.core.policies.shares import propensities_within_shares, select_within_shares
from service.core.state import BanditState, ChallengerQueue, Changes, Decay, Kept
from service.core.statistics.base import Statistic
from service.core.statistics.evidence import Evidences

__all__ = ["NOBODY", "Bandit", "Decision", "Policy"]

_Play = TypeVar("_Play", Arrival, Observation)
_EVENTS = (
    *("served", "played", "arrived", "arrived_together", "learn_run"),
    *("remember", "arms_added", "period_begun", "erased"),
)


class Bandit(BanditState):
    """Decides with `decide` and learns with `reward`. Arms are known by position.

    It keeps the arms' usage, and passes each event on to the statistics that count it. `checked`
    is for a policy that is not trusted to return the right number of different arms.

    >>> from markov_bandit import Bernoulli, RoundRobinKLUCB
    >>> bandit = Bandit(Model(Bernoulli(), (0, 1)), RoundRobinKLUCB(), arms=2)
    >>> first, second = bandit.decide(), bandit.decide()
    >>> bandit.reward(second, value=1)
    >>> bandit.reward(first, value=0)
    >>> bandit.decide().arms
    [1]
    """

    def __init__(
        self,
        model: Model,
        policy: Chooser,
        arms: int,
        plays: int = 1,
        half_life: float | None = None,
        *,
        seed: int = 0,
        statistics: Iterable[type[Statistic]] = (),
        checked: bool = False,
    ) -> None:
        if not 1 <= plays <= arms:
            raise InvalidModel(f"plays must be from 1 to the number of arms, {arms}")
        super().__init__(model, arms, plays, Decay(half_life), seed)
        self.arms = [self._new_arm(ticket) for ticket in range(arms)]
        self.statistics: dict[Any, Statistic] = {}
        self._hearing: defaultdict[str, list[Statistic]] = defaultdict(list)
        self._hear_served, self._hear_played = self._hearing["served"], self._hearing["played"]
        self._hear_learn = self._hearing["learn_run"]
        self._batch: _Batch | None = None
        self._rewarded: defaultdict[int, ObservedRuns] = defaultdict(ObservedRuns)
        self.reindex()
        self.statistic(Evidences)
        for kind in statistics:
            self.statistic(kind)
        self.set_policy(policy, checked=checked)

    # Settings

    @property
    def policy(self) -> Policy:
        """The object that was given, which may have nothing but `choose`."""
        return self._policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        self.set_policy(policy)

    def set_policy(self, policy: Chooser, seed: int | None = None, checked: bool = False) -> None:
        self._policy = policy = cast(Policy, policy)
        self.seed = self.seed if seed is None else seed
        self.since_last_choice = Changes()
        self._answers = policy if isinstance(policy, Policy) else Policy()  # For its defaults.
        self.abilities = self._answers.abilities
        # A subclass of a built-in policy may override `choose`, which must then be called.
        has_own_choose = getattr(policy.choose, "__func__", None) is not Policy.choose
        self._select = partial(Policy.select, policy) if has_own_choose else policy.select
        if checked:
            self._select = partial(_checked, self._select)
        # A subclass that overrides `select` alone does not mean its parent's `select_ahead`.
        owner = next(kind for kind in type(self._answers).__mro__ if "select" in vars(kind))
        self._draws_ahead = owner is not Policy and "select_ahead" in vars(owner)
        self._draws_ahead &= not (has_own_choose or checked)
        self._answers.attach(self)

    def set_model(self, model: Model) -> None:
        """Takes other transitions for the same states. What was observed stays."""
        if model.rewards != self.model.rewards:
            raise InvalidModel("a new model must have the same states and rewards")
        self.model = model
        self.reindex()

    def set_shares(self, shares: Shares | None) -> None:
        """Bounds each available arm's probability of being in a decision."""
        self.shares = shares

    def statistic(self, kind: Callable[[BanditState], Kept]) -> Kept:
        found = self.statistics.get(kind)
        if found is None:
            found = self.statistics[kind] = cast(Statistic, kind(self))
            for event in _EVENTS:
                if _overrides(found, event) or (
                    event == "learn_run" and _overrides(found, "learn")
                ):
                    insort(self._hearing[event], found, key=_hearing_order)
        return cast(Kept, found)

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

    # What the policy says. `Policy` describes each of these.

    def propensities(
        self,
        arms: Sequence[int],
        excluded: Set[int] = NOBODY,
        context: Context | None = None,
        now: int = 0,
        subject: str | None = None,
    ) -> list[float] | None:
        """The probability with which `decide` would put each arm in that slot, if it is known."""
        request = Request(self, arms[0], excluded, context, now, subject)
        if self._is_held_to_shares(request):
            return propensities_within_shares(request, arms)
        if self._needs_warm_up():
            return None
        return self._answers.propensities(request, arms)

    def draws_from_weights(self) -> bool:
        return self._answers.draws_from_weights(self)

    def weights(self) -> Weights:
        return self._policy.weights(self)

    def current_means(self, now: int = 0) -> list[float | None] | None:
        return self._answers.current_means(self, now)

    def standing(self, now: int = 0) -> list[float | None] | None:
        return self._answers.standing(self, now)

    def long_run_means(self) -> list[float | None] | None:
        return self._answers.long_run_means(self)

    def down_arms(self) -> list[int]:
        return self._answers.down_arms(self)

    def delta(self) -> float:
        return self._answers.delta(self.active_arms)

    # Deciding

    @property
    def changed(self) -> Set[int]:
        """For `choose`: the arms that changed since it was last called, and all at first."""
        return set(copy(self.since_last_choice).take(self))

    def decide(
        self,
        excluded: Set[int] = NOBODY,
        context: Context | None = None,
        now: int = 0,
        deadline: int | None = None,
        subject: str | None = None,
    ) -> Decision:
        """Plays one round. `excluded` holds active arms only, and leaves at least `plays`."""
        challenger, batch = self.queue.take_turn(excluded), self._batch
        if batch is not None:
            if (slate := batch.slates.get(self.round)) and excluded == batch.excluded:
                return self.record(slate, challenger, excluded, now, deadline)
            self._catch_up(batch)
        request = Request(self, challenger, excluded, context, now, subject)
        is_warm = self.observed_arms == self.active_arms and self.round >= self.warm_up_rounds
        select = self._select if is_warm or not self._needs_warm_up() else self._warm_up
        if self.shares is not None and self._is_held_to_shares(request):
            slate = select_within_shares(select, request)
        elif batch and self._draws_ahead and select is self._select and not self._hear_served:
            slate = batch.draw(self._policy, request)
        else:
            slate = select(request)
        return self.record(slate, challenger, excluded, now, deadline)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """For many rounds with no reward or change between them.

        The policy may then draw several slates at once, and statistics hear `played` only before
        it is asked again.
        """
        self._batch = batch = _Batch()
        try:
            yield
        finally:
            self._batch = None
            self._catch_up(batch)

    def serve(self, chosen: list[int]) -> Decision:
        """Plays one round with arms that the policy did not choose, and uses up no turn."""
        return self.record(Slate(chosen, source="local"))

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
        if self._batch is not None:
            self._batch.played += chosen
        elif self._hear_played:
            for statistic in self._hear_played:
                if round_ > statistic.since:
                    statistic.played(round_, chosen)
        return decision

    def _catch_up(self, batch: "_Batch") -> None:
        first, arms = self.round + 1 - len(batch.played) // self.plays, dict.fromkeys(batch.played)
        batch.played, batch.slates = [], {}
        for statistic in self._hear_played if arms else ():
            if self.round > statistic.since:
                statistic.played(first, arms)

    def _needs_warm_up(self) -> bool:
        return self._answers.needs_warm_up and not self.draws_from_weights()

    def _is_held_to_shares(self, request: Request) -> bool:
        if self.shares is None or self._answers.keeps_shares or self.draws_from_weights():
            return False
        return self.active_arms - len(request.excluded) > self.plays

    def _warm_up(self, request: Request) -> Slate:
        """Gets arms their first observations, so that a policy need not.

        The least played arms go in the first K rounds, for which imported history can stand in,
        and while too few arms have an observation. After that a new arm gets the last slot only
        on its turn as challenger, or it would take every decision until its first reward came.
        """
        arms, plays, excluded, rounds = self.arms, self.plays, request.excluded, self.warm_up_rounds
        observed = self.observed_arms - sum(arms[a].evidence.lifetime.count > 0 for a in excluded)
        if observed < plays or (self.round < rounds and self.observations < plays * rounds):
            return Slate(self.queue.least_played(plays, excluded), source="warm-up")
        slate, challenger = self._select(request), request.challenger
        if arms[challenger].evidence.lifetime.count or challenger in slate.arms:
            return slate
        return Slate([*slate.arms[:-1], challenger], challenger, source="new-arm")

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

    # Learning

    def reward(
        self,
        decision: Decision,
        arm: int | None = None,
        value: float | None = None,
        *,
        state: int | None = None,
        now: int = 0,
    ) -> None:
        """Learns what one play earned: a `value`, or a `state`. Rewards may come in any order.

        `arm` may be left out when the decision has only one.
        """
        if arm is None and len(decision.arms) == 1:
            arm = decision.arms[0]
        if arm is None or arm not in decision.arms:
            raise ValueError(f"name one of the decision's arms, {decision.arms}")
        slot = decision.arms.index(arm)
        round_, play = decision.round, decision.play_numbers[slot]
        observation = Observation(round_, play, *self.model.outcome(state, value), slot)
        observation.excluded = decision.excluded
        before, after = self._rewarded[arm].insert(observation)
        self.arrived(arm, Arrival(round_, play, "reported", decision.at, now, observation.value))
        self.observe(arm, observation, (before, after) if after else None)

    def arrived(self, position: int, *arrivals: Arrival) -> None:
        self.journal.mark(position)
        for statistic in self._hearing["arrived_together"]:
            if heard := _after(statistic.since, arrivals):
                statistic.arrived_together(position, heard)
        for arrival in arrivals if self._hearing["arrived"] else ():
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
        if neighbours[0] is not None and neighbours[0].round >= observation.round:
            raise ValueError("a reward that arrives out of order needs its neighbours")
        self.journal.mark(position)
        for statistic in self._hear_learn:
            if observation.round > statistic.since:
                statistic.learn_run(position, (observation,), neighbours)

    def observe_run(self, position: int, run: Run, neighbours: Neighbours) -> None:
        self.journal.mark(position)
        for statistic in self._hear_learn:
            if heard := _after(statistic.since, run):
                before = neighbours[0] if len(heard) == len(run) else run[-len(heard) - 1]
                statistic.learn_run(position, heard, (before, neighbours[1]))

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

    def begin_period(self) -> None:
        for statistic in self._hearing["period_begun"]:
            statistic.period_begun()

    def erased(self) -> None:
        for statistic in self._hearing["erased"]:
            statistic.erased()

    # Loading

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


class _Batch:
    """The arms that statistics have yet to hear were `played`, and slates that are drawn ahead."""

    def __init__(self) -> None:
        self.played: list[int] = []
        self.slates: dict[int, Slate] = {}  # By the rounds before each.
        self.excluded: Set[int] = NOBODY
        self._drawn = 0  # In a row, for those exclusions.

    def draw(self, policy: Policy, request: Request) -> Slate:
        """Draws half as many again as so far, since the policy allows for those as pending."""
        if request.excluded != self.excluded:
            self.excluded, self._drawn = request.excluded, 0
        slates = policy.select_ahead(request, 1 + self._drawn // 2)
        self.slates = dict(enumerate(slates, request.round))
        self._drawn += len(slates)
        return slates[0]


def _overrides(statistic: Statistic, event: str) -> bool:
    return getattr(type(statistic), event) is not getattr(Statistic, event)


def _after(round_: int, plays: Sequence[_Play]) -> Sequence[_Play]:
    return plays if round_ < 1 else [play for play in plays if play.round > round_]


def _hearing_order(statistic: Statistic) -> tuple[int, bool, str]:
    """It does not depend on when each was first asked for, which a restart would change."""
    return statistic.stage, not isinstance(statistic, Evidences), type(statistic).__name__


def _checked(select: Callable[[Request], Slate], request: Request) -> Slate:
    slate, positions = select(request), range(len(request.state.arms))
    try:
        arms = [positions.index(arm) for arm in slate.arms]
    except (AttributeError, TypeError, ValueError):
        arms = []
    if not isinstance(slate, Slate) or not len(arms) == len(set(arms)) == request.plays:
        raise InvalidModel(
            f"the policy chose {getattr(slate, 'arms', slate)!r}; `choose` must return (arms, None)"
            f" and `select` a Slate, with {request.plays} different positions"
            f" from 0 to {len(positions) - 1}"
        )
    slate.arms = arms
    return slate
