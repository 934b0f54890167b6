"""One version of what the service publishes: who is enrolled, and which arms they get."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from markov_bandit_client.errors import invalid
from markov_bandit_client.local.draws import (
    ARMS,
    HOLDOUT,
    ROTATION,
    STREAMS,
    TRAFFIC,
    Salt,
    Sampler,
    bounded_chances,
    uniform,
    with_floors,
)
from markov_bandit_client.messages import Json, Reason

Arms = tuple[str, ...]

_CACHED_ARMS = 20_000


class _Sides(NamedTuple):
    """What can be drawn under one set of exclusions, by the policy and by the holdout."""

    policy: Sampler
    holdout: Sampler | None
    propensities: Callable[[Arms], tuple[float, ...]]


class Allocation:
    """Never changes, so threads may share it.

    A `seed` is a subject's, from `seed(name)`, or any random 32 bits.
    """

    def __init__(self, body: Json) -> None:
        self.version: int = body["version"]
        self.salt: str = body["salt"]
        self.seed = Salt(self.salt).seed
        self.is_paused = body["status"] == "paused"
        self.active_arms = frozenset(body["arms"])
        self.known_arms = self.active_arms.union(body["retired_arms"])
        self.counts_subjects = body["subject_seconds"] is not None
        self.keep_seconds = _keep_seconds(body["sticky_seconds"], body["subject_seconds"])
        self._body = body
        self._is_shipped = body["status"] == "shipped"
        self._plays: int = body["plays"]
        self._holdout_share: float = body["holdout_share"]
        self._traffic: float = body["traffic"]
        self._overrides: dict[str, str] = body["overrides"] or {}
        self._payloads: Json = body["payloads"] or {}
        self._audience = [
            (name, frozenset(map(_typed, values)))
            for name, values in (body["audience"] or {}).items()
        ]
        self.enrols_everyone = not (
            self._is_shipped or self._overrides or self._audience or self._traffic < 1
        )
        self._whole = self._build(())
        self._without = lru_cache(_CACHED_ARMS // len(self.active_arms))(self._build)

    def imposed(self, subject: str | None) -> Reason | None:
        """Why even an enrolled subject gets other arms than its own, if it does."""
        if self._is_shipped:
            return "shipped"
        return "override" if subject in self._overrides else None

    def left_out(self, seed: int, context: Json | None) -> Reason | None:
        """Why a newcomer is not enrolled, if it is not."""
        for name, values in self._audience:
            value = context.get(name) if context else None
            if context and (type(value) in (dict, list) or (value is None and "." in name)):
                value = dict(_flattened(context)).get(name)
            if type(value) is list or _typed(value) not in values:
                return "audience"
        return "traffic" if self._traffic < 1 and uniform(seed, TRAFFIC) >= self._traffic else None

    def ignores_events_of(self, subject: str) -> bool:
        """True if the subject cannot be enrolled, by this or any other process."""
        never_in = uniform(self.seed(subject), TRAFFIC) >= self._body["highest_traffic"]
        return never_in or self.imposed(subject) is not None

    def unenrolled_arms(self, subject: str | None, exclude: Arms) -> Arms:
        """The subject's override, or else the winners, or else the control."""
        if exclude:
            self._without(exclude)  # Raises if too few arms are left.
        override = None if self._is_shipped or subject is None else self._overrides.get(subject)
        first = [override] if override and override in self.active_arms else []
        wanted = chain(first, (arm for arm in self._body["default_arms"] if arm != override))
        return tuple(islice((arm for arm in wanted if arm not in exclude), self._plays))

    def draw(
        self, seed: int, exclude: Arms, enrolment: int = 0
    ) -> tuple[Arms, bool, tuple[float, ...]]:
        """The arms, whether they are the holdout's, and their propensities.

        Each enrolment of a subject has an independent draw, on the same side of the holdout.
        """
        sampler, holdout, propensities = self._without(exclude) if exclude else self._whole
        in_holdout = False
        if holdout is not None and uniform(seed, HOLDOUT) < self._holdout_share:
            sampler, in_holdout = holdout, True
        offset = STREAMS * enrolment
        rotation = uniform(seed, ROTATION + offset) if sampler.mixing else 1.0
        arms = sampler.draw(uniform(seed, ARMS + offset), rotation)
        return arms, in_holdout, propensities(arms)

    def payloads_of(self, arms: Arms) -> tuple[Any, ...] | None:
        return tuple(map(self._payloads.get, arms)) if self._payloads else None

    def _build(self, exclude: Arms) -> _Sides:
        names, excluded, share = self._body["arms"], set(exclude), self._holdout_share
        order = [index for index in self._body["order"] if names[index] not in excluded]
        if len(order) < self._plays:
            detail = f"a decision needs {self._plays} of the arms and this leaves {len(order)}"
            raise invalid("#/exclude", f"{detail}; exclude fewer", "too-many-excluded")
        policy = self._policy(order)
        holdout = self._holdout(excluded) if share else None

        @lru_cache(256)
        def propensities(arms: Arms) -> tuple[float, ...]:
            return tuple(
                (1 - share) * policy.propensity(arm, slot)
                + (share * holdout.propensity(arm, slot) if holdout else 0.0)
                for slot, arm in enumerate(arms)
            )

        return _Sides(policy, holdout, propensities)

    def _policy(self, order: list[int]) -> Sampler:
        body, plays = self._body, self._plays
        names = [body["arms"][index] for index in order]
        if body["status"] == "frozen":
            return Sampler(plays, names[:plays], {}, 0.0)

        def by_arm(field: str) -> list[float]:
            value = body[field]
            return [value[index] if isinstance(value, list) else value for index in order]

        most = by_arm("max_share")
        least = with_floors(by_arm("min_share"), most, by_arm("floor"), plays)
        chances = bounded_chances(by_arm("raw_weights"), plays, least, most)
        by_name = dict(zip(names, chances, strict=True))
        return Sampler(plays, (), by_name, body["mixing"], body["slot_ranks"])

    def _holdout(self, excluded: set[str]) -> Sampler:
        """The holdout's arms, and for slots that they leave, any others alike."""
        plays = self._plays
        fixed = [arm for arm in self._body["holdout_arms"] if arm not in excluded][:plays]
        taken = excluded.union(fixed)
        others = [arm for arm in self._body["arms"] if arm not in taken]
        ones, zeros = [1.0] * len(others), [0.0] * len(others)
        chances = bounded_chances(ones, plays - len(fixed), zeros, ones)
        return Sampler(plays, fixed, dict(zip(others, chances, strict=True)), 1.0)


def _keep_seconds(sticky: float | None, window: float | None) -> float:
    """How long a subject keeps its arms. An enrolment with no `sticky_seconds` is for good."""
    if window is None:
        return sticky or 0.0
    return math.inf if sticky is None else max(sticky, window)


def _typed(value: Any) -> tuple[bool, Any]:
    """In Python True equals 1, and in an audience it does not."""
    return type(value) is bool, value


def _flattened(features: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested features under the dotted names that the service gives them."""
    for name, value in features.items():
        if type(value) is list and not (kinds := set(map(type, value))) <= {int, float}:
            value = dict.fromkeys(value, True) if kinds == {str} else dict(enumerate(value))
        if type(value) is dict:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
