"""A user's own policy in a comparison, stopped if it breaks the protocol."""

from collections.abc import Callable, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from service.core.bandit import Bandit, Policy
from service.core.policies.base import Choice, Request, Slate, SlatePolicy
from service.core.state import BanditState
from service.lab.errors import BadInput


@dataclass(frozen=True)
class OwnPolicy:
    """A policy of your own. `build` makes a new one for each run, from that run's seed."""

    name: str
    build: Callable[[int], Policy]


def copied_for_each_run(policy: Policy) -> OwnPolicy:
    if isinstance(policy, type) or not hasattr(policy, "choose"):
        raise BadInput(
            f"{policy!r} is no policy: give a name, an object with a `choose` method, or "
            "OwnPolicy(name, build) with a function that makes one from a seed"
        )
    return OwnPolicy(type(policy).__name__, lambda seed: deepcopy(policy))


def build_checked(own: OwnPolicy, seed: int) -> Policy:
    """Unchecked, a policy that repeats an arm or plays too few would show a false regret."""
    policy = own.build(seed)
    if isinstance(policy, SlatePolicy) and type(policy).choose is SlatePolicy.choose:
        return _CheckedSlates(own.name, policy)
    return _CheckedChoices(own.name, policy)


class _CheckedChoices:
    def __init__(self, name: str, policy: Policy) -> None:
        self._name, self._policy = name, policy

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        choice = self._policy.choose(bandit, challenger, excluded)
        try:
            chosen, explored = choice
        except (TypeError, ValueError):
            chosen, explored = [], None
        if (arms := _positions(chosen, bandit)) is None:
            raise _broken(self._name, choice, "`choose` must return (arms, None)", bandit)
        return arms, explored


class _CheckedSlates(SlatePolicy):
    def __init__(self, name: str, policy: SlatePolicy) -> None:
        self._name, self._policy = name, policy
        self.needs_warm_up, self.keeps_shares = policy.needs_warm_up, policy.keeps_shares

    def attach(self, state: BanditState) -> None:
        self._policy.attach(state)

    def select(self, request: Request) -> Slate:
        slate = self._policy.select(request)
        arms = _positions(slate.arms, request.state) if isinstance(slate, Slate) else None
        if arms is None:
            raise _broken(self._name, slate, "`select` must return a Slate", request.state)
        return replace(slate, arms=arms)

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float] | None:
        return self._policy.propensities(request, arms)

    def current_means(self, state: BanditState, now: int) -> list[float | None] | None:
        return self._policy.current_means(state, now)


def _positions(chosen: Any, state: BanditState) -> list[int] | None:
    """The arms as plain numbers, or None unless they are `plays` different positions."""
    try:
        arms = [range(len(state.arms)).index(arm) for arm in chosen]
    except (TypeError, ValueError):
        return None
    return arms if len(arms) == len(set(arms)) == state.plays else None


def _broken(name: str, answer: object, rule: str, state: BanditState) -> BadInput:
    return BadInput(
        f"policy {name} returned {answer!r}; {rule}, "
        f"with {state.plays} different positions from 0 to {len(state.arms) - 1}"
    )
