"""Creating and deleting experiments, and finding those that need attention."""

from typing import Any

from sqlalchemy import ColumnElement, Table, delete, insert, select, tuple_, update

from service.experiments.experiment import CLOCK_TOLERANCE, Experiment
from service.experiments.refusals import Cause, Refusal, no_such_experiment
from service.experiments.reporting.views import describe_experiment
from service.experiments.revising import is_defined_by
from service.experiments.schemas.conflicts import check_new
from service.experiments.schemas.definition import Definition
from service.store import audit, tables
from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.loading import Loaded, load_settings
from service.store.tables import experiments
from service.store.versions import Version, first_version
from service.store.writes.saving import Changes

ROWS_AT_A_TIME = 5_000


def created_before(database: Database, definition: Definition) -> dict[str, Any] | None:
    """The experiment under that key, provided that this is its first or its live definition.

    A live one need not be fit to create: its shares may date from before an arm was added.
    """
    key = definition.key
    query = select(experiments.c.id, experiments.c.round)
    with database.reading() as bulk:
        row = bulk.connection.execute(query.where(bulk.has_key(key))).first()
        if row is None:
            return None
        stored = load_settings(bulk, [row.id])[row.id]
    if not is_defined_by(stored, definition):
        check_new(definition)
        raise Refusal(
            Cause.EXPERIMENT_EXISTS,
            f"An experiment with the key {key!r} and another definition exists. Use PUT to make "
            "it match, choose another key, or delete it first.",
        )
    return describe_experiment(stored, row.round)


def create(database: Database, experiment: Experiment, by: str | None = None) -> dict[str, Any]:
    """Raises IntegrityError if the key is taken."""
    settings = experiment.settings
    counters = {column.name: 0 for column in experiments.c if not column.nullable}
    del counters["id"]
    with database.writing() as bulk:
        settings.created_at = counters["clock"] = database.now(bulk)
        version = Version(first_version(), {})
        counters["version"] = counters["settings_version"] = version.number
        statement = insert(experiments).values(
            key=settings.definition.key,
            bulk_evaluation=settings.definition.bulk_evaluation,
            **counters,
        )
        id_ = bulk.connection.execute(statement.returning(experiments.c.id)).scalar_one()
        database.take_key(bulk, settings.definition.key, id_)
        changes = Changes()
        loaded = Loaded(id_, version, version.number, experiment)
        changes.add_settings(loaded, range(len(settings.arm_names)))
        changes.write(bulk)
        audit.record(bulk, id_, settings.definition.key, settings.created_at, "created", by=by)
    return describe_experiment(settings, 0)


def remove(database: Database, key: str, by: str | None = None) -> None:
    """Frees the key at once. A log too long to go with it is left to `purge`."""
    with database.writing() as bulk:
        locks = database.lock(bulk, [key], wait=True)
        if key not in locks.held:
            raise no_such_experiment(key)
        id_, _ = locks.held[key]
        retire = update(experiments).where(experiments.c.id == id_)
        bulk.connection.execute(retire.values(key=None, next_deadline=None, train_at=None))
        database.free_key(bulk, key)
        audit.record(bulk, id_, key, locks.now, "deleted", by=by)
        _purge(bulk, id_)


def purge(database: Database) -> bool:
    """Deletes a piece of a removed experiment's log, and says whether it found one."""
    query = select(experiments.c.id).where(experiments.c.key.is_(None)).limit(1)
    with database.reading() as bulk:  # Apart, because on Citus it asks every worker.
        found = bulk.connection.scalar(query)
    if found is None:
        return False
    with database.writing() as bulk:
        free = query.where(experiments.c.id == found).with_for_update(skip_locked=True)
        if (id_ := bulk.connection.scalar(free)) is not None:
            _purge(bulk, id_)
    return id_ is not None


def needing_attention(database: Database) -> list[str | None]:
    """The keys of experiments with windows to close, and None for each one to purge."""
    with database.reading() as bulk:
        now, deadline = database.now(bulk), experiments.c.next_deadline
        clock_set_back = deadline.is_not(None) & (experiments.c.clock > now + CLOCK_TOLERANCE)
        due = (deadline < now) | clock_set_back | experiments.c.key.is_(None)
        return list(bulk.connection.scalars(select(experiments.c.key).where(due)))


def delete_some(bulk: Bulk, table: Table, id_: int, *conditions: ColumnElement[bool]) -> int:
    """Deletes a range of keys. Joined to a list of them, PostgreSQL may rescan it for each row."""
    _, *key = table.primary_key
    wanted = [table.c.experiment_id == id_, *conditions]
    query = select(*key).where(*wanted).order_by(*key).offset(ROWS_AT_A_TIME - 1).limit(1)
    if (last := bulk.connection.execute(query).first()) is not None:
        wanted.append(tuple_(*key) <= tuple(last))
    return bulk.connection.execute(delete(table).where(*wanted)).rowcount


def _purge(bulk: Bulk, id_: int) -> None:
    if all(delete_some(bulk, table, id_) < ROWS_AT_A_TIME for table in tables.LOG_TABLES):
        bulk.connection.execute(delete(experiments).where(experiments.c.id == id_))
