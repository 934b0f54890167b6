"""The tables that belong to no one experiment: keys, the record, and what replicas agree on."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text

from service.store.tables import metadata

access_keys = Table(
    "access_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("hash", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("experiments", Text),  # A JSON list of patterns.
    Column("rate_limit", Integer),
    Column("created_at", BigInteger, nullable=False),
)

# Sharded by experiment like a log, so that a row is written with its change, but never purged.
audit_log = Table(
    "audit_log",
    metadata,
    Column("experiment_id", BigInteger, primary_key=True, autoincrement=False),
    Column("created_at", BigInteger, primary_key=True, autoincrement=False),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("experiment", Text),
    Column("round", BigInteger),
    Column("kind", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Index("audit_log_by_time", "created_at", "experiment_id", "number"),
)

# One row.
shared_state = Table(
    "shared_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("keys_version", BigInteger, nullable=False),
    Column("pruning_due_at", BigInteger, nullable=False),
)
