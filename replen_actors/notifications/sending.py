"""Send what is in the outbox. Each address has a thread of its own, so a slow one holds up no other."""

import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import sqlalchemy as sa

from replen_actors.base import channels
from replen_actors.errors import ReplenError, describe
from replen_actors.notifications import content
from replen_actors.notifications.recipients import ROWS, choose_recipients, recipient_of, settings_of
from replen_actors.queue.runs import get_run
from replen_actors.settings.folder import Folder, expand
from replen_actors.state import outbox
from replen_actors.state.database import Database, DatabaseDown, query_on
from replen_actors.state.run_reader import FAMILY, notification_warnings
from replen_actors.state.schema import notifications
from replen_actors.state.statuses import Status

_MAX_SENDERS = 32
_EXPORT_SEC = 1800
_ATTEMPTS_WITH_FILES = 2
"""After these the message may go without its files, which can be too large for the address."""
_COMMAND_ATTEMPTS = 3
_senders: dict[tuple[str, str | None], Thread] = {}
"""The thread that is sending to each address, by the database's id and that address."""
logger = logging.getLogger(__name__)


def send_due(database: Database, folder: Folder, now: float) -> list[Thread]:
    """Start sending what is due, and return the new threads without waiting. The service calls this every second."""
    for key in [key for key, thread in _senders.items() if not thread.is_alive()]:
        del _senders[key]
    busy = set(_senders)  # noted before the rows are read, so that a row which has just failed is not retried at once
    rows = _due(database, now)
    if any(row.source is None for row in rows):
        with database.write() as connection:
            choose_recipients(connection, folder)
        rows = _due(database, now)
    by_address: dict[tuple[str, str | None], list[sa.Row]] = {}
    for row in rows:
        if row.source:
            recipient = recipient_of(folder, row)
            by_address.setdefault((database.id, recipient.url if recipient else None), []).append(row)
    started = []
    for key in [key for key in by_address if key not in busy][: _MAX_SENDERS - len(busy)]:
        thread = Thread(target=_send_all, args=(database, folder, by_address[key], now), daemon=True)
        thread.start()
        started.append(_senders.setdefault(key, thread))
    return started


def send_for_run(database: Database, folder: Folder, run_id: str) -> list[str]:
    """Send a run's notifications from a command that has no service, and return warnings for those that failed.

    What earlier commands left behind goes too, since there may never be a service to send it.
    """
    to_retry = f"""SELECT id FROM notifications WHERE run_id IN ({FAMILY})
        AND error IS NOT NULL AND due_at IS NOT NULL AND attempts < {_COMMAND_ATTEMPTS}"""
    try:
        for wait_sec in (0, *outbox.RETRY_SEC[: _COMMAND_ATTEMPTS - 1]):
            time.sleep(wait_sec)
            for thread in send_due(database, folder, time.time()):
                thread.join()
            with database.read() as connection:
                warnings = notification_warnings(query := query_on(connection), run_id)
                if not query(to_retry, run_id):
                    break
    except DatabaseDown as error:
        return [f"Notifications may not have been sent. {error}"]
    return warnings


def _due(database: Database, now: float) -> list[sa.Row]:
    with database.read() as connection:
        return list(connection.execute(ROWS.where(notifications.c.due_at <= now)))


def _send_all(database: Database, folder: Folder, rows: list[sa.Row], now: float) -> None:
    began = time.monotonic()
    try:
        for row in rows:
            files = settings_of(folder, row.job).attach if row.event == Status.FINISHED else ()
            until = now + time.monotonic() - began + 2 * channels.SEND_SEC + _EXPORT_SEC * len(files)
            with database.write() as connection:
                if not outbox.claim(connection, row, until):
                    continue
            if error := _attempt(database, folder, row, files):
                attempt = f"attempt {row.attempts + 1} of {len(outbox.RETRY_SEC) + 1}"
                logger.warning("Run %s, %s: %s", row.run_id, attempt, error, extra={"run_id": row.run_id})
            with database.write() as connection:
                if error:
                    outbox.record_failure(connection, row, error, now + time.monotonic() - began)
                else:
                    outbox.remove(connection, row)
    except DatabaseDown as error:
        logger.warning("Notifications wait: %s", error)


def _attempt(database: Database, folder: Folder, row: sa.Row, files: tuple[str, ...]) -> str | None:
    """Send one notification. Returns what went wrong, in words that never include the address."""
    if (recipient := recipient_of(folder, row)) is None:
        return None
    try:
        url = expand(recipient.url, "its address") if recipient.may_name_variables else recipient.url
        _deliver(database, folder, row, url, files)
    except Exception as error:
        why = str(error) if isinstance(error, ReplenError) else type(error).__name__  # other errors may quote the URL
        return f"{content.FAILURE} {recipient.name} failed: {why.removesuffix('.')}."
    return None


def _deliver(database: Database, folder: Folder, row: sa.Row, url: str, names: tuple[str, ...]) -> None:
    title, body = content.message(get_run(database, row.run_id, time.time()), row.event, folder)
    if not names or not channels.takes_files(url):
        return channels.send(url, row.event, title, body)
    with TemporaryDirectory(prefix="replen-") as place:
        files = []
        for file in (Path(place, name) for name in dict.fromkeys(names)):
            try:
                content.export(database, folder, row.run_id, file)
                files.append(file)
            except Exception as error:
                body += f"\n{file.name} is not attached: {describe(error)}"
        try:
            channels.send(url, row.event, title, body, files)
        except ReplenError:
            if not files or row.attempts < _ATTEMPTS_WITH_FILES:
                raise
            body += f"\nThis address did not take the attachments. `replen export {files[0].stem}` writes one."
            channels.send(url, row.event, title, body)
