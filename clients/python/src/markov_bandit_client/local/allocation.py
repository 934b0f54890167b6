"""One version of what the service publishes, and the slates that it gives."""

from collections.abc import Callable
from functools import lru_cache

from markov_bandit_client.errors import invalid
from markov_bandit_client.local.draws import (
    ARMS,
    HOLDOUT,
    ROTATION,
    Salt,
    Sampler,
    bounded_chances,
    uniform,
)
from markov_bandit_client.messages import Json

Draw = tuple[tuple[str, ...], bool, tuple[float, ...]]
"""The arms, whether they are the holdout's, and their propensities."""

_CACHED_ARMS = 20_000


class Allocation:
    """Never changes, so threads may share it."""

    def __init__(self, body: Json) -> None:
        self.version: int = body["version"]
        self.is_paused = body["status"] == "paused"
        self.weights: dict[str, float] = dict(zip(body["arms"], body["raw_weights"], strict=True))
        self.known_arms = frozenset(body["arms"] + body["retired_arms"])
        self.subject_seconds: float | None = body["subject_seconds"]
        self.sticky_seconds: float | None = body["sticky_seconds"]
        self._order: list[str] = [body["arms"][index] for index in body["order"]]
        self._is_frozen = body["status"] == "frozen"
        self._plays: int = body["plays"]
        self._shares: tuple[float, float] = max(body["min_share"], body["floor"]), body["max_share"]
        self._mixing: float = body["mixing"]
        self._slot_ranks: list[int] | None = body["slot_ranks"]
        self._holdout_share: float = body["holdout_share"]
        self._holdout_arms: list[str] = body["holdout_arms"]
        self._salt = Salt(body["salt"])
        self._whole = self._build(())
        self._without = lru_cache(_CACHED_ARMS // len(self.weights))(self._build)

    def draw(
        self, subject: str | None, exclude: tuple[str, ...], random: Callable[[], float]
    ) -> Draw:
        """A subject's draw follows from its name. Others' come from `random`."""
        policy, control, propensities = self._without(exclude) if exclude else self._whole
        if subject is None:
            holdout = control is not None and random() < self._holdout_share
            arms = (control if control and holdout else policy).draw(random(), random())
        else:
            seed = self._salt.seed(subject)
            holdout = control is not None and uniform(seed, HOLDOUT) < self._holdout_share
            sampler = control if control and holdout else policy
            rotation = uniform(seed, ROTATION) if sampler.mixing else 1.0
            arms = sampler.draw(uniform(seed, ARMS), rotation)
        return arms, holdout, propensities(arms)

    def _build(
        self, exclude: tuple[str, ...]
    ) -> tuple[Sampler, Sampler | None, Callable[[tuple[str, ...]], tuple[float, ...]]]:
        excluded, share = set(exclude), self._holdout_share
        order = [arm for arm in self._order if arm not in excluded]
        if len(order) < self._plays:
            detail = f"a decision needs {self._plays} of the arms and this leaves {len(order)}"
            raise invalid("#/exclude", f"{detail}; exclude fewer", "too-many-excluded")
        policy = self._policy(order)
        control = self._control(excluded) if share else None

        @lru_cache(256)
        def propensities(arms: tuple[str, ...]) -> tuple[float, ...]:
            return tuple(
                (1 - share) * policy.propensity(arm, slot)
                + (share * control.propensity(arm, slot) if control else 0.0)
                for slot, arm in enumerate(arms)
            )

        return policy, control, propensities

    def _policy(self, order: list[str]) -> Sampler:
        plays = self._plays
        if self._is_frozen:
            return Sampler(plays, order[:plays], {}, 0.0)
        chances = bounded_chances([self.weights[arm] for arm in order], plays, *self._shares)
        return Sampler(
            plays, (), dict(zip(order, chances, strict=True)), self._mixing, self._slot_ranks
        )

    def _control(self, excluded: set[str]) -> Sampler:
        """The holdout's arms, and for slots that they leave, any others alike."""
        plays = self._plays
        fixed = [arm for arm in self._holdout_arms if arm not in excluded][:plays]
        taken = excluded.union(fixed)
        others = [arm for arm in self.weights if arm not in taken]
        chances = bounded_chances([1.0] * len(others), plays - len(fixed), 0.0, 1.0)
        return Sampler(plays, fixed, dict(zip(others, chances, strict=True)), 1.0)
