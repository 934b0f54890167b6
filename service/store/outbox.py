"""Notifications that wait to be delivered. Each experiment's go in order, one at a time."""

import random
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, select, update

from service.experiments.records import SECOND
from service.store.backends.database import Database
from service.store.tables import notifications

ATTEMPT_SECONDS = 10

_LONGEST_PAUSE_SECONDS = 3600
_MOST_ATTEMPTS = 35  # About a day.
_AT_A_TIME = 20


@dataclass(frozen=True, slots=True)
class Notification:
    experiment_id: int
    created_at: int
    id: str
    body: str
    attempts: int
    due_at: int

    @property
    def is_last_attempt(self) -> bool:
        return self.attempts + 1 >= _MOST_ATTEMPTS


def due(database: Database) -> list[Notification]:
    earlier = notifications.alias()
    has_earlier = select(earlier.c.id).where(
        earlier.c.experiment_id == notifications.c.experiment_id,
        earlier.c.created_at < notifications.c.created_at,
    )
    with database.reading() as bulk:
        query = select(notifications).where(notifications.c.due_at <= database.now(bulk))
        query = query.where(~has_earlier.exists()).order_by(notifications.c.due_at)
        return [Notification(*row) for row in bulk.connection.execute(query.limit(_AT_A_TIME))]


def claim(database: Database, notification: Notification) -> bool:
    """Keeps other replicas off it for one attempt. If this one dies, it then falls due again."""
    unclaimed = *_row(notification), notifications.c.due_at == notification.due_at
    with database.writing() as bulk:
        until = database.now(bulk) + 2 * ATTEMPT_SECONDS * SECOND
        change = update(notifications).where(*unclaimed).values(due_at=until)
        return bool(bulk.connection.execute(change).rowcount)


def remove(database: Database, notification: Notification) -> None:
    with database.writing() as bulk:
        bulk.connection.execute(delete(notifications).where(*_row(notification)))


def postpone(database: Database, notification: Notification, least_seconds: float) -> None:
    with database.writing() as bulk:
        due_at = database.now(bulk) + round(pause(notification.attempts, least_seconds) * SECOND)
        change = update(notifications).where(*_row(notification))
        bulk.connection.execute(change.values(due_at=due_at, attempts=notification.attempts + 1))


def pause(attempts: int, least_seconds: float) -> float:
    """In seconds. The jitter keeps messages that failed together from returning together."""
    doubling = max(2.0**attempts, least_seconds)
    return min(doubling, _LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.25)


def _row(notification: Notification) -> tuple[ColumnElement[bool], ...]:
    return (
        notifications.c.experiment_id == notification.experiment_id,
        notifications.c.created_at == notification.created_at,
    )
