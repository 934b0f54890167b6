"""What a statistic is: something counted about the arms, with a name and a stored form."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from service.core.decision import Decision
from service.core.observation import Arrival, Neighbours, Observation, Run
from service.core.state import BanditState

Value = TypeVar("Value")
Figures = Mapping[str, Sequence[float]]

KINDS: dict[str, type["Statistic"]] = {}
"""Every class of statistic, by name."""


def statistics_digest() -> str:
    """Changes whenever a release adds a statistic or raises the version of one."""
    known = sorted((name, kind.version) for name, kind in KINDS.items())
    return blake2b(repr(known).encode(), digest_size=8).hexdigest()


class Statistic(ABC):
    """Override the events that it counts. The others cost nothing.

    It is stored in numbered parts, most often one an arm. Add a part to `changed` whenever it
    changes: those alone are written. Raise `version` when the stored form changes, and stored
    experiments count it afresh from their log. To forget, weigh by `state.decay`.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    stage: ClassVar[int] = 0
    """One that is derived from other statistics has a higher stage, and hears events after them."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            KINDS[cls.name] = cls

    def __init__(self, state: BanditState) -> None:
        self.state = state
        self.changed: set[int] = set()
        self.since = -1  # It hears only of the plays after this round.

    def served(self, decision: Decision) -> None:
        """A decision was made, from any source."""
        return

    def played(self, first_round: int, arms: Iterable[int]) -> None:
        """Those arms were played from that round until now. Unlike `served`, it can be batched."""
        return

    def arrived(self, arm: int, arrival: Arrival) -> None:
        """A play was answered, or its window closed on none."""
        return

    def arrived_together(self, arm: int, arrivals: Sequence[Arrival]) -> None:
        """Override this in place of `arrived` to take a batch at once."""
        return

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        """A reward counts from now. It falls between `neighbours`, the arm's nearest others."""
        return

    def learn_run(self, arm: int, run: Run, neighbours: Neighbours) -> None:
        """Override this in place of `learn` to take a batch at once."""
        before, after = neighbours
        for observation in run:
            self.learn(arm, observation, (before, after))
            before = observation

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        """A play from before the bandit's time was imported, in `observation.round`."""
        return

    def arms_added(self) -> None:
        """`state.arms` has grown."""
        return

    def period_begun(self) -> None:
        """The rounds from the next one on must not be summed with earlier ones."""
        return

    def erased(self) -> None:
        """Contexts were removed from the log, so whatever quotes them must go too."""
        return

    @abstractmethod
    def dump(self, part: int) -> Any:
        """That part as numbers, text, lists and dictionaries; or None if it is gone."""

    @abstractmethod
    def load(self, part: int, data: Any) -> None:
        """Replaces that part with what `dump` gave, perhaps on another replica."""

    def convert(self, earlier: Mapping[str, tuple[int, Mapping[int, Any]]]) -> bool:
        """Fills itself from an earlier release's statistics: by name, the version and the parts.

        If it returns False, it is counted from the log instead.
        """
        return False

    def figures(self) -> Figures:
        """What `verify` compares with a replay of the log in round order, without subjects."""
        return {}


class Derived(Statistic, Generic[Value]):
    """Keeps a dataclass of lists or arrays that costs as much to work out as dozens of decisions.

    A new one is made after the decision that finds it due, and stored, so that replicas agree.
    """

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._latest: Value | None = None
        self._terms: list[Any] = []
        self._due_at = 0.0

    @abstractmethod
    def derive(self) -> Value: ...

    @abstractmethod
    def parse(self, fields: list[Any]) -> Value: ...

    @abstractmethod
    def progress(self) -> float:
        """What its age is measured in."""

    @abstractmethod
    def lifetime(self) -> float:
        """For how much `progress` one that was just made will serve."""

    def terms(self) -> list[Any]:
        """One that was made on other terms never serves."""
        return [len(self.state.arms), self.state.active_arms, self.state.stale_before]

    def current(self, *, even_if_due: bool = True) -> Value:
        """The stored one if it serves, and otherwise a new one, which is not stored."""
        serves = self._terms == self.terms() and (even_if_due or self.progress() < self._due_at)
        return self._latest if self._latest is not None and serves else self.derive()

    def played(self, first_round: int, arms: Iterable[int]) -> None:
        if self.progress() >= self._due_at or self._terms != self.terms():
            self._latest, self._terms = self.derive(), self.terms()
            self._due_at = self.progress() + self.lifetime()
            self.changed.add(0)

    def dump(self, part: int) -> Any:
        fields = (getattr(self._latest, field.name) for field in dataclasses.fields(self._latest))  # type: ignore[arg-type]
        return [self._due_at, self._terms, *(np.asarray(field).tolist() for field in fields)]

    def load(self, part: int, data: Any) -> None:
        self._due_at, self._terms, *fields = data
        self._latest = self.parse(fields)

    def convert(self, earlier: Any) -> bool:
        return True  # The next decision makes a new one.
