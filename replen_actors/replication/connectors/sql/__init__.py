"""SQL databases, as sources and as targets."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import pyarrow as pa
import sqlalchemy as sa

from replen_actors.errors import InputError
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.connectors.sql import checkpoints, reading, staging
from replen_actors.replication.connectors.sql.catalog import Table, find_table, require_table
from replen_actors.replication.connectors.sql.engines import Address, configure
from replen_actors.replication.connectors.sql.pushdown import counter_column, rough, within
from replen_actors.replication.connectors.sql.snapshots import Snapshot, refuse_rewritten
from replen_actors.replication.connectors.sql.values import from_python
from replen_actors.replication.connectors.sql.writing import SqlTransaction
from replen_actors.replication.ports import Capabilities, Query, find_name
from replen_actors.replication.selecting import matching
from replen_actors.replication.sent import DIGEST, unchanged
from replen_actors.settings.folder import Folder
from replen_actors.settings.replication import Connection
from replen_actors.store.manifest import Span

_PROBE_ROWS = 1000


@dataclass(frozen=True)
class SqlDatabase:
    """An SQL database as a source or a target. Each call opens its own connection."""

    address: Address
    company: str | None = None
    exported: Snapshot | None = None
    """The PostgreSQL snapshot that all reads see, if the master holds one."""

    @classmethod
    def of(cls, name: str, connection: Connection, folder: Folder) -> Self:
        return cls(Address.of(name, connection.url, folder.path), folder.settings.company_of(connection))

    @property
    def capabilities(self) -> Capabilities:
        is_postgresql = self.address.dialect == "postgresql"
        return Capabilities(can_read_back=True, has_foreign_rows=True, may_give_invalid_times=is_postgresql)

    @contextmanager
    def snapshot(self) -> Iterator[Self]:
        if self.address.dialect != "postgresql":
            yield self
            return
        with self.address.reading() as holder:
            holder.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            configure(holder, idle_in_transaction_session_timeout="0")
            exported = holder.scalar(sa.select(sa.func.pg_export_snapshot()))
            try:
                yield replace(self, exported=Snapshot(exported, uuid.uuid4().hex))
            finally:
                with suppress(sa.exc.DBAPIError):  # all is read, so it no longer matters if the server has gone
                    holder.rollback()

    def describe(self, table: str) -> Table:
        """The table's columns. They are cached only inside a snapshot, where they cannot change."""
        return (_described if self.exported else _described.__wrapped__)(self, table)

    def schema(self, table: str) -> pa.Schema:
        found = self.describe(table)
        return found.arrow_schema(list(found.fields))

    def read(self, query: Query) -> Iterator[pa.Table]:
        table = self.describe(query.table)
        if table.dialect == "postgresql":
            with self.address.explaining():
                yield from reading.read_postgresql(self.address, self.exported, table, query)
        else:
            with self.address.reading() as connection:
                yield from reading.read(connection, table, query)

    def highest(self, table: str, counter: str) -> int | None:
        column = counter_column(self.describe(table), counter)
        with self._in_snapshot() as connection:
            return _whole(connection.scalar(sa.select(sa.func.max(column))), counter)

    def block_ends(self, table: str, counter: str, span: Span, rows: int, count: int) -> list[int]:
        found, (first, last) = self.describe(table), span
        column, ends = counter_column(found, counter), list[int]()
        is_unique = found.primary_key == (found.field(counter).name,)
        with self._in_snapshot() as connection:

            def after(skipped: int) -> int | None:
                rest = sa.select(column).where(within(found, counter, [(first, last)])).order_by(column)
                return _whole(connection.scalar(rest.offset(skipped).limit(1)), counter)

            while len(ends) < count and first <= last:
                start, probe = (after(0), after(_PROBE_ROWS)) if is_unique and rows > _PROBE_ROWS else (None, None)
                # Where entry numbers lie close together, there is no need to walk the index.
                is_dense = start is not None and probe is not None and probe - start < 2 * _PROBE_ROWS
                end = (start or 0) + rows - 1 if is_dense else after(rows - 1)
                ends.append(last if end is None else min(end, last))
                first = ends[-1] + 1
        return ends

    def mark_sent(self, query: Query, sent: pa.Table) -> None:
        """Set the query's `unsent` field in the rows that were `sent`, unless they have changed since."""
        found, flag = self.describe(query.table), query.unsent or ""
        query = replace(query, keys=sent.drop_columns(DIGEST))
        value = sa.true() if pa.types.is_boolean(found.field(flag).kind) else sa.literal(1)
        with self.address.writing() as connection:
            wanted, was_sent = rough(found, query), staging.stage_keys(connection, found, query.keys)
            held = sa.select(sa.literal(1)).select_from(found.sql).where(*wanted, was_sent)
            held = held.with_for_update().with_hint(found.sql, "WITH (UPDLOCK)", "mssql")
            with suppress(sa.exc.NotSupportedError), connection.begin_nested():  # some views cannot be locked
                connection.execute(sa.select(sa.func.count()).select_from(held.subquery()))
            # Read every row that the update could touch. SQL filters only roughly, so the filters are left out here.
            now = (matching(rows, replace(query, filters={})) for rows in replace(self, exported=None).read(query))
            keys = unchanged(sent, now)
            marked = was_sent if len(keys) == len(sent) else staging.stage_keys(connection, found, keys)
            connection.execute(sa.update(found.sql).where(*wanted, marked).values({found.column(flag): value}))
            connection.commit()

    def _find_target(self, table: str) -> Table | None:
        if self.address.is_missing:
            return None
        with self.address.reading() as connection:
            return find_table(connection, table, self.company, to_write=True)

    def has_lost(self, table: str) -> bool:
        return self._find_target(table) is None

    def match(self, table: str, names: Sequence[str]) -> dict[str, str]:
        found = self._find_target(table)
        if found is None:
            return {name: name for name in names}
        claims: dict[str, str] = {}
        for name in sorted(names, key=lambda name: name not in found.fields):  # an exact name wins
            own = find_name(name, list(found.fields))
            if own and not found.fields[own].is_generated and claims.setdefault(own, name) not in (name, own):
                raise InputError(f"'{claims[own]}' and '{name}' both stand for '{own}' of {table}. Exclude one.")
        matched = {name: own for own, name in claims.items()}
        return {name: matched[name] for name in names if name in matched}

    def checkpoint(self, subjob: str) -> Checkpoint:
        if self.address.is_missing:
            return Checkpoint()
        with self.address.reading() as connection:
            return Checkpoint.from_json(checkpoints.stored(connection, subjob))

    @contextmanager
    def begin(self, subjob: str, is_dry: bool) -> Iterator[SqlTransaction]:
        with self.address.writing(is_dry) as connection:
            if not is_dry:
                checkpoints.create(connection)
                if self.address.dialect == "postgresql":
                    checkpoints.lock_subjob(connection, subjob)
            checkpoint = Checkpoint.from_json((checkpoints.stored if is_dry else checkpoints.lock)(connection, subjob))
            yield SqlTransaction(connection, subjob, self.company, is_dry, checkpoint)

    @contextmanager
    def _in_snapshot(self) -> Iterator[sa.Connection]:
        with self.address.reading() as connection:
            if self.exported:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
                self.exported.enter(connection.exec_driver_sql, sa.exc.DBAPIError)
            yield connection
            if self.exported:
                refuse_rewritten(lambda text: connection.exec_driver_sql(text).scalars())


@lru_cache(maxsize=256)
def _described(database: SqlDatabase, table: str) -> Table:
    with database.address.reading() as connection:
        return require_table(connection, table, database.company)


def _whole(value: object, counter: str) -> int | None:
    return from_python([value], pa.int64(), counter)[0].as_py()
