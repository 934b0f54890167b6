"""What a statistic is: something counted about the arms, with a name and a stored form."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any, ClassVar

from service.core.decision import Decision
from service.core.observation import Arrival, Neighbours, Observation
from service.core.state import BanditState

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
        if "name" in vars(cls):
            KINDS[cls.name] = cls

    def __init__(self, state: BanditState) -> None:
        self.state = state
        self.changed: set[int] = set()
        self.since = -1  # It hears only of the plays after this round.

    def served(self, decision: Decision) -> None:
        """A decision was made, from any source."""
        return

    def arrived(self, arm: int, arrival: Arrival) -> None:
        """A play was answered, or its window closed on none."""
        return

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        """A reward counts from now. It falls between `neighbours`, the arm's nearest others."""
        return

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
