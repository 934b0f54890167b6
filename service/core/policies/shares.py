"""Holds any policy to `min_share` and `max_share`, by chance and never by quota."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from service.core.policies.base import Request, Slate, SlatePolicy
from service.core.state import ShareBounds

_STREAM = 12
# Ranking asks the policy once for every M arms. Past this many, the rest share the surplus evenly.
_MOST_CHOICES = 64
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class _Chances:
    """Each rank's chance of being played: `top` for the best arms, and `rest` for each other."""

    top: list[float]
    rest: float

    @classmethod
    @lru_cache(maxsize=64)
    def within(cls, shares: ShareBounds, arms: int, plays: int) -> "_Chances":
        """Every arm gets the least, and what is left fills the best ranks to the most."""
        least, most = shares
        spare = plays - arms * least
        top: list[float] = []
        if arms * most > plays + _ROUNDING:
            while spare > _ROUNDING and len(top) < min(arms - 1, _MOST_CHOICES * plays):
                top.append(min(most, least + spare))
                spare -= most - least
        return cls(top, max(0.0, plays - sum(top)) / (arms - len(top)))

    def draw(self, uniform: float, arms: int, plays: int) -> list[int]:
        """Lays the chances end to end, and takes the ranks that cover u, 1 + u, 2 + u and so on."""
        ranks: list[int] = []
        end = 0.0
        for rank, chance in enumerate(self.top):
            end += chance
            if len(ranks) < plays and len(ranks) + uniform < end:
                ranks.append(rank)
        for slot in range(len(ranks), plays):
            rank = len(self.top) + int((slot + uniform - end) / (self.rest or 1.0))
            # The bounds keep rounding from repeating a rank or running past the last.
            ranks.append(min(max(rank, ranks[-1] + 1 if ranks else 0), arms - plays + slot))
        return ranks


class Shares(SlatePolicy):
    """Plays the arms that `policy` ranks highest as often as `state.shares` allow.

    The ranking is the policy's choice, then its choice without those arms, and so on. The bounds
    hold for every ranking, so they hold however the policy comes by it. Bounds that cannot be met
    give an even split.
    """

    def __init__(self, policy: SlatePolicy) -> None:
        self._policy = policy

    def select(self, request: Request) -> Slate:
        state, plays = request.state, request.plays
        arms = state.active_arms - len(request.excluded)
        if state.shares is None or arms == plays:
            return self._policy.select(request)
        chances = _Chances.within(state.shares, arms, plays)
        ranks = chances.draw(request.uniform(_STREAM), arms, plays)
        if not chances.top:
            chosen = self._in_slot_order(request, _arms_at(request, [], ranks))
            return Slate(chosen, propensities=self.propensities(request, chosen), source="share")
        first = self._policy.select(request)
        if ranks[-1] == plays - 1 < len(chances.top):
            return replace(first, propensities=None) if first.propensities else first
        ranked = self._ranking(request, first.arms, min(ranks[-1] + 1, len(chances.top)))
        chosen = self._in_slot_order(request, _arms_at(request, ranked, ranks))
        return Slate(chosen, first.explored if first.explored in chosen else None, source="share")

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float] | None:
        """Under bounds they are known only for an even split of one play."""
        state = request.state
        available = state.active_arms - len(request.excluded)
        if state.shares is None or available == request.plays:
            return self._policy.propensities(request, arms)
        if request.plays > 1 or _Chances.within(state.shares, available, 1).top:
            return None
        (arm,) = arms
        return [(state.arms[arm].usage.active and arm not in request.excluded) / available]

    def _ranking(self, request: Request, first: list[int], length: int) -> list[int]:
        ranked = list(first)
        most_left_out = request.state.active_arms - len(request.excluded) - request.plays
        while len(ranked) < length:
            following = self._policy.select(_without(request, ranked[:most_left_out])).arms
            ranked += [arm for arm in following if arm not in ranked]
        return ranked[:length]

    def _in_slot_order(self, request: Request, chosen: list[int]) -> list[int]:
        """Where slots differ, the policy says which of the arms goes where."""
        if request.state.model.slots is None:
            return chosen
        others = [arm for arm in request.available() if arm not in chosen]
        return self._policy.select(_without(request, others)).arms


def _without(request: Request, arms: list[int]) -> Request:
    """The same request with more arms excluded. If the challenger is one, the next stands in."""
    excluded, challenger, every = {*request.excluded, *arms}, request.challenger, request.state.arms
    while challenger in excluded or not every[challenger].usage.active:
        challenger = (challenger + 1) % len(every)
    return Request(
        request.state, challenger, excluded, request.context, request.now, request.subject
    )


def _arms_at(request: Request, ranked: list[int], ranks: list[int]) -> list[int]:
    """The arms of those ranks. After `ranked`, the other available arms follow by position."""
    if ranks[-1] < len(ranked):
        return [ranked[rank] for rank in ranks]
    every, passed_over = request.state.arms, [*request.excluded, *ranked]
    if request.state.active_arms < len(every):
        passed_over += [position for position, arm in enumerate(every) if not arm.usage.active]
    passed_over.sort()

    def unranked(position: int) -> int:
        for skipped in passed_over:
            position += skipped <= position
        return position

    return [ranked[rank] if rank < len(ranked) else unranked(rank - len(ranked)) for rank in ranks]
