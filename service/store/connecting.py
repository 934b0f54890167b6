"""Opening a database by its URL, and bringing its schema up to date."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from sqlalchemy import URL, exc

from service.store import revisions
from service.store.backends.citus import Citus, directory
from service.store.backends.database import Database
from service.store.backends.postgres import Postgres
from service.store.backends.postgres_url import read_url
from service.store.backends.sqlite import Sqlite
from service.store.errors import StoreError, reason
from service.store.recounting import catch_up

_ADVICE = "Set BANDIT_DATABASE_URL to sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."


@contextmanager
def open_database(url: str) -> Iterator[Database]:
    """The database, until the block ends. Its errors leave the block as a StoreError."""
    with ExitStack() as stack:
        try:
            parsed = read_url(url)
            stack.enter_context(_explaining_errors(parsed))
            database = stack.enter_context(closing(_open(parsed)))
        except (exc.ArgumentError, ValueError):
            raise StoreError(f"The database URL cannot be read. {_ADVICE}") from None
        database.url = url
        yield database


def migrate(database: Database) -> None:
    """Applies the missing migrations in one transaction. Replicas may call this at once."""
    with database.writing() as bulk:
        database.lock_schema(bulk)
        revisions.upgrade(database, bulk)
    catch_up(database)


def check_schema(database: Database) -> None:
    with database.reading() as bulk:
        if not revisions.is_current(bulk):
            raise StoreError(
                "The database is empty or from an older release. Check BANDIT_DATABASE_URL, "
                "or run `markov-bandit migrate`."
            )


def check_ready(database: Database) -> None:
    """Raises unless this release could write to the database now."""
    check_schema(database)
    database.check_writable()


def _open(url: URL) -> Database:
    kind = url.get_backend_name()
    if kind == "sqlite":
        return Sqlite(url)
    if kind not in ("postgres", "postgresql"):
        raise StoreError(f"{kind} is not supported. {_ADVICE}")
    with closing(Postgres(url)) as plain, plain.reading() as bulk:
        sharded = directory.name in plain.table_names(bulk)
    return Citus(url) if sharded else Postgres(url)


@contextmanager
def _explaining_errors(url: URL) -> Iterator[None]:
    try:
        yield
    except exc.DBAPIError as error:
        hosts = {name: url.query[name] for name in ("host", "port") if name in url.query}
        shown = url.set(query=hosts).render_as_string(hide_password=True)
        raise StoreError(f"Cannot use the database {shown}: {reason(error)}") from None
