"""Named keys, a record of changes that outlives their experiment, and the replicas' shared row."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "access_keys",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("experiments", sa.Text),
        sa.Column("rate_limit", sa.Integer),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "shared_state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("keys_version", sa.BigInteger, nullable=False),
        sa.Column("pruning_due_at", sa.BigInteger, nullable=False),
    )
    op.execute("INSERT INTO shared_state VALUES (1, 0, 0)")
    op.create_table(
        "audit_log",
        sa.Column("experiment_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("created_at", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("experiment", sa.Text),
        sa.Column("round", sa.BigInteger),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
    )
    op.create_index("audit_log_by_time", "audit_log", ["created_at", "experiment_id", "number"])
    op.execute("UPDATE summaries SET version = -1")  # To be made again, with their new columns.
    # What is known of earlier creations and changes. Nothing says who made them.
    op.execute(
        """INSERT INTO audit_log
        SELECT id, settings.created_at, 0, experiment_key, NULL, 'created', '{}'
        FROM experiments JOIN settings ON experiment_id = id WHERE experiment_key IS NOT NULL"""
    )
    op.execute(
        """INSERT INTO audit_log
        SELECT id, changes.created_at, number, experiment_key, changes.round, kind, detail
        FROM experiments JOIN changes ON experiment_id = id
        WHERE experiment_key IS NOT NULL AND kind <> 'upgrade'"""
    )
