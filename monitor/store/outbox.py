"""Notifications on their way out. A row is deleted only once its channel has taken it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, exists, func, select, update

from monitor.store.database import Database
from monitor.store.draft import Message
from monitor.store.schema import messages

_FAR = 3_600  # seconds; nothing waits this long unless the clock was put back


class Claimed(NamedTuple):
    position: int
    attempts: int
    message: Message


class Backlog(NamedTuple):
    channel: str
    experiment: str
    undelivered: int
    error: str | None


def channels_with_mail(database: Database, channels: Collection[str]) -> list[str]:
    with database.reading() as connection:
        return [
            channel
            for channel in channels
            if connection.scalar(
                select(exists().where(messages.c.channel == channel, _passed(database, messages.c.retry_at)))
            )
        ]


def claim_message(database: Database, channel: str, lease: float, impatient: bool) -> Claimed | None:
    """The channel's oldest message that is ready, each experiment's in order. `impatient` skips back-off."""
    queue, earlier = messages.alias(), messages.alias()
    overtakes = exists().where(
        earlier.c.channel == channel,
        earlier.c.experiment == queue.c.experiment,
        earlier.c.position < queue.c.position,
    )
    ready = select(queue.c.position).where(
        queue.c.channel == channel, _passed(database, queue.c.lease_until), ~overtakes
    )
    if not impatient:
        ready = ready.where(_passed(database, queue.c.retry_at))
    first = ready.order_by(queue.c.position).limit(1).with_for_update(skip_locked=True).scalar_subquery()
    statement = (
        update(messages).where(messages.c.position == first).values(lease_until=database.clock + lease)
    )
    columns = (messages.c[name] for name in ("position", "attempts", *Message._fields))
    with database.writing() as connection:
        row = connection.execute(statement.returning(*columns)).first()
    return None if row is None else Claimed(row[0], row[1], Message(*row[2:]))


def delivered(database: Database, claimed: Claimed) -> None:
    with database.writing() as connection:
        connection.execute(delete(messages).where(_is(claimed)))


def put_back(database: Database, claimed: Claimed, error: str, delay: float) -> None:
    changes = {
        "attempts": claimed.attempts + 1,
        "retry_at": database.clock + delay,
        "lease_until": 0,
        "error": error,
    }
    with database.writing() as connection:
        connection.execute(update(messages).where(_is(claimed)).values(changes))


def backlog(database: Database) -> list[Backlog]:
    groups = (messages.c.channel, messages.c.experiment)
    with database.reading() as connection:
        query = select(*groups, func.count(), func.max(messages.c.error)).group_by(*groups)
        return [Backlog(*row) for row in connection.execute(query)]


def _is(claimed: Claimed) -> ColumnElement[bool]:
    # SQLite reuses a deleted row's position, and a sender that froze may come back long after.
    message = claimed.message
    return (
        (messages.c.position == claimed.position)
        & (messages.c.id == message.id)
        & (messages.c.channel == message.channel)
    )


def _passed(database: Database, moment: ColumnElement[float]) -> ColumnElement[bool]:
    return (moment <= database.clock) | (moment > database.clock + _FAR)
