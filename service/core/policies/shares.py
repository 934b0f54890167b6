"""Holds a policy that only ranks arms to `min_share` and `max_share`, by chance and not by quota.

Every arm gets its least share, and the rest goes to the arms that the policy ranks highest, each
up to its most. The ranking is the policy's choice, then its choice without those arms, and so on.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from service.core.allocation import Allocation, Shares
from service.core.policies.base import Request, Slate

Select = Callable[[Request], Slate]

_STREAM = 12
# Ranking asks the policy once for every M arms. Past this many, the rest share the surplus evenly.
_MOST_CHOICES = 64
_ROUNDING = 1e-9


def select_within_shares(select: Select, request: Request) -> Slate:
    shares, uniform = request.state.shares, request.uniform(_STREAM)
    assert shares is not None
    if not _depends_on_ranking(request, shares):
        first, chosen = None, _draw(request, shares, iter(()), uniform)
    else:
        first = select(request)
        chosen = _draw(request, shares, _ranking(select, request, first.arms), uniform)
        if chosen == first.arms:
            return replace(first, propensities=None) if first.propensities else first
    if request.state.model.slots is not None:  # The policy says which of the arms goes where.
        chosen = select(_without(request, list({*request.available()} - {*chosen}))).arms
    if first is None:
        return Slate(chosen, None, propensities_within_shares(request, chosen), "share")
    explored = first.explored if first.explored in chosen else None
    return Slate(chosen, explored, source="share")


def propensities_within_shares(request: Request, arms: Sequence[int]) -> list[float] | None:
    """They are known only for one play, where the bounds leave the policy no say."""
    state, shares = request.state, request.state.shares
    assert shares is not None
    if request.plays > 1 or _depends_on_ranking(request, shares):
        return None
    if shares.by_arm:
        return _by_arm(request, shares, iter(())).propensities(arms)
    is_available = state.arms[arms[0]].usage.active and arms[0] not in request.excluded
    return [is_available / (state.active_arms - len(request.excluded))]


def _depends_on_ranking(request: Request, shares: Shares) -> bool:
    state, plays = request.state, request.plays
    own = [
        bounds
        for arm, bounds in shares.by_arm.items()
        if state.arms[arm].usage.active and arm not in request.excluded
    ]
    others = state.active_arms - len(request.excluded) - len(own)
    least = others * shares.least + sum(least for least, _ in own)
    most = others * shares.most + sum(most for _, most in own)
    return least + _ROUNDING < plays < most - _ROUNDING


def _draw(request: Request, shares: Shares, ranking: Iterator[int], uniform: float) -> list[int]:
    """Where all arms have the same bounds it draws ranks, and asks only for the arms it needs."""
    if shares.by_arm:
        return _by_arm(request, shares, ranking).draw(uniform)
    arms = request.state.active_arms - len(request.excluded)
    depth, allocation = _by_rank(shares.least, shares.most, arms, request.plays)
    ranks = allocation.draw(uniform)
    return _arms_at(request, list(islice(ranking, min(ranks[-1] + 1, depth))), ranks)


@lru_cache(maxsize=16)
def _by_rank(least: float, most: float, arms: int, plays: int) -> tuple[int, Allocation]:
    """How many ranks get more than the rest, and the chances of all ranks."""
    spare, top = plays - arms * least, list[float]()
    if arms * most > plays + _ROUNDING:
        while spare > _ROUNDING and len(top) < min(arms - 1, _MOST_CHOICES * plays):
            top.append(min(most, least + spare))
            spare -= most - least
    rest = max(0.0, plays - sum(top)) / (arms - len(top))
    return len(top), Allocation(top + [rest] * (arms - len(top)), plays, order=range(arms))


def _by_arm(request: Request, shares: Shares, ranking: Iterator[int]) -> Allocation:
    available, plays = request.available(), request.plays
    spare, filled = plays - sum(shares.of(arm)[0] for arm in available), {}
    for arm in islice(ranking, _MOST_CHOICES * plays):
        least, most = shares.of(arm)
        filled[arm] = (min(most, least + spare),) * 2
        if (spare := spare - (most - least)) <= _ROUNDING:
            break
    bounds = replace(shares, by_arm={**shares.by_arm, **filled})
    order = dict.fromkeys([*filled, *available])
    return Allocation([0.0] * len(request.state.arms), plays, shares=bounds, order=order)


def _ranking(select: Select, request: Request, first: list[int]) -> Iterator[int]:
    ranked, available = list(first), request.state.active_arms - len(request.excluded)
    yield from first
    while len(ranked) < available:
        following = select(_without(request, ranked[: available - request.plays])).arms
        following = [arm for arm in following if arm not in ranked]
        ranked += following
        yield from following


def _without(request: Request, arms: list[int]) -> Request:
    """The same request with more arms excluded. If the challenger is one, the next stands in."""
    excluded, challenger, every = {*request.excluded, *arms}, request.challenger, request.state.arms
    while challenger in excluded or not every[challenger].usage.active:
        challenger = (challenger + 1) % len(every)
    return replace(request, challenger=challenger, excluded=excluded)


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
