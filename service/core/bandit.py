"""K arms and the policy that chooses among them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from copy import copy
from typing import Protocol, cast

from service.core.counting import Counts
from service.core.decay import Decay
from service.core.decision import NOBODY, Context, Decision, Slate
from service.core.errors import InvalidModel
from service.core.model import Model
from service.core.observation import NO_STATE, Arrival, Observation, ObservedRuns
from service.core.policies.base import Choice, Request, SlatePolicy
from service.core.policies.shares import Shares
from service.core.policies.warm_up import NewArmsInTurn, WarmUp
from service.core.state import Changes, ShareBounds
from service.core.statistics.base import Statistic

__all__ = ["NOBODY", "Bandit", "Decision", "Policy"]


class Policy(Protocol):
    """The short form of a `SlatePolicy`, for one that needs no context or statistic."""

    def choose(self, bandit: "Bandit", challenger: int, excluded: Set[int]) -> Choice:
        """Picks `bandit.plays` arms that are active, observed and not excluded.

        There are always enough. `challenger` is the arm whose turn it is; if it has no
        observation yet, the bandit puts it in the last slot afterwards. `bandit.changed` holds
        the arms that changed since the policy last chose, and all of them at first.
        """


class _Adapter(SlatePolicy):
    def __init__(self, policy: Policy, changes: Changes) -> None:
        self._policy, self._changes = policy, changes

    def select(self, request: Request) -> Slate:
        bandit = cast(Bandit, request.state)
        arms, explored = self._policy.choose(bandit, request.challenger, request.excluded)
        self._changes.take(bandit)
        return Slate(arms, explored)


class Bandit(Counts):
    """Decides with `decide` and learns with `reward`. Arms are known by position.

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
        policy: Policy,
        arms: int,
        plays: int = 1,
        half_life: float | None = None,
        *,
        seed: int = 0,
        statistics: Iterable[type[Statistic]] = (),
    ) -> None:
        if not 1 <= plays <= arms:
            raise InvalidModel(f"plays must be from 1 to the number of arms, {arms}")
        super().__init__(model, arms, plays, Decay(half_life), seed)
        self._rewarded: defaultdict[int, ObservedRuns] = defaultdict(ObservedRuns)
        for kind in statistics:
            self.statistic(kind)
        self.set_policy(policy)

    @property
    def policy(self) -> Policy:
        return self._policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        self.set_policy(policy)

    @property
    def changed(self) -> Set[int]:
        """For a `Policy`: the arms that changed since it last chose."""
        return set(copy(self._changes).take(self))

    def set_policy(self, policy: Policy) -> None:
        self._policy, self._changes = policy, Changes()
        # A subclass of a built-in policy may override `choose`, which must then be heard.
        if isinstance(policy, SlatePolicy) and type(policy).choose is SlatePolicy.choose:
            self.slate_policy: SlatePolicy = policy
        else:
            self.slate_policy = _Adapter(policy, self._changes)
        self.slate_policy.attach(self)
        self._wrap()

    def set_shares(self, shares: ShareBounds | None) -> None:
        """Bounds each available arm's probability of being in a decision."""
        self.shares = shares
        self._wrap()

    def decide(
        self,
        excluded: Set[int] = NOBODY,
        context: Context | None = None,
        now: int = 0,
        deadline: int | None = None,
        subject: str | None = None,
    ) -> Decision:
        """Plays one round. `excluded` holds active arms only, and leaves at least `plays`."""
        challenger = self.queue.take_turn(excluded)
        is_warm = self.observed_arms == self.active_arms and self.round >= self.warm_up_rounds
        policy = self._when_warm if is_warm else self._wrapped
        slate = policy.select(Request(self, challenger, excluded, context, now, subject))
        return self.record(slate, challenger, excluded, now, deadline)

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
        return self._wrapped.propensities(request, arms)

    def serve(self, chosen: list[int]) -> Decision:
        """Plays one round with arms that the policy did not choose, and uses up no turn."""
        return self.record(Slate(chosen, source="local"))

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
        observation = Observation(round_, play, *self._outcome(state, value), slot)
        before, after = self._rewarded[arm].insert(observation)
        self.arrived(arm, Arrival(round_, play, "reported", decision.at, now, observation.value))
        self.observe(arm, observation, (before, after) if after else None)

    def _outcome(self, state: int | None, value: float | None) -> tuple[int, float]:
        model = self.model
        if (state is None) == (value is None):
            raise ValueError("give either a value or a state")
        if value is not None:
            score = model.score(value)
            if not model.rewards:
                if not abs(value) < float("inf"):
                    raise ValueError("a value must be a finite number")
                return NO_STATE, score
            if model.rewards.count(score) != 1:
                raise ValueError(f"{value!r} is not the reward of exactly one state")
            return model.rewards.index(score), score
        if state is None or not 0 <= state < len(model.rewards):
            raise ValueError(f"the model has no state {state!r}")
        return state, model.rewards[state]

    def _wrap(self) -> None:
        """Once every arm is observed the warm-up's wrappers do nothing, so they are left out."""
        self._when_warm = policy = self.slate_policy
        self._wrapped = WarmUp(NewArmsInTurn(policy)) if policy.needs_warm_up else policy
        if self.shares is not None and not policy.keeps_shares:
            self._wrapped, self._when_warm = Shares(self._wrapped), Shares(policy)
