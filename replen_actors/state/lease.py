"""Everything a master writes. Each write first proves that the master still holds its run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from replen_actors.errors import ReplenError
from replen_actors.state.database import Database
from replen_actors.state.outbox import note_end
from replen_actors.state.outcome import Outcome, storable
from replen_actors.state.schema import attempts, chunks, queue, runs


class LeaseLost(ReplenError):
    pass


def end_run(connection: sa.Connection, run_id: str, outcome: Outcome, now: float) -> None:
    ending = asdict(outcome) | {"error": outcome.error and storable(outcome.error), "ended_at": now}
    connection.execute(runs.update().where(runs.c.id == run_id), ending)
    note_end(connection, run_id, outcome.status, now)
    connection.execute(queue.delete().where(queue.c.run_id == run_id))


@dataclass(frozen=True)
class Lease:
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

    def renew(self, expires_at: float, report: Mapping[str, Any]) -> bool:
        """Extend the lease and save the run's progress. Returns whether a cancel was asked for."""
        with self.database.write() as connection:
            cancelled: bool = self._entry(connection).cancelled
            connection.execute(_UPDATE_ENTRY, {"run": self.run_id, "expires_at": expires_at})
            connection.execute(_UPDATE_RUN, {"run": self.run_id, "report": report})
        return cancelled

    def let_go(self, name: str) -> None:
        """Let runs that wait for `name` go ahead."""
        with self.database.write() as connection:
            holds = {each: limit for each, limit in self._entry(connection).holds.items() if each != name}
            connection.execute(_UPDATE_ENTRY, {"run": self.run_id, "holds": holds})

    def finish(self, outcome: Outcome, report: Mapping[str, Any], log: Sequence[Mapping[str, Any]], now: float) -> None:
        with self.write() as connection:
            self._log(connection, log)
            connection.execute(_UPDATE_RUN, {"run": self.run_id, "report": report})
            end_run(connection, self.run_id, outcome, now)

    def log_attempts(self, log: Sequence[Mapping[str, Any]]) -> None:
        with self.write() as connection:
            self._log(connection, log)

    def _log(self, connection: sa.Connection, log: Sequence[Mapping[str, Any]]) -> None:
        if log:
            connection.execute(attempts.insert(), [{"run_id": self.run_id, **each} for each in log])

    def record_chunks(self, results: Mapping[str, str]) -> None:
        with self.write() as connection:
            self._record(connection, results)

    def _record(self, connection: sa.Connection, results: Mapping[str, str]) -> None:
        if rows := [{"run_id": self.run_id, "fingerprint": key, "result": value} for key, value in results.items()]:
            connection.execute(chunks.insert(), rows)

    def finished_chunks(self, job: str, after_failure: bool) -> dict[str, str]:
        """Results by fingerprint: this run's, and those it inherits from the job's unfinished last run.

        Only work without side effects is inherited `after_failure`; the rest only from an interruption.
        """
        earlier = sa.select(runs.c.id).where(runs.c.job == job, runs.c.ended_at.is_not(None))
        inherited = earlier if after_failure else earlier.where(runs.c.cause == "interrupted")
        own = chunks.c.run_id == self.run_id
        with self.write() as connection:
            rows = connection.execute(sa.select(chunks).where(own | chunks.c.run_id.in_(inherited)))
            results = {row.fingerprint: row.result for row in rows}  # two runs may have finished the same chunk
            connection.execute(chunks.delete().where(own | chunks.c.run_id.in_(earlier)))
            self._record(connection, results)
            return results

    def forget_chunks(self) -> None:
        with self.write() as connection:
            connection.execute(chunks.delete().where(chunks.c.run_id == self.run_id))


_ENTRY = sa.select(queue).where(queue.c.run_id == sa.bindparam("run"))
_UPDATE_ENTRY = queue.update().where(queue.c.run_id == sa.bindparam("run"))
_UPDATE_RUN = runs.update().where(runs.c.id == sa.bindparam("run"))
