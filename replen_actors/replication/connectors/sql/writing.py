"""Work a change into a table: load its rows beside it, then delete, update and add in one statement each."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from replen_actors.errors import InputError
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.connectors.sql import checkpoints, reading, scopes, staging
from replen_actors.replication.connectors.sql.catalog import Field, Table, as_stored, clause, find_table, place_of
from replen_actors.replication.connectors.sql.kinds import arrow_type, sql_type
from replen_actors.replication.connectors.sql.pushdown import Condition, counter_column, exact, whole_number
from replen_actors.replication.connectors.sql.spellings import respell
from replen_actors.replication.ports import Change, Query, RowCounts, find_name, not_unique, shown_key, would_empty


@dataclass
class SqlTransaction:
    """One block in an SQL target: a database transaction that holds the lock on the subjob's checkpoint."""

    connection: sa.Connection
    subjob: str
    company: str | None
    is_dry: bool
    checkpoint: Checkpoint

    def put(self, change: Change, rows: Iterable[pa.Table]) -> RowCounts:
        connection = self.connection
        table = find_table(connection, change.table, self.company, to_write=True)
        adds = change.replaces or "add" in change.verbs
        may_copy = connection.dialect.name == "postgresql" and adds and not (self.is_dry or change.update_counter)
        if table is None:
            table = self._planned(change)
            if may_copy:  # an index is built faster than it is grown
                connection.execute(creation(replace(table, primary_key=()), False))
                added = self._copy(table, change, rows)
                if change.key:
                    connection.execute(sa.schema.AddConstraint(_definition(table, False).primary_key))
                return RowCounts(added)
            connection.execute(creation(table, self.is_dry))
        elif may_copy and {*change.key} in (set(), {*table.primary_key}) and staging.takes_copy(connection, table):
            is_whole = change.replaces and not (change.scope and change.scope.tested)
            if is_whole or _is_empty(connection, table):
                deleted = connection.execute(sa.delete(table.sql)).rowcount if is_whole else 0
                added = self._copy(table, change, rows)
                if deleted and not (added or change.may_empty):
                    raise would_empty(change.table)
                return RowCounts(added, 0, deleted)
        return _Put(connection, table, change, self.is_dry).run(rows)

    def read(self, query: Query) -> Iterator[pa.Table]:
        if table := find_table(self.connection, query.table, self.company, to_write=True):
            yield from reading.read(self.connection, table, query)

    def commit(self, checkpoint: Checkpoint) -> None:
        if not self.is_dry:
            checkpoints.store(self.connection, self.subjob, checkpoint.to_json())
            self.connection.commit()

    def _copy(self, table: Table, change: Change, rows: Iterable[pa.Table]) -> int:
        """Load rows straight into the table. There are none to compare with, and its primary key finds repeats."""
        names = change.schema.names
        fields = _fields(table, names, change.key)
        into = clause(table.name, [field.name for field in fields], table.schema)
        parts = (part.select(names) for part in rows)
        return staging.load(self.connection, into, fields, parts, change.verbatim, is_temporary=False)

    def _planned(self, change: Change) -> Table:
        """Describe the table to create for the rows. In a dry run it is temporary."""
        dialect, wanted = self.connection.dialect.name, list(change.schema)
        if change.update_counter and not find_name(change.update_counter, change.schema.names):
            wanted.append(pa.field(change.update_counter, pa.int64()))
        schema, name = place_of(self.connection, change.table)
        schema, name = (None, staging.temporary_name(self.connection)) if self.is_dry else (schema, name)
        fields = {}
        for each in wanted:
            if as_stored(each.name, dialect) != each.name:
                raise InputError(f"the name '{each.name}' is too long for a column. The setting `fields` renames it.")
            declared = sql_type(each, dialect, each.name in change.key)
            fields[each.name] = Field(each.name, declared, arrow_type(declared, dialect), each.name not in change.key)
        return Table(as_stored(name, dialect), schema, dialect, fields, change.key)


def _fields(table: Table, names: Sequence[str], key: Sequence[str]) -> list[Field]:
    return [replace(table.field(name), is_nullable=False) if name in key else table.field(name) for name in names]


def _is_empty(connection: sa.Connection, table: Table) -> bool:
    return connection.execute(sa.select(sa.literal(1)).select_from(table.sql).limit(1)).first() is None


def creation(table: Table, is_temporary: bool) -> sa.schema.CreateTable:
    return sa.schema.CreateTable(_definition(table, is_temporary))


def _definition(table: Table, is_temporary: bool) -> sa.Table:
    columns = [
        sa.Column(field.name, field.declared, nullable=field.is_nullable, autoincrement=False, quote=True)
        for field in table.fields.values()
    ]
    key = [sa.PrimaryKeyConstraint(*table.primary_key)] if table.primary_key else []
    prefixes = ["TEMPORARY"] if is_temporary and table.dialect != "mssql" else []
    return sa.Table(table.sql.name, sa.MetaData(), *columns, *key, schema=table.sql.schema, prefixes=prefixes)


class _Put:
    """Applies one change through a temporary table. A dry run counts the rows that each statement would touch."""

    def __init__(self, connection: sa.Connection, table: Table, change: Change, is_dry: bool) -> None:
        self._connection, self._table, self._change, self._is_dry = connection, table, change, is_dry
        self._counter = table.field(change.update_counter).name if change.update_counter else None
        self._names = [name for name in change.schema.names if table.field(name).name != self._counter]
        if self._counter and self._counter in change.key:
            raise InputError(f"update_counter '{self._counter}' cannot be part of the key.")
        self._staged = staging.like(connection, table, self._names)
        self._new = dict(zip(self._names, self._staged.c, strict=True))
        self._last = 0

    def run(self, rows: Iterable[pa.Table]) -> RowCounts:
        table, change = self._table, self._change
        fields = _fields(table, self._names, change.key)
        parts = (part.select(self._names) for part in rows)
        count = staging.load(self._connection, self._staged, fields, parts, change.verbatim)
        if change.key and count > 1:
            self._refuse_repeats()
        respell(self._connection, table, self._staged, {name: self._new[name] for name in change.key})
        counter_name = f"counter of {table.schema or ''}.{table.name}.{self._counter}"
        if self._counter and not self._is_dry:
            highest = self._connection.scalar(sa.select(sa.func.max(counter_column(table, self._counter))))
            self._last = max(int(checkpoints.lock(self._connection, counter_name) or 0), int(highest or 0))

        verbs = {"add"} if change.replaces else change.verbs
        if _is_empty(self._connection, table):
            counts = RowCounts(added=self._add(count, []) if "add" in verbs else 0)
        else:
            counts = self._merge(count, verbs)
        if self._counter and not self._is_dry:
            checkpoints.store(self._connection, counter_name, str(self._last))
        return counts

    def _merge(self, count: int, verbs: Collection[str]) -> RowCounts:
        table, change = self._table, self._change
        same = [table.column(name) == self._new[name] for name in change.key]
        is_held: Condition = sa.exists().where(*same).correlate(self._staged)
        deletes = change.removes
        scope = scopes.inside(self._connection, table, change.scope) if deletes else []
        going = list(scope)
        if same and not change.replaces:
            going.append(~staging.has_key(table, change.key, [self._new[name] for name in change.key]))
        if table.dialect == "sqlite" and same and {*change.key} != {*table.primary_key}:
            # Without an index it would scan the table for each row. For a join it makes one itself.
            place = sa.literal_column(f"{self._staged.name}.rowid", sa.Integer)
            joined = self._staged.join(table.sql, sa.and_(*same))
            is_held = place.in_(sa.select(place).select_from(joined).correlate(None))
        if "only" in verbs and same:
            self._refuse_held(is_held)
        if deletes and not change.may_empty and not (count and "add" in verbs):
            staying = sa.case((sa.and_(sa.true(), *going), 0), else_=1) == 1
            if self._first(sa.select(sa.literal(1)).select_from(table.sql).where(staying)) is None:
                raise would_empty(change.table)
        deleted = self._delete(going) if deletes else 0
        updated = self._update(same) if "update" in verbs and same and count else 0
        if change.replaces and scope and same and not self._is_dry:
            self._refuse_held(is_held)
        added = self._add(count, [~is_held] if same and not change.replaces else []) if "add" in verbs else 0
        return RowCounts(added, updated, deleted)

    def _refuse_repeats(self) -> None:
        key = [self._new[name] for name in self._change.key]
        if repeated := self._first(sa.select(*key).group_by(*key).having(sa.func.count() > 1)):
            raise not_unique(self._named(repeated))

    def _refuse_held(self, is_held: Condition) -> None:
        if held := self._first(sa.select(*(self._new[name] for name in self._change.key)).where(is_held)):
            raise InputError(f"{self._change.table} already has a row with {shown_key(self._named(held))}.")

    def _named(self, key: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self._change.key, key, strict=True))

    def _delete(self, going: list[Condition]) -> int:
        if self._is_dry:
            return self._count(self._table.sql, going)
        return self._connection.execute(sa.delete(self._table.sql).where(*going)).rowcount

    def _update(self, same: list[Condition]) -> int:
        table, key = self._table, self._change.key
        if not (names := [name for name in self._names if name not in key]):
            return 0
        differs = sa.or_(*(exact(table, n).is_distinct_from(exact(table, n, self._new[n])) for n in names))
        if self._is_dry:
            return self._count(table.sql, [*same, differs])
        new, where = self._new, [*same, differs]
        values = {}
        if self._counter:
            changed = sa.select(*self._staged.c, self._fresh().label("fresh")).where(*where)
            numbered = changed.correlate(None).subquery()
            new = dict(zip(self._names, numbered.c, strict=False))
            where, values = [table.column(n) == new[n] for n in key], {table.column(self._counter): numbered.c.fresh}
        values |= {table.column(name): new[name] for name in names}
        return self._changing(sa.update(table.sql).where(*where).values(values))

    def _add(self, count: int, where: list[Condition]) -> int:
        if self._is_dry or not count:
            return self._count(self._staged, where) if where else count
        names = [*self._names, *([self._counter] if self._counter else [])]
        rows = sa.select(*self._staged.c, *([self._fresh()] if self._counter else [])).where(*where)
        return self._changing(sa.insert(self._table.sql).from_select(list(map(self._table.column, names)), rows))

    def _fresh(self) -> sa.ColumnElement:
        return whole_number(self._last) + scopes.row_number()

    def _changing(self, statement: sa.Executable) -> int:
        count = self._connection.execute(statement, execution_options={"preserve_rowcount": True}).rowcount
        self._last += count
        return count

    def _count(self, table: sa.TableClause, where: list[Condition]) -> int:
        return self._connection.execute(sa.select(sa.func.count()).select_from(table).where(*where)).scalar_one()

    def _first(self, select: sa.Select) -> Sequence[Any] | None:
        return self._connection.execute(select.limit(1)).first()
