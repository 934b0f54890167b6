"""The schema. Every key starts with the experiment's id. The few second indexes are partial, so
a write pays for one only if it needs it.

Times are microseconds since 1970. Lists, and the further fields in `details`, are JSON. An arm's
real-valued sums are JSON too: both databases keep text digit for digit, and SQLite can then return
thousands of arms as one value (see `bulk`).
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
)
from sqlalchemy.types import TypeEngine

metadata = MetaData()
LOG_TABLES: list[Table] = []

_Type = type[TypeEngine[Any]]


def _keys(**columns: _Type) -> list[Column[Any]]:
    return [
        Column(name, type_, primary_key=True, autoincrement=False)
        for name, type_ in columns.items()
    ]


def _required(**columns: _Type) -> list[Column[Any]]:
    return [Column(name, type_, nullable=False) for name, type_ in columns.items()]


def _optional(**columns: _Type) -> list[Column[Any]]:
    return [Column(name, type_) for name, type_ in columns.items()]


def _state_table(name: str, *columns: Column[Any]) -> Table:
    owner = ForeignKey("experiments.id", ondelete="CASCADE")
    key = Column("experiment_id", BigInteger, owner, primary_key=True, autoincrement=False)
    return Table(name, metadata, key, *columns)


def _log_table(name: str, *columns: Column[Any], rowid: bool = False) -> Table:
    # No foreign key: checking one costs as much as the insert, and a log is deleted in pieces.
    key = _keys(experiment_id=BigInteger)
    LOG_TABLES.append(Table(name, metadata, *key, *columns, sqlite_with_rowid=rowid))
    return LOG_TABLES[-1]


# Every write locks and updates this row, so it holds counters alone. `key` is null from a
# deletion until the log has been purged.
experiments = Table(
    "experiments",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("experiment_key", Text, key="key", unique=True),
    *_required(version=BigInteger, settings_version=BigInteger, round=BigInteger),
    *_required(turns=BigInteger, faded_turns=Double, clock=BigInteger, unmatched_events=BigInteger),
    *_optional(next_deadline=BigInteger),
    *_required(pruned_round=BigInteger, imported=BigInteger, late=BigInteger, defaulted=BigInteger),
    *_optional(groups=Text, details=Text, train_at=BigInteger),
    *_optional(last_decision_at=BigInteger, writers=Text),
    *_optional(bulk_evaluation=Boolean),  # As defined, so that listing those reads no settings.
    sqlite_autoincrement=True,
)

settings = _state_table(
    "settings",
    *_required(definition=Text, secret=Text, created_at=BigInteger, model_warnings=Text),
    *_required(policy=Text, policy_arms=Integer, status=Text, frozen_order=Text),
    *_optional(description=Text, options=Text, statistics_digest=Text),
)

arms = _state_table(
    "arms", *_keys(arm=Integer), *_required(name=Text, active=Boolean), *_optional(features=Text)
)

# The sums over the log. What has no row is as it was created. Rows marked `pruned` sum only what
# has been pruned. `indexed_version` repeats `version` where an experiment has many arms.
arm_usage = _state_table(
    "arm_usage",
    *_keys(pruned=Boolean, arm=Integer),
    *_required(version=BigInteger, ticket=BigInteger, plays=BigInteger, missed=BigInteger),
    *_optional(faded=Text, indexed_version=BigInteger),
)
arm_usage.dialect_kwargs["sqlite_with_rowid"] = False

statistics = _state_table(
    "statistics",
    *_keys(pruned=Boolean, name=Text, part=Integer),
    *_required(version=BigInteger),
    *_optional(data=Text, indexed_version=BigInteger),
)

changes = _state_table(
    "changes",
    *_keys(number=Integer),
    *_required(round=BigInteger, created_at=BigInteger, kind=Text, detail=Text),
)

# The verdict and checks as of `version`. Writing it takes no lock on the experiment.
summaries = _state_table(
    "summaries",
    *_required(version=BigInteger, made_at=BigInteger, state=Text, check_names=Text, summary=Text),
    *_optional(alarming=Boolean, guarded=Boolean),
)

notifications = _state_table(
    "notifications",
    *_keys(created_at=BigInteger),
    *_required(id=Text, body=Text, attempts=Integer, due_at=BigInteger),
)

# The experiment-wide sums of what has been pruned, and how far an unfinished prune has got.
pruned_totals = _state_table("pruned_totals", *_required(totals=Text), *_optional(scan=Text))

snapshots = _state_table(
    "snapshots",
    *_keys(mark=BigInteger),
    *_required(round=BigInteger, created_at=BigInteger, plays=Text, means=Text),
)

# One row a decision: its plays are the entries of `arms` and `play_numbers`, by slot.
decisions = _log_table(
    "decisions",
    *_keys(round=BigInteger),
    *_required(created_at=BigInteger),
    *_optional(deadline=BigInteger),
    *_required(arms=Text, play_numbers=Text, explored=Boolean, holdout=Boolean),
    *_optional(subject=Text, source=Text, excluded=Text, propensities=Text),
    *_optional(version=BigInteger, client_id=Text, details=Text),
)

# Apart from the decisions, which every reward reads.
contexts = _log_table("contexts", *_keys(round=BigInteger), *_required(context=Text), rowid=True)


def _rewards_table(name: str) -> Table:
    # Keyed by arm and then round, so a reward's neighbours are next to it.
    return _log_table(
        name,
        *_keys(arm=Integer, round=BigInteger),
        *_required(play=BigInteger, state=SmallInteger),
        *_optional(value=Double),
        *_required(reported_at=BigInteger),
        *_optional(tally=Text),
    )


rewards = _rewards_table("rewards")
late_rewards = _rewards_table("late_rewards")

metrics = _log_table(
    "metrics",
    *_keys(round=BigInteger, arm=Integer),
    *_required(reported=Text),
    *_optional(details=Text),
)

history = _log_table(
    "history",
    *_keys(number=BigInteger),
    *_required(round=BigInteger, created_at=BigInteger, arm=Integer, state=SmallInteger),
    *_required(value=Double, previous_state=SmallInteger),
    *_optional(context=Text, details=Text),
)

subjects = _log_table(
    "subjects",
    *_keys(hash=Text),
    *_required(arms=Text, sticky_until=BigInteger, closed_plays=BigInteger, reward=Double),
    *_optional(needed_until=BigInteger, details=Text, holdout=Boolean),
    *_required(round=BigInteger, decided_at=BigInteger),
    *_required(enrolments=Integer, local_enrolments=BigInteger),
)

answers = _log_table(
    "answers",
    *_keys(key=Text),
    *_required(fingerprint=Text, answer=Text, created_at=BigInteger, compressed=Boolean),
)

# The ids that clients chose, each of which counts once.
events = _log_table(
    "events",
    *_keys(id=Text),
    *_required(created_at=BigInteger, round=BigInteger, waits_until=BigInteger),
    *_optional(subject=Text, details=Text),
)
assignments = _log_table(
    "assignments", *_keys(id=Text), *_required(round=BigInteger, created_at=BigInteger)
)

allocations = _log_table(
    "allocations",
    *_keys(version=BigInteger),
    *_required(created_at=BigInteger, document=Text, kept_for=BigInteger),
    rowid=True,
)

for _column in (
    *(decisions.c.subject, events.c.subject),
    *(arm_usage.c.indexed_version, statistics.c.indexed_version),
):
    Index(
        f"{_column.table.name}_by_{_column.name}",
        _column.table.c.experiment_id,
        _column,
        sqlite_where=_column.is_not(None),
        postgresql_where=_column.is_not(None),
    )
