"""The lease through which a master writes to the state database, and the one way in which a run ends."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from replen_actors.errors import ReplenError
from replen_actors.state import outbox
from replen_actors.state.database import Database
from replen_actors.state.outcome import Outcome, storable
from replen_actors.state.records import Attempt, Report
from replen_actors.state.schema import attempts, chunks, queue, runs
from replen_actors.state.statuses import Cause

logger = logging.getLogger(__name__)
_ENTRY = sa.select(queue).where(queue.c.run_id == sa.bindparam("run"))
_UPDATE_ENTRY = queue.update().where(queue.c.run_id == sa.bindparam("run"))
_UPDATE_RUN = runs.update().where(runs.c.id == sa.bindparam("run"))


class LeaseLost(ReplenError):
    """The run has ended, or has been given to another master."""


def update_run(connection: sa.Connection, run_id: str, **columns: Any) -> None:
    connection.execute(_UPDATE_RUN, {"run": run_id, **columns})


def update_entry(connection: sa.Connection, run_id: str, **columns: Any) -> None:
    connection.execute(_UPDATE_ENTRY, {"run": run_id, **columns})


def end_run(connection: sa.Connection, run_id: str, outcome: Outcome, now: float) -> None:
    """Record the outcome, put the notification in the outbox, and take the run off the queue."""
    error = outcome.error and storable(outcome.error)
    update_run(connection, run_id, status=outcome.status, error=error, cause=outcome.cause, ended_at=now)
    addresses = connection.scalar(sa.select(queue.c.notify).where(queue.c.run_id == run_id))
    outbox.add(connection, run_id, outcome.status, now, addresses or ())
    logger.info("The run ended as %s%s", outcome.status, f": {error}" if error else ".", extra={"run_id": run_id})
    connection.execute(queue.delete().where(queue.c.run_id == run_id))


@dataclass(frozen=True)
class Lease:
    """A master's right to write for one run.

    Each new master of a run gets a higher `number`, and every write checks that number in its own transaction.
    So a master that was replaced, but is still alive, gets `LeaseLost` and changes nothing.
    """

    database: Database
    run_id: str
    number: int

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.database.write() as connection:
            self._entry(connection)
            yield connection

    def check(self) -> None:
        with self.database.read() as connection:
            self._entry(connection)

    def _entry(self, connection: sa.Connection) -> sa.Row:
        entry = connection.execute(_ENTRY, {"run": self.run_id}).first()
        if entry is None or entry.lease != self.number or not entry.leased:
            raise LeaseLost(f"Run {self.run_id} was taken from this master.")
        return entry

    def renew(self, expires_at: float, report: Report) -> bool:
        """Extend the lease and save the run's progress. Returns whether a cancel was asked for."""
        with self.database.write() as connection:
            cancelled: bool = self._entry(connection).cancelled
            update_entry(connection, self.run_id, expires_at=expires_at)
            update_run(connection, self.run_id, report=report)
        return cancelled

    def let_go(self, name: str) -> None:
        """Stop holding `name`, so that the runs which wait for it can start."""
        with self.database.write() as connection:
            holds = {each: limit for each, limit in self._entry(connection).holds.items() if each != name}
            update_entry(connection, self.run_id, holds=holds)

    def finish(self, outcome: Outcome, report: Report, log: Sequence[Attempt], now: float) -> None:
        with self.write() as connection:
            self._insert(connection, attempts, log)
            update_run(connection, self.run_id, report=report)
            end_run(connection, self.run_id, outcome, now)

    def log_attempts(self, log: Sequence[Attempt]) -> None:
        with self.write() as connection:
            self._insert(connection, attempts, log)

    def record_chunks(self, results: Mapping[str, str]) -> None:
        with self.write() as connection:
            self._insert(connection, chunks, ({"fingerprint": key, "result": text} for key, text in results.items()))

    def _insert(self, connection: sa.Connection, table: sa.Table, rows: Iterable[Mapping[str, Any]]) -> None:
        if own := [{"run_id": self.run_id, **row} for row in rows]:
            connection.execute(table.insert(), own)

    def finished_chunks(self, job: str, after_failure: bool, since: float = 0) -> dict[str, str]:
        """Chunks' results by fingerprint: this run's own, and those left by the job's last run if it did not finish.

        Those of an interrupted run are always reused. Those of a failed run are reused only with `after_failure`,
        which suits work that has no side effects. No run that started before `since` counts, not even this one.
        """
        earlier = sa.select(runs.c.id).where(runs.c.job == job, runs.c.ended_at.is_not(None))
        inherited = earlier if after_failure else earlier.where(runs.c.cause == Cause.INTERRUPTED)
        own = chunks.c.run_id == self.run_id
        is_recent = chunks.c.run_id.not_in(sa.select(runs.c.id).where(runs.c.job == job, runs.c.started_at < since))
        with self.write() as connection:
            rows = connection.execute(sa.select(chunks).where(own | chunks.c.run_id.in_(inherited), is_recent))
            results = {row.fingerprint: row.result for row in rows}  # two runs may have finished the same chunk
            connection.execute(chunks.delete().where(own | chunks.c.run_id.in_(earlier)))
            self._insert(connection, chunks, ({"fingerprint": key, "result": text} for key, text in results.items()))
            return results

    def forget_chunks(self) -> None:
        with self.write() as connection:
            connection.execute(chunks.delete().where(chunks.c.run_id == self.run_id))
