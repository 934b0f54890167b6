"""The schema's revisions, in a database that another application may share."""

from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from service.store import tables
from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.errors import StoreError

# A wheel carries the migrations inside this package; a checkout has them at its top.
_PACKAGED = Path(__file__).with_name("migrations")
_MIGRATIONS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "migrations"

# The first release recorded its revision in Alembic's default table, which any application may
# use. Its own tables, all together, tell such a database apart.
_DEFAULT_VERSION_TABLE = "alembic_version"
_FIRST_REVISION = "0001"
_FIRST_RELEASE_TABLES = {
    *(_DEFAULT_VERSION_TABLE, "experiments", "settings", "arms", "arm_usage", "arm_evidence"),
    *("pruned_totals", "snapshots", "decisions", "rewards", "late_rewards", "history"),
    *("subjects", "answers"),
}

VERSION_TABLE = "markov_bandit_version"


def upgrade(database: Database, bulk: Bulk) -> None:
    config = Config(attributes={"connection": bulk.connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    names = database.table_names(bulk)
    if VERSION_TABLE in names:
        if is_current(bulk):
            return
    elif names >= _FIRST_RELEASE_TABLES:
        _refuse_clashes(names - _FIRST_RELEASE_TABLES)
        _leave_default_table(bulk)
        command.stamp(config, _FIRST_REVISION)
    else:
        _refuse_clashes(names)
        database.prepare(bulk)
    if database.concurrent_writers and tables.experiments.name in names:
        # Every write begins at this table. Old replicas finish theirs and wait here, so that no
        # migration misses a write. Afterwards the column that they find experiments by is gone.
        bulk.execute(f"LOCK TABLE {tables.experiments.name} IN ACCESS EXCLUSIVE MODE")
    command.upgrade(config, "head")
    database.finish_migration(bulk)


def is_current(bulk: Bulk) -> bool:
    return _known_revision(bulk) == _revisions()[0]


@cache
def _revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory(_MIGRATIONS).walk_revisions()]


def _known_revision(bulk: Bulk) -> str | None:
    context = MigrationContext.configure(bulk.connection, opts={"version_table": VERSION_TABLE})
    revision = context.get_current_revision()
    if revision is not None and revision not in _revisions():
        raise StoreError(
            f"The database was written by a newer release (schema {revision}). Upgrade "
            "markov-bandit, or restore a backup made before that release ran."
        )
    return revision


def _leave_default_table(bulk: Bulk) -> None:
    bulk.execute(f"DELETE FROM {_DEFAULT_VERSION_TABLE} WHERE version_num = '{_FIRST_REVISION}'")
    if not bulk.scalar(f"SELECT count(*) FROM {_DEFAULT_VERSION_TABLE}"):
        bulk.execute(f"DROP TABLE {_DEFAULT_VERSION_TABLE}")


def _refuse_clashes(names: set[str]) -> None:
    if clashes := sorted(names & tables.metadata.tables.keys()):
        raise StoreError(
            f"Another application has tables that markov-bandit would create: {', '.join(clashes)}."
            " Give markov-bandit a database of its own, or on PostgreSQL a schema of its own, by "
            "adding ?schema=bandit to BANDIT_DATABASE_URL. Move any tables that it has there first."
        )
