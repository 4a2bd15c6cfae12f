"""Who hears of an event. The outbox refers to an address by its place, so a retry uses a corrected one."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from replen_actors.base.channels import refuse_bad_address
from replen_actors.errors import InputError
from replen_actors.settings.folder import Folder, Settings
from replen_actors.settings.notify import Notify
from replen_actors.state import outbox
from replen_actors.state.schema import notifications, runs, users

ROWS = (
    sa.select(notifications, runs.c.job, runs.c.queued_by, users.c.notify.label("user_address"))
    .select_from(notifications.join(runs).outerjoin(users, users.c.name == runs.c.queued_by))
    .order_by(notifications.c.id)
)


@dataclass(frozen=True)
class Recipient:
    """Someone to notify. Messages and the log use `name`, because `url` may hold a secret."""

    name: str
    url: str = field(repr=False)
    may_name_variables: bool = False


def settings_of(folder: Folder, job: str) -> Notify:
    found = folder.settings.jobs.get(job)
    return (found and found.notify) or Notify()


def _candidates(folder: Folder, row: sa.Row) -> dict[tuple[str, int], Recipient]:
    found = {}
    if (notify := settings_of(folder, row.job)).hears(row.event):
        for position, url in enumerate(notify.to):
            found["job", position] = Recipient(f"address {position + 1} of job {row.job}", url)
    if row.queued_by and row.event != "overrun":
        user = folder.settings.users.get(row.queued_by)
        if address := row.user_address or (user and user.notify):
            found["user", 0] = Recipient(f"user {row.queued_by}", address, bool(row.user_address))
    for position, url in enumerate(row.addresses):
        found["run", position] = Recipient(f"address {position + 1} of --notify", url)
    return found


def recipient_of(folder: Folder, row: sa.Row) -> Recipient | None:
    """None if the address has been removed since."""
    return _candidates(folder, row).get((row.source, row.position))


def choose_recipients(connection: sa.Connection, folder: Folder) -> None:
    """Replace each new row with one for each of its recipients."""
    for row in connection.execute(ROWS.where(notifications.c.source.is_(None))).all():
        distinct = {recipient.url: key for key, recipient in _candidates(folder, row).items()}
        shared = {"run_id": row.run_id, "event": row.event, "attempts": 0, "due_at": row.due_at}
        for source, position in distinct.values():
            own = {"source": source, "position": position, "addresses": row.addresses if source == "run" else []}
            connection.execute(notifications.insert(), shared | own)
        outbox.remove(connection, row)


def address_problems(settings: Settings) -> list[str]:
    """The addresses in `replen.toml` that Apprise cannot use. Nothing is sent."""
    addresses = {f"users.{name}.notify": user.notify for name, user in settings.users.items() if user.notify}
    for name, job in settings.jobs.items():
        addresses |= {f"jobs.{name}.notify.to.{n}": url for n, url in enumerate(job.notify.to if job.notify else ())}
    problems = []
    for key, url in addresses.items():
        try:
            refuse_bad_address(url, key)
        except InputError as error:
            problems.append(str(error))
    return problems
