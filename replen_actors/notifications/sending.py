"""Send what is in the outbox. Each address has a thread of its own, so a slow one holds up no other."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import sqlalchemy as sa

from replen_actors.base import channels
from replen_actors.errors import ReplenError, describe
from replen_actors.notifications import content
from replen_actors.notifications.recipients import ROWS, Recipient, choose_recipients, recipient_of, settings_of
from replen_actors.queue.runs import get_run
from replen_actors.settings.folder import Folder, expand
from replen_actors.state import outbox
from replen_actors.state.database import Database, DatabaseDown
from replen_actors.state.schema import notifications

_MAX_SENDERS = 32
_EXPORT_SEC = 1800
_ATTEMPTS_WITH_FILES = 2
"""After these the message may go without its files, which can be too large for the address."""
_COMMAND_ATTEMPTS = 3
_senders: dict[tuple[str, str | None], Thread] = {}
_logger = logging.getLogger("ray.serve")

Log = Callable[[str], object]


def send_due(database: Database, folder: Folder, now: float, log: Log = _logger.warning) -> list[Thread]:
    """The service calls this every second. It returns the threads that it started, without waiting for them."""
    for key in [key for key, thread in _senders.items() if not thread.is_alive()]:
        del _senders[key]
    busy = set(_senders)  # noted before the rows are read, so that a row which has just failed waits its turn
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
        thread = Thread(target=_send_all, args=(database, folder, by_address[key], now, log), daemon=True)
        thread.start()
        started.append(_senders.setdefault(key, thread))
    return started


def send_for_run(database: Database, folder: Folder, run_id: str) -> list[str]:
    """For a command without the service, once its run has ended. Returns warnings.

    What earlier commands left behind goes too, since there may never be a service to send it.
    """
    retry = sa.select(sa.func.min(notifications.c.due_at)).where(
        outbox.of_run(run_id), notifications.c.error.is_not(None), notifications.c.attempts < _COMMAND_ATTEMPTS
    )
    try:
        for attempt in range(1, _COMMAND_ATTEMPTS + 1):
            for thread in send_due(database, folder, time.time(), log=lambda _: None):
                thread.join()
            with database.read() as connection:
                retry_at, warnings = connection.scalar(retry), outbox.notification_warnings(connection, run_id)
            if retry_at is None or attempt == _COMMAND_ATTEMPTS:
                break
            time.sleep(outbox.RETRY_SEC[attempt - 1])
    except DatabaseDown as error:
        return [f"Notifications may not have been sent. {error}"]
    return warnings


def _due(database: Database, now: float) -> list[sa.Row]:
    with database.read() as connection:
        return list(connection.execute(ROWS.where(notifications.c.due_at <= now)))


def _send_all(database: Database, folder: Folder, rows: list[sa.Row], now: float, log: Log) -> None:
    began = time.monotonic()
    try:
        for row in rows:
            files = settings_of(folder, row.job).attach if row.event == "finished" else ()
            until = now + time.monotonic() - began + 2 * channels.SEND_SEC + _EXPORT_SEC * len(files)
            with database.write() as connection:
                if not outbox.claim(connection, row, until):
                    continue
            if error := _attempt(database, folder, row, files):
                log(f"Run {row.run_id}, attempt {row.attempts + 1} of {len(outbox.RETRY_SEC) + 1}: {error}")
            with database.write() as connection:
                if error:
                    outbox.record_failure(connection, row, error, now + time.monotonic() - began)
                else:
                    outbox.remove(connection, row)
    except DatabaseDown as error:
        log(f"Notifications wait: {error}")


def _attempt(database: Database, folder: Folder, row: sa.Row, files: tuple[str, ...]) -> str | None:
    """Returns what went wrong."""
    if (recipient := recipient_of(folder, row)) is None:
        return None
    try:
        _deliver(database, folder, row, _url_of(recipient), files)
    except Exception as error:
        why = str(error) if isinstance(error, ReplenError) else type(error).__name__  # another's text may hold the URL
        return f"{content.FAILURE} {recipient.name} failed: {why.removesuffix('.')}."
    return None


def _url_of(recipient: Recipient) -> str:
    return expand(recipient.url, "its address") if recipient.may_name_variables else recipient.url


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
    return None
