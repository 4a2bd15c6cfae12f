"""Notifications that are still to be sent, or were given up. One that was sent leaves no row."""

from collections.abc import Sequence

import sqlalchemy as sa

from replen_actors.state.schema import notifications, queue, runs

RETRY_SEC = (1, 3, 10, 30, 60, 300, 900, 3600, 4 * 3600, 12 * 3600)
"""The wait after each failed attempt."""


def note(connection: sa.Connection, run_id: str, event: str, now: float, addresses: Sequence[str] = ()) -> None:
    """One row for all recipients. The sender chooses them, as a run's stored settings hold no address."""
    row = {"run_id": run_id, "event": event, "position": 0, "addresses": list(addresses), "attempts": 0, "due_at": now}
    connection.execute(notifications.insert(), row)


def note_end(connection: sa.Connection, run_id: str, status: str, now: float) -> None:
    """Called in the transaction that ends a run, while it still has its queue entry."""
    note(connection, run_id, status, now, connection.scalar(_OWN_ADDRESSES, {"run": run_id}) or ())


def claim(connection: sa.Connection, row: sa.Row, until: float) -> bool:
    """Take the next attempt, unless another sender has. If this one dies, the row is due again at `until`."""
    unchanged = (notifications.c.id == row.id) & (notifications.c.attempts == row.attempts)
    taken = {"attempts": row.attempts + 1, "due_at": until}
    return connection.execute(notifications.update().where(unchanged), taken).rowcount == 1


def remove(connection: sa.Connection, row: sa.Row) -> None:
    connection.execute(notifications.delete().where(notifications.c.id == row.id))


def record_failure(connection: sa.Connection, row: sa.Row, error: str, now: float) -> None:
    retry = {"due_at": now + RETRY_SEC[row.attempts]} if row.attempts < len(RETRY_SEC) else _GIVEN_UP
    connection.execute(notifications.update().where(notifications.c.id == row.id), {"error": error, **retry})


def of_run(run_id: str | sa.BindParameter[str]) -> sa.ColumnElement[bool]:
    """The rows of a run, and of its steps if it is a journal."""
    family = sa.select(runs.c.id).where(runs.c.id == run_id).cte(recursive=True)
    family = family.union_all(sa.select(runs.c.id).where(runs.c.journal_id == family.c.id))
    return notifications.c.run_id.in_(sa.select(family))


def notification_warnings(connection: sa.Connection, run_id: str) -> list[str]:
    return [
        f"{row.error} " + ("It will be tried again." if row.due_at else f"Given up after {row.attempts} attempts.")
        for row in connection.execute(_FAILED, {"run": run_id})
    ]


_GIVEN_UP: dict[str, object] = {"due_at": None, "addresses": []}
_OWN_ADDRESSES = sa.select(queue.c.notify).where(queue.c.run_id == sa.bindparam("run"))
_FAILED = (
    sa.select(notifications)
    .where(of_run(sa.bindparam("run")), notifications.c.error.is_not(None))
    .order_by(notifications.c.id)
)
