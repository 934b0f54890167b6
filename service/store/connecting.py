"""Opening a database by its URL, and bringing its schema up to date."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import exc, make_url

from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.backends.postgres import Postgres
from service.store.backends.sqlite import Sqlite
from service.store.errors import StoreError, reason

# A wheel carries the migrations inside this package; a checkout has them at its top.
_PACKAGED = Path(__file__).with_name("migrations")
_MIGRATIONS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "migrations"


@contextmanager
def open_database(url: str) -> Iterator[Database]:
    """The database, until the block ends. Its errors leave the block as a StoreError."""
    advice = "Set BANDIT_DATABASE_URL to sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise StoreError(f"The database URL cannot be read. {advice}") from None
    kinds: dict[str, type[Sqlite | Postgres]] = {
        "sqlite": Sqlite,
        "postgres": Postgres,
        "postgresql": Postgres,
    }
    if parsed.get_backend_name() not in kinds:
        raise StoreError(f"{parsed.get_backend_name()} is not supported. {advice}")
    try:
        with closing(kinds[parsed.get_backend_name()](parsed)) as database:
            yield database
    except exc.DBAPIError as error:
        shown = parsed.set(query={}).render_as_string(hide_password=True)
        raise StoreError(f"Cannot use the database {shown}: {reason(error)}") from None


def migrate(database: Database) -> None:
    """Applies the missing migrations in one transaction. Replicas may call this at once."""
    with database.writing() as bulk:
        database.lock_schema(bulk)
        _known_revision(bulk)
        config = Config(attributes={"connection": bulk.connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")


def check_schema(database: Database) -> None:
    with database.reading() as bulk:
        if _known_revision(bulk) != _revisions()[0]:
            raise StoreError(
                "The database is empty or from an older release. Check BANDIT_DATABASE_URL, "
                "or run `markov-bandit migrate`."
            )


@cache
def _revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory(_MIGRATIONS).walk_revisions()]


def _known_revision(bulk: Bulk) -> str | None:
    revision = MigrationContext.configure(bulk.connection).get_current_revision()
    if revision is not None and revision not in _revisions():
        raise StoreError(
            f"The database was written by a newer release (schema {revision}). Upgrade "
            "markov-bandit, or restore a backup made before that release ran."
        )
    return revision
