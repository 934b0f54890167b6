"""Between records and counters in memory and the rows of `tables`, matched by name."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import repeat
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar, get_type_hints

import orjson
from pydantic import TypeAdapter
from sqlalchemy import Boolean, Table, Text

from service.core.arm import Usage
from service.core.bandit import Bandit
from service.experiments.commands.unit_of_work import LOG_TABLES
from service.experiments.experiment import Experiment, Progress
from service.experiments.records import Snapshot
from service.store import tables
from service.store.backends.bulk import Row, Statement, insert, lookup

Record = TypeVar("Record")
Convert = Callable[[Any], Any]

_JSON_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


def to_json(value: Any) -> str:
    return orjson.dumps(value, option=_JSON_OPTIONS).decode()


class Details:
    """The fields of a class that have no column, as one JSON object. Defaults are left out."""

    def __init__(self, kind: type, names: Iterable[str]) -> None:
        defaults, hints = _defaults(kind), get_type_hints(kind)
        self.defaults = {name: defaults[name] for name in names}
        self._readers = {name: TypeAdapter(hints[name]).validate_python for name in self.defaults}
        self._values_of: Convert = attrgetter(*self.defaults) if self.defaults else lambda _: None
        self._unchanged = self._values_of(SimpleNamespace(**self.defaults))

    def write(self, holders: Iterable[object]) -> list[str | None]:
        unchanged, found = self._unchanged, map(self._values_of, holders)
        return [None if values == unchanged else self._json(values) for values in found]

    def _json(self, values: Any) -> str:
        named = zip(self.defaults, values if len(self.defaults) > 1 else [values], strict=True)
        return to_json({name: value for name, value in named if value != self.defaults[name]})

    def read(self, text: str | None) -> dict[str, Any]:
        """Passes over fields that an earlier release had and this one has not."""
        stored, readers = orjson.loads(text or "{}"), self._readers
        return {name: readers[name](stored[name]) for name in stored if name in readers}


class Layout(Generic[Record]):
    """How one kind of record is stored in one table. A row starts with the experiment's id.

    A field whose column is text, and which is not text itself, is stored as JSON.
    """

    def __init__(self, table: Table, record: type[Record], key: Iterable[str]) -> None:
        self.table, self._record = table, record
        hints = get_type_hints(record)
        fields = [name for name in hints if name in table.c]
        if fields != list(hints)[: len(fields)]:
            raise TypeError(f"{record.__name__} must list the fields that have columns first")
        self._fields_of = attrgetter(*fields)
        self._details = Details(record, list(hints)[len(fields) :])
        self._has_details = bool(self._details.defaults)
        self.names = ("experiment_id", *fields, *["details"] * self._has_details)

        self._json: list[int] = []
        self._readers: list[tuple[int, Convert]] = []
        for index, name in enumerate(fields):
            if isinstance(table.c[name].type, Boolean):  # SQLite gives 0 and 1.
                self._readers.append((index, bool))
            elif isinstance(table.c[name].type, Text) and not _is_text(hints[name]):
                self._json.append(index)
                self._readers.append((index, TypeAdapter(hints[name]).validator.validate_json))

        self.insert = insert(table, self.names)
        self.replace = insert(table, self.names, replace=True)
        self.by_key = self.lookup(*(f"{name} =" for name in key))

    def lookup(self, *conditions: str) -> Statement:
        """An experiment's rows by conditions such as "round >"."""
        return lookup(self.table, "experiment_id =", *conditions, names=self.names)

    def rows(self, id_: int, records: Collection[Record]) -> list[Row]:
        """Converts a column at a time, which spares a Python call for each value."""
        columns: list[Iterable[Any]] = list(zip(*map(self._fields_of, records), strict=True))
        for index in self._json:
            columns[index] = [
                None if value is None else orjson.dumps(value, None, _JSON_OPTIONS).decode()
                for value in columns[index]
            ]
        if self._has_details:
            columns.append(self._details.write(records))
        return list(zip(repeat(id_), *columns, strict=False))

    def record(self, row: Row) -> Record:
        values = list(row[1:])
        for index, read in self._readers:
            if values[index] is not None:
                values[index] = read(values[index])
        if self._has_details and (details := values.pop()) is not None:
            return self._record(*values, **self._details.read(details))
        return self._record(*values)


def _defaults(kind: Any) -> Mapping[str, Any]:
    if not dataclasses.is_dataclass(kind):
        return dict(kind._field_defaults)
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(kind)
    }


def _is_text(hint: Any) -> bool:
    schema = TypeAdapter(hint).json_schema()
    return any(option.get("type") == "string" for option in schema.get("anyOf", [schema]))


LAYOUTS: dict[str, Layout[Any]] = {
    table.name: Layout(tables.metadata.tables[table.name], table.record, table.key)
    for table in LOG_TABLES
}
"""Of each table of the log, by name."""

SNAPSHOTS = Layout(tables.snapshots, Snapshot, ["mark"])

_PROGRESS_COLUMNS = [name for name in get_type_hints(Progress) if name in tables.experiments.c]
_PROGRESS_COLUMNS.remove("groups")
_NOT_DETAILS = {*_PROGRESS_COLUMNS, "groups"}
_PROGRESS_DETAILS = Details(
    Progress, (name for name in get_type_hints(Progress) if name not in _NOT_DETAILS)
)
_GROUPS: TypeAdapter[Any] = TypeAdapter(get_type_hints(Progress)["groups"])


def progress_columns(experiment: Experiment) -> dict[str, Any]:
    """The columns of `experiments` that a command can change."""
    bandit, progress = experiment.bandit, experiment.progress
    return {
        "round": bandit.round,
        "turns": bandit.turns,
        "faded_turns": bandit.faded_turns,
        "next_deadline": None if experiment.window is None else progress.next_deadline(),
        "train_at": experiment.training_time(),
        "groups": to_json(progress.groups) if experiment.definition.holdout else None,
        "details": _PROGRESS_DETAILS.write([progress])[0],
        **{name: getattr(progress, name) for name in _PROGRESS_COLUMNS},
    }


def read_progress(head: Any) -> Progress:
    """From a row of `experiments` that has its columns as attributes."""
    columns = {name: getattr(head, name) for name in _PROGRESS_COLUMNS}
    if head.groups is not None:
        columns["groups"] = _GROUPS.validate_json(head.groups)
    return Progress(**columns, **_PROGRESS_DETAILS.read(head.details))


class UsageRow(NamedTuple):
    experiment_id: int
    pruned: bool
    arm: int
    version: int
    indexed_version: int | None
    ticket: int
    plays: int
    missed: int
    faded: str | None


class StatisticRow(NamedTuple):
    experiment_id: int
    pruned: bool
    name: str
    part: int
    version: int
    indexed_version: int | None
    data: str | None


def faded_usage(usage: Usage) -> str:
    return to_json(
        {"plays": usage.faded_plays, "missed": usage.faded_missed, "as_of": usage.faded_as_of}
    )


def read_usage(bandit: Bandit, row: UsageRow) -> Usage:
    usage = Usage(row.ticket, bandit.arms[row.arm].usage.active, row.plays, row.missed)
    if row.faded is not None:
        faded = orjson.loads(row.faded)
        usage.faded_plays, usage.faded_missed = faded["plays"], faded["missed"]
        usage.faded_as_of = faded["as_of"]
    return usage
