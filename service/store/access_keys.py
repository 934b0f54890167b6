"""Named keys. Only a hash of each secret is stored."""

from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import delete, insert, select, update

from service.experiments.principal import Principal
from service.experiments.refusals import Cause, Refusal
from service.store import audit
from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.team_tables import access_keys, shared_state
from service.store.versions import first_version


@dataclass(frozen=True, slots=True)
class AccessKey:
    hash: str
    principal: Principal
    rate_limit: int | None
    created_at: int


def read(
    database: Database, known_version: int | None = None
) -> tuple[int, list[AccessKey] | None]:
    """The keys' version, and the keys by name unless that version is known already."""
    with database.reading() as bulk:
        version = bulk.connection.execute(select(shared_state.c.keys_version)).scalar_one()
        if version == known_version:
            return version, None
        rows = bulk.connection.execute(select(access_keys).order_by(access_keys.c.name))
        return version, [_from_row(row) for row in rows]


def create(
    database: Database, hash_: str, principal: Principal, rate_limit: int | None, by: str | None
) -> AccessKey:
    name, role, patterns = principal.name, principal.role, principal.experiments
    with database.writing() as bulk:
        _change_version(bulk)
        if bulk.connection.scalar(select(access_keys.c.name).where(access_keys.c.name == name)):
            raise Refusal(
                Cause.KEY_EXISTS, f"A key is named {name!r}. Revoke it, or use another name."
            )
        now, scope = database.now(bulk), patterns and orjson.dumps(patterns).decode()
        bulk.connection.execute(
            insert(access_keys).values((name, hash_, role, scope, rate_limit, now))
        )
        audit.record(bulk, audit.NO_EXPERIMENT, None, now, "key_created", by=by, after=principal)
    return AccessKey(hash_, principal, rate_limit, now)


def revoke(database: Database, name: str, by: str | None) -> None:
    with database.writing() as bulk:
        _change_version(bulk)
        removal = delete(access_keys).where(access_keys.c.name == name).returning(access_keys)
        if (row := bulk.connection.execute(removal).first()) is None:
            raise Refusal(
                Cause.KEY_NOT_FOUND, f"No key is named {name!r}. GET /v1/keys lists them."
            )
        now, before = database.now(bulk), _from_row(row).principal
        audit.record(bulk, audit.NO_EXPERIMENT, None, now, "key_revoked", by=by, before=before)


def _change_version(bulk: Bulk) -> None:
    """Also locks out other changes of keys. It is random, as a failover could repeat a count."""
    bulk.connection.execute(update(shared_state).values(keys_version=first_version()))


def _from_row(row: Any) -> AccessKey:
    patterns = row.experiments and tuple(orjson.loads(row.experiments))
    principal = Principal(row.name, row.role, patterns)
    return AccessKey(row.hash, principal, row.rate_limit, row.created_at)
