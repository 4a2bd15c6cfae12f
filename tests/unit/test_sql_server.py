"""The SQL for SQL Server, which is only compiled: no test runs against one."""

import pyarrow as pa
from sqlalchemy.dialects import mssql

from replen_actors.replication.connectors.sql import reading, writing
from replen_actors.replication.connectors.sql.catalog import Field, Table
from replen_actors.replication.connectors.sql.kinds import arrow_type, sql_type
from replen_actors.replication.connectors.sql.triggers import log_statements
from replen_actors.replication.ports import Change, Query

DECLARED = {
    "timestamp": mssql.TIMESTAMP(),
    "No_": mssql.NVARCHAR(20),
    "Quantity": mssql.DECIMAL(38, 20),
    "Open": mssql.BIT(),
    "Version": mssql.BIGINT(),
    "$systemId": mssql.UNIQUEIDENTIFIER(),
}
FIELDS = {name: Field(name, kind, arrow_type(kind, "mssql")) for name, kind in DECLARED.items()}
TABLE = Table("A$Item]", "dbo", "mssql", FIELDS, ("No_",))
DIALECT = mssql.dialect()
DIALECT._supports_offset_fetch = DIALECT.deprecate_large_types = True


def compiled(statement):
    return " ".join(str(statement.compile(dialect=DIALECT, compile_kwargs={"literal_binds": True})).split())


class Recorder:
    """A connection to a server on which every statement finds one row, but none with a repeated key."""

    dialect, rowcount = DIALECT, 1

    def __init__(self):
        self.statements = []

    def execute(self, statement, rows=None, **options):
        self.statements.append("" if rows else compiled(statement))
        return self

    def scalar(self, statement):
        return self.execute(statement).rowcount

    def first(self):
        return None if "HAVING" in self.statements[-1] else (1,)


def test_a_read_is_narrowed_whatever_the_collation():
    query = Query("", ("$systemId",), {"No_": "[A*", "Open": "yes"}, "timestamp", ((1, 9),))
    (text,) = map(compiled, reading.selects(TABLE, query))
    assert "FROM [dbo].[A$Item]]]" in text and "[$systemId] AS NVARCHAR(max)) AS c0" in text
    assert "COLLATE Latin1_General_BIN2))) LIKE '/[A%' ESCAPE '/'" in text and "LIKE N'%[^ -~]%'" in text
    assert "[Open] IN (1)" in text and "[timestamp] AS BIGINT) BETWEEN 1 AND 9" in text


def test_a_change_uses_only_what_the_server_has():
    rows, server = pa.table({"No_": ["a"], "Quantity": [1]}), Recorder()
    change = Change("", rows.schema, ("No_",), frozenset({"add", "update", "delete"}), update_counter="Version")
    writing._Put(server, TABLE, change, False).run([rows])
    text = "\n".join(server.statements)
    assert " INTO [#replen_" in text
    assert "row_number() OVER (ORDER BY (SELECT NULL" in text
    assert not any(word in text for word in ("LIMIT", "TEMPORARY", "false", "true"))


def test_new_tables_and_triggers():
    assert sql_type(pa.field("k", pa.string()), "mssql", True).compile(DIALECT) == "NVARCHAR(200)"
    assert isinstance(sql_type(pa.field("t", pa.timestamp("us")), "mssql", False), mssql.DATETIME2)
    assert "PRIMARY KEY ([No_])" in str(writing.creation(TABLE, False).compile(dialect=DIALECT))
    log, trigger = log_statements(TABLE, ["No_"], (None, "log"), "counter")
    assert "[counter] bigint IDENTITY PRIMARY KEY" in log and "[No_] NVARCHAR(20)" in log
    assert "ON [dbo].[A$Item]]] AFTER INSERT, UPDATE, DELETE" in trigger and "inserted.[No_] = deleted.[No_]" in trigger
