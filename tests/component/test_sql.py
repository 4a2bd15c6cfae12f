"""SQL databases as sources and targets, on SQLite and PostgreSQL."""

import pickle
import random
import uuid
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa

from cluster.commands.replicating import triggers
from replen_actors.errors import InputError, ReplenError, StartOver
from replen_actors.replication.checkpoint import HIGHEST, LOWEST, Checkpoint
from replen_actors.replication.connectors.sql import SqlDatabase, checkpoints
from replen_actors.replication.connectors.sql.engines import Address
from replen_actors.replication.connectors.sql.triggers import trigger_statements
from replen_actors.replication.ports import Change, Query, RowCounts
from replen_actors.replication.selecting import exactly, matching
from replen_actors.settings.replication import Subjob
from tests.support.servers import free_port

GUID = "437dbf0e-84ff-417a-965d-ed2bb9650972"
ALL = frozenset({"add", "update", "delete"})


def opened(url, base=Path("/")):
    return SqlDatabase(Address.of("erp", url.replace("+psycopg", ""), base))


@pytest.fixture
def db(database_url):
    return opened(database_url)


@pytest.fixture
def pg(new_postgresql_url):
    return opened(new_postgresql_url())


@pytest.fixture
def lite(tmp_path):
    return opened("sqlite:///erp.db", tmp_path)


def run(db, *statements):
    with db.address.writing() as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            rows = [tuple(row) for row in result] if result.returns_rows else None
        connection.commit()
    return rows


def put(db, rows, table="t", is_dry=False, **change):
    rows = pa.table(rows)
    with db.begin("job", is_dry) as transaction:
        counts = transaction.put(Change(table, rows.schema, **change), [rows])
        transaction.commit(Checkpoint(token="done"))
    return counts


def read(db, table="t", **query):
    schema = db.schema(table)
    return pa.concat_tables([schema.empty_table(), *db.read(Query(table, tuple(schema.names), **query))])


def test_values_and_odd_names_survive_a_new_table(db):
    name = 'a "b" 5% :c $1 %(d)s?'
    rows = {
        name: [2**63 - 1, -(2**63)],
        "text %s": ['it\'s "so",\n\\.\\N', ""],
        "flag": [True, None],
        "bytes": [b"\0\xff", b""],
        "amount": [Decimal("-12.34567"), None],
        "short": [Decimal("1.5"), None],
        "float": [0.1, 1e300],
        "day": [date(1753, 1, 1), None],
        "moment": [datetime(2026, 1, 2, 3, 4, 5, 6), datetime(1753, 1, 1)],
        "time": [time(1, 2, 3), None],
    }
    stored = rows | {"short": pa.array(rows["short"], pa.decimal64(18, 5))}
    assert put(db, stored, name, key=(name,), verbs=ALL) == RowCounts(added=2)
    assert put(db, stored, name, key=(name,), replaces=True) == RowCounts(2, 0, 2)
    assert read(db, name).sort_by([(name, "descending")]).to_pydict() == rows
    assert put(db, rows, name, key=(name,), verbs=ALL) == RowCounts()
    changed = rows | {"text %s": ["x", ""]}
    scope = Query(name, filters={name: ">0", "text %s": "*"})
    assert put(db, changed, name, key=(name,), verbs=ALL, scope=scope) == RowCounts(updated=1)
    assert db.describe(name).primary_key == (name,)
    assert db.checkpoint("job").token == "done"


def test_postgresql_types_are_read_and_written_exactly(pg):
    columns = "n numeric(38,20), w numeric, u uuid, j json, z timestamptz, r real, e mood, a int[], k smallint"
    exact, guid = "123456789012345678.12345678901234567891", str(uuid.uuid4())
    run(
        pg,
        "create type mood as enum ('ok')",
        f"create table s ({columns}); create table t ({columns})",
        f"insert into s values ({exact}, 1e-30, '{guid}', '[1]', '2026-01-01 01:00+01', 0.1, 'ok', '{{1}}', 1)",
    )
    rows = read(pg, "s")
    moment = datetime(2026, 1, 1, tzinfo=UTC)
    expected = [Decimal(exact), Decimal("1e-30"), guid, "[1]", moment, 0.1, "ok", "{1}", 1]
    assert list(rows.to_pylist()[0].values()) == expected
    assert put(pg, rows, key=("u",), verbs=ALL) == RowCounts(added=1)
    assert put(pg, rows, key=("u",), verbs=ALL) == RowCounts()
    assert read(pg).to_pylist() == rows.to_pylist()
    with pytest.raises(InputError, match=r"field 'u'.*nonsense"):
        put(pg, {"u": ["nonsense"]})
    with pytest.raises(InputError, match=r"field 'j'.*NUL"):
        put(pg, {"j": ["\0"]})
    run(pg, "update s set w = 'NaN'")
    with pytest.raises(InputError, match=r"NaN.*'w'"):
        read(pg, "s")


def test_loose_sqlite_values_take_their_columns_type(lite):
    run(
        lite,
        "create table t (n integer, q decimal(10,2), d date, b boolean, loose, u uuid)",
        "insert into t values (1, 1, '2026-01-02 00:00:00', 'true', 1, 'a-b'), (2, 0.125, '2026-01-03', 0, 'x', null)",
    )
    assert [list(row.values()) for row in read(lite).to_pylist()] == [
        [1, 1, date(2026, 1, 2), True, "1", "a-b"],
        [2, Decimal("0.125"), date(2026, 1, 3), False, "x", None],
    ]
    for bad in ("'many'", "1.5"):
        run(lite, f"update t set n = {bad} where rowid = 2")
        with pytest.raises(InputError, match=f"{bad} does not fit the field 'n'"):
            read(lite)


@pytest.mark.parametrize("kind", [pa.uint64(), pa.decimal128(20, 0)])
def test_a_number_past_63_bits_is_kept_exactly_or_refused(pg, lite, kind):
    rows = {"id": pa.array([5, 2**64 - 3], kind)}
    put(pg, rows)
    assert read(pg)["id"].to_pylist() == [5, 2**64 - 3]
    run(lite, "CREATE TABLE untyped (id)", "CREATE TABLE texts (id TEXT)")
    for table in ("new", "untyped"):
        with pytest.raises(InputError, match=r"18446744073709551613 .* SQLite would round it"):
            put(lite, rows, table)
    put(lite, rows, "texts")
    assert read(lite, "texts")["id"].to_pylist() == ["5", "18446744073709551613"]


def test_the_blank_date_of_sql_server_is_blank_to_a_filter(db):
    put(db, {"id": [1, 2, 3], "day": [datetime(1753, 1, 1), datetime(2026, 9, 1), None]})
    for written, wanted in (("''", [1, 3]), ("<>''", [2])):
        found = pa.concat_tables(exactly(db.read, Query("t", ("id",), filters={"day": written})))
        assert sorted(found["id"].to_pylist()) == wanted


def test_a_bare_name_finds_the_companys_table(db):
    def create(name, column):
        run(db, f'create table "{name}" ({column} int)')

    create(f"CRONUS UK Ltd_$Item Ledger Entry${GUID}", "uk")
    create(f"A$Item${GUID}", "item")
    create(f"A$Item${GUID}$ext", "companion")
    create(f"A$Item${uuid.UUID(int=5)}", "extension")
    assert db.schema("item_ledger_entries").names == ["uk"]
    assert db.schema(f"CRONUS UK Ltd_$Item Ledger Entry${GUID}").names == ["uk"]
    assert db.schema("Item").names == ["item"]
    assert db.match("items", ["other"]) == {"other": "other"}  # a result table is never taken for the ERP's own
    assert db.match("Item", ["Item", "other"]) == {"Item": "item"}
    create(f"B$Item Ledger Entry${GUID}", "b")
    with pytest.raises(InputError, match="companies B, CRONUS UK Ltd_"):
        db.schema("Item Ledger Entry")
    assert replace(db, company="cronus uk ltd.").schema("Item Ledger Entry").names == ["uk"]
    with pytest.raises(InputError, match="Did you mean 'Item Ledger Entry'"):
        db.schema("Item Leger Entry")


def test_schemas_views_and_generated_columns(pg):
    run(pg, "create schema erp")
    put(pg, {"n": [1]}, "erp.t")
    run(pg, "create view erp.v as select n + 1 as m from erp.t")
    assert read(pg, "erp.v").to_pydict() == {"m": [2]}
    run(pg, "create table g (a int generated always as identity, b int, c int generated always as (b) stored)")
    assert pg.match("g", ["A", "B", "C", "D"]) == {"B": "b"}
    with pytest.raises(InputError, match="no schema 'epr'"):
        put(pg, {"n": [1]}, "epr.t")


def test_what_cannot_be_reached_says_why(pg, lite):
    assert "sesame" not in repr(pg) and pickle.loads(pickle.dumps(pg)) == pg
    for change, kind in (({"password": "wrong"}, InputError), ({"port": free_port()}, ReplenError)):
        with pytest.raises(ReplenError, match="connection erp") as caught:
            SqlDatabase(Address("erp", pg.address.url.set(**change))).schema("t")
        assert type(caught.value) is kind and "\n" not in str(caught.value)
    with pytest.raises(InputError, match="there is no file"):
        lite.schema("t")
    assert (lite.checkpoint("job"), lite.match("t", ["a"])) == (Checkpoint(), {"a": "a"})
    assert put(lite, {"a": [1]}, is_dry=True) == RowCounts(added=1)
    assert lite.address.is_missing


def test_a_read_that_breaks_off_is_an_error(pg):
    run(pg, "create view t as select 1 / (90000 - i) as n from generate_series(1, 99999) i")
    with pytest.raises(ReplenError, match="division by zero"):
        read(pg)
    run(pg, "create view long as select generate_series(1, 9000000) as n, repeat('x', 500) as filler")
    parts = pg.read(Query("long", ("n", "filler")))
    next(parts)
    run(
        pg,
        "select pg_terminate_backend(pid) from pg_stat_progress_copy",
    )
    with pytest.raises(ReplenError, match="cannot be used"):
        list(parts)


def test_all_reads_of_a_snapshot_agree(pg):
    put(pg, {"n": [1, 2]})
    with pg.snapshot() as frozen:
        frozen = pickle.loads(pickle.dumps(frozen))
        put(pg, {"n": [3, 4]})
        assert (len(read(frozen)), frozen.highest("t", "n"), pg.highest("t", "n")) == (2, 2, 4)
        assert frozen.block_ends("t", "n", (1, 9), 3, 5) == [9]
    with pytest.raises(StartOver, match="snapshot was lost"):
        read(frozen)


def test_spans_and_blocks(db):
    numbers = [*range(1, 5001), *range(10_000, 10**7, 2000)]
    put(db, {"n": numbers}, key=("n",))
    spans = tuple((n, n + 1) for n in range(0, 4000, 4))
    wanted = [n for n in range(1, 4000) if n % 4 < 2]
    assert sorted(read(db, counter="n", spans=spans)["n"].to_pylist()) == wanted
    ends = db.block_ends("t", "n", (LOWEST, HIGHEST), 2000, 64)
    sizes = [sum(low < n <= high for n in numbers) for low, high in zip([0, *ends], ends, strict=False)]
    assert ends[-1] == HIGHEST and sizes == [2000] * 4 + [1995]
    assert db.block_ends("t", "n", (1, 5000), 10, 2) == [10, 20]
    scope = Query("t", counter="n", spans=spans)
    assert put(db, {"n": [1]}, replaces=True, scope=scope) == RowCounts(1, 0, len(wanted))


TEXTS = [
    "",
    " ",
    "a",
    "A ",
    " b",
    "B",
    "ab",
    "A_",
    "a%",
    "a/",
    "a\\",
    "[a]",
    "é",
    "É",
    "\tb",
    "\u017f",
    "\xa0a",
    "10",
    "9",
    "a'b",
]
FIELDS = {
    "code": (TEXTS, ["''", "A", "b", "S", "A*", "?", "*_", "*%", "*/", "*\\", "[*", "é", "10", "'A''B'", "'A B'"]),
    "whole": ([-1, 0, 1, 2, 10, 2**40], ["-1", "0", "2", "'1.5'", "10", "''"]),
    "amount": ([Decimal(text) for text in ("-1", "0", "0.1", "1.5", "10")], ["0", "'0.1'", "'1.50'", "9"]),
    "day": ([date(2026, 1, n) for n in (1, 2, 3)], ["2026-01-01", "2026-01-02"]),
    "moment": ([datetime(2026, 1, 1) + timedelta(hours=12 * n) for n in range(5)], ["2026-01-01", "2026-01-02"]),
    "flag": ([True, False], ["yes", "0"]),
}


def random_filter(rng, literals, depth=2):
    if depth and rng.random() < 0.5:
        return f"({random_filter(rng, literals, depth - 1)}{rng.choice('|&')}{random_filter(rng, literals, depth - 1)})"
    return rng.choice(["{}", "{}", "<>{}", "<{}", ">{}", "..{}", "{}..", "{}..{}"]).format(*rng.choices(literals, k=2))


def test_pushdown_loses_no_row_and_a_scope_is_exact(db):
    rng = random.Random(7)
    collation = "nocase" if db.address.file else '"und-x-icu"'
    columns = "whole bigint, amount decimal(38,20), day date, moment timestamp, flag boolean"
    run(db, f"create table t (n int, code varchar(9) collate {collation}, {columns})")
    put(db, {"n": range(200)} | {name: rng.choices([*values, None], k=200) for name, (values, _) in FIELDS.items()})
    everything, narrowed = read(db), 0
    with db.snapshot() as source:
        for turn in range(120 if db.address.file else 70):
            name = rng.choice(["code", "code", "code", *FIELDS])
            query = Query("t", ("n",), {name: random_filter(rng, FIELDS[name][1])})
            if turn % 7 == 0:
                query = replace(query, unsent=rng.choice(["flag", "whole"]))
            if turn % 5 == 0:
                query = replace(query, keys=everything.select(["code", "whole"]).take(rng.sample(range(200), 40)))
            wanted = sorted(matching(everything, query)["n"].to_pylist())
            assert sorted(n for rows in exactly(source.read, query) for n in rows["n"].to_pylist()) == wanted, query
            narrowed += sum(map(len, source.read(query))) < 200
            if turn % 2 and query.keys is None:
                with db.begin("job", False) as transaction:
                    change = Change("t", everything.schema, replaces=True, scope=query, may_empty=True)
                    assert transaction.put(change, []).deleted == len(wanted), query
                    left = {n for rows in transaction.read(Query("t", ("n",))) for n in rows["n"].to_pylist()}
                    assert left.isdisjoint(wanted)
    assert narrowed > 30


@pytest.mark.parametrize(
    ("change", "counts", "after"),
    [
        ({"verbs": ALL}, RowCounts(1, 1, 1), {2: None, 3: "C", 4: "d"}),
        ({"verbs": {"add"}}, RowCounts(1, 0, 0), {1: "a", 2: None, 3: "c", 4: "d"}),
        ({"verbs": {"update"}}, RowCounts(0, 1, 0), {1: "a", 2: None, 3: "C"}),
        ({"verbs": {"delete"}}, RowCounts(0, 0, 1), {2: None, 3: "c"}),
        (
            {"verbs": ALL, "scope": Query("t", keys=pa.table({"k": [3]}))},
            RowCounts(1, 1),
            {1: "a", 2: None, 3: "C", 4: "d"},
        ),
        ({"replaces": True}, RowCounts(3, 0, 3), {2: None, 3: "C", 4: "d"}),
    ],
)
def test_a_dry_run_counts_what_a_real_one_does(db, change, counts, after):
    run(db, "create table t (k int, v text)", "insert into t values (1, 'a'), (2, null), (3, 'c')")
    rows, before = {"k": [2, 3, 4], "v": [None, "C", "d"]}, read(db)
    assert put(db, rows, key=("k",), is_dry=True, **change) == counts
    assert put(db, rows, "missing", key=("k",), is_dry=True) == RowCounts(added=3)
    with db.address.reading() as connection:
        assert sa.inspect(connection).get_table_names() == ["t"] and read(db) == before
    assert put(db, rows, key=("k",), **change) == counts
    assert dict(run(db, "select k, v from t")) == after


def test_what_does_not_fit_changes_nothing(db):
    run(db, "create table t (k int primary key, v varchar(3), q numeric(5,2), d date, b boolean)")
    put(db, {"k": [1], "v": ["é€ü".encode()], "q": [1.25]}, key=("k",))
    cases = [
        ({"k": [2], "v": ["abc "]}, {}, "'abc ' does not fit the field 'v'"),
        ({"k": [2], "v": [b"\xff"]}, {}, "field 'v': it is not UTF-8"),
        ({"k": [2.5]}, {}, "2.5 does not fit the field 'k'"),
        ({"k": [Decimal(2**70)]}, {}, "field 'k': it is too large"),
        ({"k": [2], "d": [datetime(2026, 1, 1, 5)]}, {}, "time of day"),
        ({"k": [2], "b": [2]}, {}, "true or false"),
        ({"k": [2, 3, 2]}, {}, "not unique: several rows have k = 2"),
        ({"k": [2, 3, 2]}, {"replaces": True}, r"not unique.*k\W+2"),
        ({"k": [2, 3, 2]}, {"table": "new"}, r"not unique.*k\W+2"),
        ({"k": [2], "v": pa.array([1234], pa.decimal64(18, 5))}, {}, "'1234' does not fit"),
        ({"k": [2, None]}, {}, "'k' cannot be null"),
        ({"k": [2, 1]}, {"verbs": {"add", "only"}}, "already has a row with k = 1"),
        ({"k": pa.array([], "int64")}, {"replaces": True}, "would empty t"),
        ({"k": [2]}, {"verbs": {"delete"}}, "would empty t"),
    ]
    if not db.address.file:
        cases += [
            ({"k": [2**31]}, {}, "2147483648 does not fit the field 'k'"),
            ({"k": [2], "q": [0.001]}, {}, "0.001 does not fit the field 'q'"),
            ({"k": [2], "q": [Decimal("999.999")]}, {}, "too large"),
            ({"k": [2], "v": [b"a"]}, {"verbatim": {"v"}}, "cannot hold bytes"),
        ]
    for rows, change, message in cases:
        for is_dry in (True, False):
            with pytest.raises(InputError, match=message):
                put(db, rows, key=("k",), is_dry=is_dry, **change)
    assert run(db, "select k, v, q from t") == [(1, "é€ü", 1.25)]


def test_update_counter_never_falls_back(db):
    def send(**rows):
        put(db, {"k": list(rows), "v": list(rows.values())}, key=("k",), verbs=ALL, update_counter="c")
        return dict(run(db, "select k, c from t"))

    assert send(a=1) == {"a": 1}
    assert send(a=1, b=1) == {"a": 1, "b": 2}
    assert send(a=1) == {"a": 1}
    assert send(a=2, c=1) == {"a": 3, "c": 4}


def test_rows_and_checkpoint_last_only_together(db):
    put(db, {"k": [1]})
    rows = pa.table({"k": [2]})
    with db.begin("job", False) as transaction, ThreadPoolExecutor() as others:
        transaction.put(Change("t", rows.schema, replaces=True), [rows])
        assert others.submit(read, db).result().to_pydict() == {"k": [1]}
    assert (run(db, "select k from t"), db.checkpoint("job").token, db.checkpoint("other")) == (
        [(1,)],
        "done",
        Checkpoint(),
    )


def test_a_second_writer_waits_for_the_checkpoint(db):
    def look():
        with db.begin("job", False) as transaction:
            return transaction.checkpoint.token

    with ThreadPoolExecutor() as others, db.begin("job", False) as transaction:
        second = others.submit(look)
        with pytest.raises(TimeoutError):
            second.result(0.3)
        transaction.commit(Checkpoint(token="first"))
    assert second.result() == "first"


def test_a_frozen_writer_loses_its_lock(pg, monkeypatch):
    monkeypatch.setattr(checkpoints, "TAKE_OVER_SEC", 0)
    with pytest.raises(ReplenError, match="cannot be used"), pg.begin("job", False) as frozen:
        put(pg, {"k": [1]})
        frozen.commit(Checkpoint(token="late"))
    assert pg.checkpoint("job").token == "done"


def test_a_database_can_be_its_own_target(db):
    put(db, {"k": range(20_000), "v": ["x" * 300] * 20_000})  # more than SQLite keeps in memory before it locks
    with db.snapshot() as source, db.begin("job", False) as transaction:
        for copy in ("one", "two"):
            rows = source.read(Query("t", ("k", "v")))
            assert transaction.put(Change(copy, source.schema("t")), rows).added == 20_000


def test_triggers_log_each_change(db, database_url, tmp_path, capsys):
    table = '"A$Sales 5% Line$x"'
    run(db, f'create table {table} ("No_" varchar(9), line int, v int)')
    settings = {"from": {"connection": "erp", "table": "Sales 5% Line"}, "to": "t", "key": ["no", "line"]}
    subjob = Subjob.model_validate(settings | {"method": "actions", "actions_table": "log"})
    statements = trigger_statements(db, subjob)
    changes = [f"insert into {table} values ('a', 1, 0)", f"update {table} set v = 1", f"update {table} set line = 2"]
    run(db, *statements, *changes, f"delete from {table}")
    expected = [(1, "insert"), (1, "update"), (1, "delete"), (2, "update"), (2, "delete")]
    assert run(db, "select * from log order by counter") == [(n, "a", *each) for n, each in enumerate(expected, 1)]
    if not db.address.file:
        assert run(db, changes[0], f"truncate {table}", "select action from log where counter = 7") == [("delete",)]

    (tmp_path / "replen.toml").write_text(
        f'connections.erp.url = "{database_url}"\n[subjobs.lines]\nto = "t"\nkey = ["no", "line"]\n'
        'from = { connection = "erp", table = "Sales 5% Line" }\nmethod = "actions"\nactions_table = "log"\n'
    )
    triggers(Namespace(folder=tmp_path, subjob="lines"))
    assert capsys.readouterr().out == ";\n\n".join(statements) + ";\n"
