"""What goes wrong with a database, and what to tell whom."""

import structlog
from sqlalchemy import exc

from service.experiments.refusals import Cause, Refusal

OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
"""A lost connection, a full disk, a read-only standby, a lock or a pool that stayed busy."""


class StoreError(Exception):
    """The database cannot be used as it is. The text names the fix."""


class DatabaseInUse(StoreError):
    def __init__(self, message: str, server_url: str) -> None:
        super().__init__(message)
        self.server_url = server_url


def reason(error: BaseException) -> str:
    """The driver's own first line, without the statement or its parameters."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]


def unavailable(error: BaseException) -> Refusal:
    structlog.get_logger().error("database unavailable", reason=reason(error))
    return Refusal(
        Cause.DATABASE_UNAVAILABLE,
        "The database is unreachable, full or locked. Retry, with the same Idempotency-Key.",
    )
