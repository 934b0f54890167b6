"""One experiment's part in a transaction: the log rows that it needs, and those that it adds."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from typing import Generic, TypeVar

from service.core.observation import ObservationOrder
from service.experiments.experiment import Experiment
from service.experiments.records import (
    AllocationRecord,
    AnswerRecord,
    ChangeRecord,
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
        self.wanted_events: set[str] = set()
        self.wanted_assignments: set[str] = set()
        self.wanted_allocations: set[int] = set()

        self.decisions: dict[int, DecisionRecord] = {}
        self.rewards: dict[Play, RewardRecord] = {}
        self.neighbours: defaultdict[int, list[RewardRecord]] = defaultdict(list)  # By arm.
        self.late: dict[Play, RewardRecord] = {}
        self.subjects: dict[str, Subject] = {}
        self.answers: dict[str, AnswerRecord] = {}
        self.events: set[str] = set()
        self.assignments: dict[str, int] = {}  # The round of each client's id.
        self.allocations: dict[int, AllocationRecord] = {}

        self.orders: dict[int, ObservationOrder] = {}  # By arm: what is known to be learned.
        self.closed_so_far: dict[int, tuple[int, float]] = {}  # By round: plays, and their reward.

        self.new_decisions: list[DecisionRecord] = []
        self.new_contexts: dict[int, str] = {}  # By round.
        self.new_rewards: list[RewardRecord] = []
        self.new_late: list[RewardRecord] = []
        self.new_history: list[HistoryRecord] = []
        self.new_answers: list[AnswerRecord] = []
        self.new_events: list[str] = []
        self.new_assignments: list[tuple[str, int]] = []
        self.new_allocations: list[AllocationRecord] = []
        self.new_changes: list[ChangeRecord] = []
        self.summed_rewards: set[Play] = set()  # Their rows are replaced as events add up.
        self.forgotten_subjects: set[str] = set()
        self.changed_subjects: set[str] = set()
        self.changed_usage: set[int] = set()
        self.changed_arms: set[int] = set()
        self.changed_settings = False
        self.changed = False  # Set by every command that has something to store.

    def wants_rows(self) -> bool:
        return bool(
            self.wanted_decisions
            or self.wanted_rewards
            or self.wanted_neighbours
            or self.wanted_late
            or self.wanted_subjects
            or self.wanted_answers
            or self.wanted_events
            or self.wanted_assignments
            or self.wanted_allocations
        )

    def subject_to_change(self, hash_: str) -> Subject:
        """The subject, which must have been wanted, or a new one."""
        subject = self.subjects.get(hash_)
        if subject is None:
            subject = self.subjects[hash_] = Subject(hash_)
        subject.needed_until = max(subject.needed_until, self.now)
        self.changed_subjects.add(hash_)
        return subject


Answer = TypeVar("Answer")


class Command(ABC, Generic[Answer]):
    """A write to one experiment. If its transaction fails, it may be run again from the start.

    It names the rows that it will read in three steps, each with the earlier ones' rows at hand.
    """

    items = 1
    """How many decisions, rewards or arms it carries."""

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """Names the rows that lead to decisions: subjects, and clients' ids."""

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """Names the decisions."""

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """Names what belongs to those decisions, such as their rewards."""

    @abstractmethod
    def apply(self, experiment: Experiment, unit: UnitOfWork) -> Answer:
        """Makes the change, or raises a Refusal before making any part of it."""
