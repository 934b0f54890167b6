"""One experiment's part in a transaction: the log rows that it needs, and those that it adds."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from typing import Generic, TypeVar

from service.core.observation import ObservationOrder
from service.experiments.experiment import Experiment
from service.experiments.records import (
    AnswerRecord,
    DecisionRecord,
    HistoryRecord,
    Play,
    RewardRecord,
    Subject,
)


class UnitOfWork:
    """Commands say what they want, the store fetches it for all at once, and they then run in
    memory. What one adds is at once visible to the next.
    """

    def __init__(self, now: int) -> None:
        self.now = now
        self.counts: Counter[str] = Counter()

        self.wanted_decisions: set[int] = set()
        self.wanted_rewards: set[Play] = set()
        self.wanted_neighbours: set[Play] = set()
        self.wanted_late: set[Play] = set()
        self.wanted_subjects: set[str] = set()
        self.wanted_answers: set[str] = set()

        self.decisions: dict[int, DecisionRecord] = {}
        self.rewards: dict[Play, RewardRecord] = {}
        self.orders: defaultdict[int, ObservationOrder] = defaultdict(ObservationOrder)
        self.late: dict[Play, RewardRecord] = {}
        self.subjects: dict[str, Subject] = {}
        self.answers: dict[str, AnswerRecord] = {}

        self.new_decisions: list[DecisionRecord] = []
        self.new_rewards: list[RewardRecord] = []
        self.new_late: list[RewardRecord] = []
        self.new_history: list[HistoryRecord] = []
        self.new_answers: list[AnswerRecord] = []
        self.changed_subjects: set[str] = set()
        self.changed_usage: set[int] = set()
        self.changed_evidence: set[int] = set()
        self.changed_arms: set[int] = set()
        self.changed_settings = False
        self.changed = False  # Set by every command that has something to store.


Answer = TypeVar("Answer")


class Command(ABC, Generic[Answer]):
    """A write to one experiment. If its transaction fails, it may be run again from the start."""

    items = 1
    """How many decisions, rewards or arms it carries."""

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """Names the decisions that it will read."""

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """Names the other rows that it will read, with those decisions at hand."""

    @abstractmethod
    def apply(self, experiment: Experiment, unit: UnitOfWork) -> Answer:
        """Makes the change, or raises a Refusal before making any part of it."""
