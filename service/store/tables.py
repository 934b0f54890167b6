"""The schema. Every key starts with the experiment's id, and no table has a second index on the
write path.

Times are microseconds since 1970. An arm's real-valued sums are JSON text: both databases keep it
digit for digit, and SQLite can then return thousands of arms as one value (see `bulk`).
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
)
from sqlalchemy.types import TypeEngine

metadata = MetaData()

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


def _log_table(name: str, *columns: Column[Any]) -> Table:
    # No foreign key: checking one costs as much as the insert, and a log is deleted in pieces.
    key = _keys(experiment_id=BigInteger)
    return Table(name, metadata, *key, *columns, sqlite_with_rowid=False)


# Every write locks and updates this row, so it holds counters alone. `key` is null from a
# deletion until the log has been purged.
experiments = Table(
    "experiments",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("key", Text, unique=True),
    *_required(version=BigInteger, settings_version=BigInteger, round=BigInteger),
    *_required(turns=BigInteger, faded_turns=Double, clock=BigInteger, settled_round=BigInteger),
    *_optional(next_deadline=BigInteger),
    *_required(pruned_round=BigInteger, imported=BigInteger, late=BigInteger, defaulted=BigInteger),
    *_optional(groups=Text),
    sqlite_autoincrement=True,
)

settings = _state_table(
    "settings",
    *_required(definition=Text, secret=Text, created_at=BigInteger, model_warnings=Text),
    *_required(policy=Text, policy_arms=Integer, status=Text, frozen_order=Text),
    *_optional(description=Text),
)

arms = _state_table("arms", *_keys(arm=Integer), *_required(name=Text, active=Boolean))

# An arm's sums are split so that a decision does not rewrite its transition counts. An arm with
# no row is as it was created. Rows marked `pruned` sum only what has been pruned from the log.
arm_usage = _state_table(
    "arm_usage",
    *_keys(pruned=Boolean, arm=Integer),
    *_required(version=BigInteger, ticket=BigInteger, plays=BigInteger, missed=BigInteger),
    *_optional(faded=Text),
)
arm_usage.dialect_kwargs["sqlite_with_rowid"] = False

arm_evidence = _state_table(
    "arm_evidence",
    *_keys(pruned=Boolean, arm=Integer),
    *_required(version=BigInteger, observations=BigInteger, skipped=BigInteger),
    *_required(total_and_mean=Text, state_counts=Text, transitions=Text, adjacent=Text),
    *_required(recency=Text, reporting=Text),
    *_optional(faded=Text, latest=Text),
)

pruned_totals = _state_table("pruned_totals", *_required(totals=Text))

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
    *_optional(subject=Text),
)


def _rewards_table(name: str) -> Table:
    # Keyed by arm and then round, so a reward's neighbours are next to it.
    return _log_table(
        name,
        *_keys(arm=Integer, round=BigInteger),
        *_required(play=BigInteger, state=SmallInteger),
        *_optional(value=Double),
        *_required(reported_at=BigInteger),
    )


rewards = _rewards_table("rewards")
late_rewards = _rewards_table("late_rewards")

history = _log_table(
    "history",
    *_keys(number=BigInteger),
    *_required(round=BigInteger, created_at=BigInteger, arm=Integer, state=SmallInteger),
    *_required(value=Double, previous_state=SmallInteger),
)

subjects = _log_table(
    "subjects",
    *_keys(hash=Text),
    *_required(arms=Text, sticky_until=BigInteger, closed_plays=BigInteger, reward=Double),
)

answers = _log_table(
    "answers", *_keys(key=Text), *_required(fingerprint=Text, answer=Text, created_at=BigInteger)
)

LOG_TABLES = (decisions, rewards, late_rewards, history, subjects, answers)
