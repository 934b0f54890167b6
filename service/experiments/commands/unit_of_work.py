"""One experiment's part in a transaction: the log rows that it needs, and those that it adds."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter
from typing import Any, Generic, Self, TypeVar

from service.core.observation import ObservationOrder
from service.experiments.experiment import Experiment
from service.experiments.principal import SERVICE, Principal
from service.experiments.records import (
    AllocationRecord,
    Answered,
    AnswerRecord,
    AssignmentRecord,
    ChangeRecord,
    ContextRecord,
    DecisionRecord,
    EventRecord,
    HistoryRecord,
    MetricsRecord,
    Play,
    RewardRecord,
    Subject,
)
from service.experiments.refusals import Refusal, RefusalMidway

Key = TypeVar("Key")
Record = TypeVar("Record")


class Rows(dict[Key, Record]):
    """The records of one table that a unit of work holds, by key.

    `wanted` are the keys that are yet to be fetched, and `changed` the records to be written.
    """

    __slots__ = ("_key_of", "changed", "replaces", "wanted")

    def __init__(self, table: "LogTable[Key, Record]") -> None:
        self._key_of = table.key_of
        self.wanted: set[Key] = set()
        self.changed: dict[Key, Record] = {}
        self.replaces = False

    def hold(self, record: Record) -> None:
        """Takes a record that was fetched."""
        self[self._key_of(record)] = record

    def add(self, record: Record) -> None:
        """Stores a new record. If its key is taken, the database fails the transaction."""
        key = self._key_of(record)
        self[key] = self.changed[key] = record

    def add_all(self, records: Collection[Record]) -> None:
        added = dict(zip(map(self._key_of, records), records, strict=True))
        self.update(added)
        self.changed.update(added)

    def put(self, record: Record) -> None:
        """Stores a record in place of any with its key."""
        self.add(record)
        self.replaces = True

    def drop(self, key: Key) -> None:
        """Lets go of a record, so that it is not written. A stored row stays."""
        self.pop(key, None)
        self.changed.pop(key, None)


class LogTable(Generic[Key, Record]):
    """Describes a table of the log: its kind of record, and the fields that are the key.

    It has the name of its attribute of `UnitOfWork`, where it gives that unit's `Rows`. The store
    fetches, saves and deletes rows by this description and the table of the same name.
    """

    def __init__(self, record: type[Record], *key: str) -> None:
        self.record = record
        self.key = key
        self.key_of: Callable[[Record], Any] = attrgetter(*key)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        LOG_TABLES.append(self)

    def __get__(self, unit: "UnitOfWork", owner: type) -> Rows[Key, Record]:
        """Runs at the first use only, so a unit pays for no table that it leaves alone."""
        rows = vars(unit)[self.name] = unit.tables.setdefault(self.name, Rows(self))
        return rows


LOG_TABLES: list[LogTable[Any, Any]] = []


class UnitOfWork:
    """Commands say what they want, the store fetches it for all at once, and they then run in
    memory. What one adds is at once visible to the next.
    """

    decisions = LogTable[int, DecisionRecord](DecisionRecord, "round")
    contexts = LogTable[int, ContextRecord](ContextRecord, "round")
    rewards = LogTable[Play, RewardRecord](RewardRecord, "arm", "round")
    late_rewards = LogTable[Play, RewardRecord](RewardRecord, "arm", "round")
    metrics = LogTable[Play, MetricsRecord](MetricsRecord, "arm", "round")
    history = LogTable[int, HistoryRecord](HistoryRecord, "number")
    subjects = LogTable[str, Subject](Subject, "hash")
    answers = LogTable[str, AnswerRecord](AnswerRecord, "key")
    events = LogTable[str, EventRecord](EventRecord, "id")
    assignments = LogTable[str, AssignmentRecord](AssignmentRecord, "id")
    allocations = LogTable[int, AllocationRecord](AllocationRecord, "version")
    changes = LogTable[int, ChangeRecord](ChangeRecord, "number")

    def __init__(self, now: int, tables: dict[str, Rows[Any, Any]] | None = None) -> None:
        self.now = now
        self.counts: Counter[str] = Counter()
        self.tables = {} if tables is None else tables  # Those that are in use, by name.

        # Two look-ups that are not by key: the observations on either side of a play, by arm, and
        # the ids of the events that wait for a subject. Those events are put in `events`.
        self.wanted_neighbours: set[Play] = set()
        self.neighbours: defaultdict[int, list[RewardRecord]] = defaultdict(list)
        self.wanted_waiting: set[str] = set()
        self.waiting: defaultdict[str, list[str]] = defaultdict(list)

        self.orders: dict[int, ObservationOrder] = {}  # By arm: what is known to be learned.
        self.first_rewards: list[Answered] = []  # From events, until the statistics hear of them.
        self.closed_so_far: dict[int, tuple[int, float]] = {}  # By round: plays, and their reward.

        self.forgotten_subjects: set[str] = set()
        self.changed_usage: set[int] = set()
        self.changed_arms: set[int] = set()
        self.changed_settings = False
        self.changed = False  # Set by every command that has something to store.

    def wants_rows(self) -> bool:
        for rows in self.tables.values():
            if rows.wanted:
                return True
        return bool(self.wanted_neighbours or self.wanted_waiting)

    def subject_to_change(self, hash_: str) -> Subject:
        """The subject, which must have been wanted, or a new one."""
        subjects = self.subjects
        subjects[hash_] = subjects.changed[hash_] = subject = subjects.get(hash_) or Subject(hash_)
        subjects.replaces = True
        if subject.needed_until < self.now:
            subject.needed_until = self.now
        return subject


Answer = TypeVar("Answer")


class Command(ABC, Generic[Answer]):
    """A write to one experiment. If its transaction fails, it may be run again from the start.

    It names the rows that it will read in three steps, each with the earlier ones' rows at hand.
    """

    items = 1
    """How many decisions, rewards or arms it carries."""

    caller: Principal = SERVICE

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """Names the rows that lead to decisions: subjects, and clients' ids."""

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """Names the decisions."""

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """Names what belongs to those decisions, such as their rewards."""

    @abstractmethod
    def apply(self, experiment: Experiment, unit: UnitOfWork) -> Answer:
        """Makes the change, or raises a Refusal before making any part of it."""

    @classmethod
    def apply_together(
        cls, commands: Sequence[Self], experiment: Experiment, unit: UnitOfWork
    ) -> list[Answer | Refusal]:
        """Applies commands that follow each other. A kind may override it to share their work."""
        return [answer_or_refusal(each.apply, experiment, unit) for each in commands]


def answer_or_refusal(apply: Callable[..., Answer], *arguments: Any) -> Answer | Refusal:
    try:
        return apply(*arguments)
    except RefusalMidway:
        raise
    except Refusal as refusal:
        return refusal.with_traceback(None)
