"""The outbox: notifications that are still to be sent, or were given up. A row is deleted once it is sent."""

from collections.abc import Sequence

import sqlalchemy as sa

from replen_actors.state.schema import notifications

RETRY_SEC = (1, 3, 10, 30, 60, 300, 900, 3600, 4 * 3600, 12 * 3600)
"""The wait after each failed attempt."""


def add(connection: sa.Connection, run_id: str, event: str, now: float, addresses: Sequence[str] = ()) -> None:
    """Add one row for the event. The sender finds its recipients later, as a run's stored settings hold no address."""
    row = {"run_id": run_id, "event": event, "position": 0, "addresses": list(addresses), "attempts": 0, "due_at": now}
    connection.execute(notifications.insert(), row)


def claim(connection: sa.Connection, row: sa.Row, until: float) -> bool:
    """Take the next attempt, unless another sender has. If this sender dies, the row is due again at `until`."""
    unchanged = (notifications.c.id == row.id) & (notifications.c.attempts == row.attempts)
    taken = {"attempts": row.attempts + 1, "due_at": until}
    return connection.execute(notifications.update().where(unchanged), taken).rowcount == 1


def remove(connection: sa.Connection, row: sa.Row) -> None:
    connection.execute(notifications.delete().where(notifications.c.id == row.id))


def record_failure(connection: sa.Connection, row: sa.Row, error: str, now: float) -> None:
    given_up: dict[str, object] = {"due_at": None, "addresses": []}  # an address may hold a secret
    retry = {"due_at": now + RETRY_SEC[row.attempts]} if row.attempts < len(RETRY_SEC) else given_up
    connection.execute(notifications.update().where(notifications.c.id == row.id), {"error": error, **retry})
