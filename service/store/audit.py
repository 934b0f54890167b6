"""Writing the record of who changed what. A row is written in the transaction of its change."""

from collections.abc import Iterable
from typing import Any

import orjson
from sqlalchemy import insert

from service.experiments.records import ChangeRecord
from service.store.backends import bulk as statements
from service.store.backends.bulk import Bulk, Row
from service.store.team_tables import audit_log

INSERT = statements.insert(audit_log)

NO_EXPERIMENT = 0
"""The id under which changes of keys are kept."""

_NUMBERS = {"deleted": 999_999_999}  # It follows any change that was made in the same microsecond.


def rows_of(id_: int, key: str, changes: Iterable[ChangeRecord]) -> list[Row]:
    return [
        (id_, each.created_at, each.number, key, each.round, each.kind, _json(each.detail))
        for each in changes
    ]


def record(bulk: Bulk, id_: int, key: str | None, now: int, kind: str, **detail: Any) -> None:
    """For what is no change of a live experiment: its creation or deletion, or that of a key."""
    row = id_, now, _NUMBERS.get(kind, 0), key, None, kind, _json(detail)
    bulk.connection.execute(insert(audit_log).values(row))


def _json(detail: dict[str, Any]) -> str:
    return orjson.dumps(detail).decode()
