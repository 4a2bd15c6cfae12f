"""The store as a subjob's target and source, without Ray."""

import random
import shutil
import sqlite3
from contextlib import closing, nullcontext
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import tomli_w

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.ingest.streams import StreamCleaner
from replen_actors.jobs import replicate
from replen_actors.planning.folder_check import FolderCheck
from replen_actors.replication import upsert
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.connectors.store import target
from replen_actors.replication.connectors.store.tasks import CompareRows, RefuseRepeats
from replen_actors.replication.ports import Change, Query, RowCounts
from replen_actors.replication.selecting import Unindexed, exactly
from replen_actors.replication.store_commit import StoreCommitter, store_source
from replen_actors.replication.store_publication import StorePublication
from replen_actors.replication.tasks import Move
from replen_actors.settings.folder import Folder
from replen_actors.settings.reading import Reading
from replen_actors.state.database import Database
from replen_actors.store import compaction
from replen_actors.store.catalog import Catalog
from replen_actors.store.load_tasks import Merge
from replen_actors.store.reading import scan
from replen_actors.tables.inputs import LEDGER
from tests.support.in_process import MasterDied, run

ERP: dict[str, pa.Table] = {}
DAY = "2026-01-02"
CSV = "Entry No.,Item No.,Location Code,Posting Date,Entry Type,Quantity\n1,F,S1,2026-01-01,Purchase,5\n"


class Erp(Unindexed):
    def snapshot(self):
        return nullcontext(self)

    def schema(self, table):
        return ERP[table].schema

    def read(self, query):
        return (ERP[query.table].select(query.fields).slice(start, 7) for start in range(0, len(ERP[query.table]), 7))


def entries(numbers, **columns):
    numbers = list(numbers)
    usual = {
        "Entry No_": pa.array(numbers, pa.int64()),
        "Item No_": pa.array([f"I{number % 5}" for number in numbers], pa.string()),
        "Location Code": pa.repeat("S1", len(numbers)),
        "Posting Date": pa.repeat(datetime(2026, 1, 1), len(numbers)),
        "Entry Type": pa.repeat(0, len(numbers)),
        "Quantity": pa.array(numbers, pa.decimal128(38, 20)),
    }
    return pa.table(usual | columns)


def lines(*rows):
    names = ["Document No_", "Line No_", "Type", "No_", "Location Code", "Outstanding Qty_ (Base)"]
    return pa.Table.from_pylist([dict(zip(names, ("D1", n, 2 * bool(i), i, "S1", 1), strict=True)) for n, i in rows])


def pull(source="ledger", table=LEDGER.name, **settings):
    return {"from": {"connection": "erp", "table": source}, "to": {"table": table}} | settings


def counted(source="ledger", **settings):
    return pull(source, **{"key": ["Entry No_"], "counter": "Entry No_", "counter_interval": 20} | settings)


class Chain:
    def __init__(self, path):
        self.path = path

    def set(self, reading=None, **subjobs):
        jobs = {"pull": {"kind": "replicate", "subjobs": list(subjobs)}}
        settings = {"connections": {"erp": {"url": "sqlite:///erp.db"}}, "subjobs": subjobs, "jobs": jobs}
        (self.path / "replen.toml").write_text(tomli_w.dumps(settings | {"reading": reading or {}}))

    def write(self, name, text):
        (self.path / "input").mkdir(exist_ok=True)
        (self.path / "input" / name).write_text(text)

    def run(self, job="pull", **options):
        done = run(self.path, job, **options | ({"work_date": DAY} if job == "nightly" else {}))
        assert done["status"] == "finished", done["error"]
        return done

    def counts(self, **options):
        (own,) = self.run(**options)["summary"]["subjobs"].values()
        return own["added"], own["updated"], own["deleted"]

    def error(self, job="pull", **options):
        done = run(self.path, job, **options | ({"work_date": DAY} if job == "nightly" else {}))
        assert done["cause"] == ("doubtful_input" if "--allow-shrink" in done["error"] else "bad_input"), done["error"]
        return done["error"]

    def manifests(self):
        folder = Folder.open(self.path)
        database = Database(folder.database_url)
        try:
            return Catalog(database, Storage(folder.store)).current()
        finally:
            database.close()

    def rows(self, *columns, table=LEDGER.name):
        parts = scan(Storage(str(self.path / "store")), table, self.manifests()[table])
        rows = [tuple(row.values()) for part in parts for row in part.select(columns).to_pylist()]
        return sorted(row if len(columns) > 1 else row[0] for row in rows)


@pytest.fixture
def chain(tmp_path, monkeypatch):
    monkeypatch.setattr(replicate, "connect", lambda folder, name: Erp())
    ERP.clear()
    ERP["ledger"] = entries(range(1, 101))
    made = Chain(tmp_path)
    made.set(ledger=counted())
    return made


def test_a_night_reads_no_stored_row_and_needs_no_input_folder(chain):
    assert "Run `replen run pull` first" in chain.error("nightly")
    assert chain.counts() == (100, 0, 0)
    before, tasks = chain.manifests()[LEDGER.name], []
    assert chain.counts() == (0, 0, 0)
    assert chain.manifests()[LEDGER.name] == before
    ERP["ledger"] = entries(range(1, 104))
    assert chain.counts(before=tasks.append) == (3, 0, 0)
    assert not any(isinstance(t, CompareRows | RefuseRepeats) or (isinstance(t, Merge) and t.kept) for t in tasks)
    assert chain.rows("entry_no", "quantity", "source") == [(n, n, "subjob ledger") for n in range(1, 104)]
    assert not list(chain.path.glob("store/*/*.arrow"))
    assert chain.run("nightly")["summary"]["entries"] == 103


@pytest.mark.parametrize("fatal", [2, 3, 4, 6, 7])
def test_a_master_that_dies_neither_loses_nor_repeats_rows(chain, fatal):
    chain.set(ledger=counted(key=[]))
    calls = iter(range(1000))

    def die(task):
        if next(calls) == fatal:
            raise MasterDied

    assert chain.run(after=die)["takeovers"]
    assert chain.rows("entry_no") == list(range(1, 101))


def test_reconcile_mends_only_the_owners_rows_and_files_that_differ(chain):
    ERP["other"] = entries(range(1, 6))
    chain.set(ledger=counted(), other=counted("other"))
    chain.run()
    before = chain.manifests()[LEDGER.name]
    chain.run(reconcile=True)
    assert chain.manifests()[LEDGER.name].sorted_sets == before.sorted_sets
    ERP["ledger"] = pa.concat_tables([entries(range(3, 101)), entries([2], Quantity=entries([7])["Quantity"])])
    for is_dry in (True, False):
        assert chain.manifests()[LEDGER.name].sorted_sets == before.sorted_sets
        own = chain.run(reconcile=True, dry_run=is_dry)["summary"]["subjobs"]["ledger"]
        assert (own["added"], own["updated"], own["deleted"]) == (0, 1, 1)
    assert chain.rows("entry_no", "quantity")[:4] == [(1, 1), (2, 2), (2, 7), (3, 3)]


def test_deletions_add_up_over_a_run(chain):
    chain.run()
    ERP["ledger"] = entries(n for n in range(1, 101) if n % 8)
    dry = chain.run(reconcile=True, dry_run=True)
    assert dry["summary"]["subjobs"]["ledger"]["deleted"] == 12
    assert "would be refused" in dry["warnings"][0]
    assert "from 100 to 88" in chain.error(reconcile=True)
    assert len(chain.rows("entry_no")) == 100
    chain.run(reconcile=True, allow_shrink=True)
    assert len(chain.rows("entry_no")) == 88


@pytest.mark.parametrize(
    ("table", "rows", "said"),
    [("other", 70, "from 200 to 170"), ("items", 10, "items has 10 rows, and had 20"), ("lines", 0, "would empty")],
)
def test_a_guard_that_trips_in_one_subjob_undoes_the_others(chain, table, rows, said):
    ERP["other"], ERP["lines"] = entries(range(1, 101)), lines((1, "A"))
    ERP["items"] = pa.table({"No_": [f"I{number}" for number in range(20)]})
    chain.set(
        ledger=counted(),
        other=pull("other", truncate=True),
        items=pull("items", "items"),
        lines=pull("lines", "sales_lines"),
    )
    chain.run()
    before = chain.manifests()
    ERP["ledger"], ERP[table] = entries(range(1, 101), Quantity=[7] * 100), ERP[table][:rows]
    assert said in chain.error(reconcile=True)
    assert chain.manifests() == before
    done = chain.run(reconcile=True, allow_shrink=True)
    assert done["summary"]["subjobs"]["ledger"]["updated"] == 99


def test_rows_are_marked_as_sent_only_once_the_guards_have_passed(tmp_path):
    def execute(script):
        with closing(sqlite3.connect(tmp_path / "erp.db")) as erp:
            erp.executescript(script)
            return erp.execute("SELECT count(*) FROM ledger WHERE sent").fetchone()[0]

    def post(*numbers):
        return "".join(f"INSERT INTO ledger VALUES ({n}, 'A', 'S1', '2026-01-01', 'Sale', -1, 0);" for n in numbers)

    fields = "entry_no INTEGER, item_no, location_code, posting_date, entry_type, quantity, sent INTEGER"
    execute(f"CREATE TABLE ledger ({fields}); CREATE TABLE items (item_no); INSERT INTO items VALUES ('A'); {post(1)}")
    chain = Chain(tmp_path)
    ledger = pull(key=["entry_no"], counter="entry_no", counter_interval=1, mark_sent="sent")
    chain.set(ledger=ledger, items=pull("items", "items"))
    chain.run()
    execute(f"DELETE FROM items; {post(2, 3, 4)}")
    assert "would empty items" in chain.error()
    assert (execute(""), chain.rows("entry_no")) == (1, [1])
    execute("INSERT INTO items VALUES ('A')")
    assert chain.run()["summary"]["subjobs"]["ledger"]["added"] == 3
    assert (execute(""), chain.rows("entry_no")) == (4, [1, 2, 3, 4])


def test_a_new_delta_file_changes_the_lines_that_are_stored(chain):
    header = "DocumentNo-3,LineNo-4,No-6,LocationCode-7,OutstandingQtyBase-5416,timestamp-0,systemId-2000000000\n"
    (chain.path / "replen.toml").write_text("")
    chain.write("item_ledger_entries.csv", CSV)
    chain.write("PurchaseLine-39 (1).csv", header + "".join(f"P1,{n},F,S1,5,{n},id{n}\n" for n in (1, 2, 3)))
    chain.run("nightly")
    chain.write("PurchaseLine-39 (2).csv", f"{header}P1,1,F,S1,4,8,id1\n,0,,,0,9,id2\n")
    chain.run("nightly", allow_shrink=True)
    assert chain.rows("line_no", "outstanding_qty_base", table="purchase_lines") == [(1, 4), (3, 5)]
    assert chain.run("nightly")["summary"]["files_read"] == []


def test_a_master_that_dies_while_deletions_wait_does_not_count_them_twice(chain):
    chain.run()
    ERP["ledger"] = entries(n for n in range(1, 101) if n > 9)
    moves = []

    def die(task):
        moves.extend([task] * isinstance(task, Move))
        if len(moves) == 2 and moves[-1] is task:
            raise MasterDied

    done = chain.run(reconcile=True, before=die)
    assert (bool(done["takeovers"]), done["summary"]["subjobs"]["ledger"]["deleted"]) == (True, 9)
    assert chain.rows("entry_no") == list(range(10, 101))


@pytest.mark.parametrize(
    ("subjob", "rows", "said"),
    [
        (pull(key="Entry No_"), entries([1, 2, 2]), "two rows have entry_no 2"),
        (pull(), entries([1, 2, 2]), "two rows have entry_no 2"),
        (counted(key="Item No_", counter_interval=3), entries(range(1, 10)), "two rows have item_no I4"),
        (counted(key=[], counter="At", counter_interval=1), entries([7, 7], At=[1, 2]), "both have entry_no 7"),
        (pull(), entries(range(1, 10), Quantity=[*"12345678x"]), "row with Entry No_ 9, column Quantity"),
        (pull(), entries([1, 2], Quantity=["1.5", "1,5"]), "Entry No_ 2"),
        (
            pull(),
            entries([1, 2], **{"Item No_": [b"\xc3\x85", b"\xff"]}),
            "Entry No_ 2, column Item No_: it is not UTF",
        ),
        (pull(), entries(range(8), **{"$Company": [*"AAAAAAAB"]}), "companies A, B"),
        (pull(table="item_ledger"), entries([1]), "Did you mean 'item_ledger_entries'"),
        (pull(table="item_quantities"), entries([1]), "only input tables"),
        (pull(table="parameters"), entries([1], **{"Sales Profile": ["X"]}), "row with Item No_ I1"),
        (pull(table="parameters"), entries([1, 6], **{"Lead Time Days": [1, 2]}), "differ in column lead_time_days"),
    ],
)
def test_bad_rows_are_named(chain, subjob, rows, said):
    ERP["ledger"] = rows
    chain.set(ledger=subjob)
    error = chain.error()
    assert "Subjob ledger: " in error
    assert said in error


def test_comment_lines_trip_nothing_and_take_the_place_of_an_item(chain):
    chain.set(lines=pull("lines", "sales_lines", key=["Document No_", "Line No_"]))
    ERP["lines"] = lines((1, "a"), (2, ""), (2, ""), (3, "b"))
    assert chain.counts() == (2, 0, 0)
    ERP["lines"] = lines((1, "a"), (3, ""))
    assert chain.counts() == (0, 0, 1)
    assert chain.rows("item_no", table="sales_lines") == ["A"]


def test_truncate_keeps_equal_rows_and_does_not_empty(chain):
    chain.set(lines=pull("lines", "sales_lines", truncate=True))
    ERP["lines"] = lines((1, "A"), (2, "B"))
    chain.run()
    before = chain.manifests()
    assert chain.counts() == (2, 0, 2)
    assert chain.manifests() == before
    ERP["lines"] = ERP["lines"][:0]
    assert "would empty sales_lines" in chain.error()
    assert chain.counts(allow_shrink=True) == (0, 0, 2)


def test_linked_rows_may_come_with_several_blocks(chain):
    ERP["items"] = pa.table({"No_": ["I1", "I2", "X"]})
    chain.set(ledger=counted(linked=[{"from": "items", "to": "items", "link": {"No_": "Item No_"}}]))
    chain.run()
    assert chain.rows("item_no", table="items") == ["I1", "I2"]


def test_files_and_subjobs_do_not_share_a_table(chain):
    chain.write("item_ledger_entries.csv", CSV)
    chain.run("nightly")
    assert "item_ledger_entries.csv" in chain.error()
    shutil.rmtree(chain.path / "input")
    assert "has rows from its files" in chain.error()
    (chain.path / "input").mkdir()
    chain.run()
    chain.write("item_ledger_entries.csv", CSV)
    assert "is filled by subjob ledger" in chain.run("nightly")["warnings"][0]
    assert chain.rows("entry_no", "source") == [(n, "subjob ledger") for n in range(1, 101)]
    (chain.path / "replen.toml").write_text("")
    assert "shrink the ledger from 100 to 1" in chain.error("nightly")
    chain.run("nightly", allow_shrink=True)
    assert chain.rows("item_no") == ["F"]


def test_rows_of_a_subjob_that_is_gone_go(chain):
    ERP["other"], ERP["lines"] = entries(range(1, 51)), lines((1, "A"))
    chain.set(ledger=counted(), other=counted("other"), lines=pull("lines", "sales_lines"))
    chain.run()
    chain.set(other=counted("other"), renamed=counted(), lines=pull("lines", "purchase_lines"))
    chain.run()
    assert chain.rows("source") == ["subjob other"] * 50 + ["subjob renamed"] * 100
    assert [chain.rows("item_no", table=name) for name in ("sales_lines", "purchase_lines")] == [[], ["A"]]
    ERP["ledger"] = entries(range(1, 102))
    chain.set(renamed=counted())
    assert "from 150 to 101" in chain.error()
    chain.run(allow_shrink=True)
    assert chain.rows("entry_no") == list(range(1, 102))


def test_changed_reading_settings_are_followed(chain):
    ERP["ledger"] = entries([1, 1, 2], **{"$Company": [*"ABB"], "Item No_": [*"XYZ"]})
    for company, items in (("a", ["X"]), ("b", ["Y", "Z"])):
        chain.set({"company": company}, ledger=counted(key=["$Company", "Entry No_"]))
        chain.run()
        assert chain.rows("item_no") == items


def test_lost_zeros_are_refused_between_sources_but_not_within_one(chain):
    ERP["ledger"], ERP["lines"] = entries([1, 2, 3], **{"Item No_": ["007", "7", "08"]}), lines((1, "8"))
    chain.set(ledger=counted(counter_interval=1))
    chain.run()
    chain.set(ledger=counted(), lines=pull("lines", "sales_lines"))
    assert "leading zeros" in chain.error()


def test_a_change_log_in_a_database_is_replayed(tmp_path):
    def execute(script):
        with closing(sqlite3.connect(tmp_path / "erp.db")) as erp:
            erp.executescript(script)

    chain = Chain(tmp_path)
    chain.set(items=pull("item", "items", key="No_", method="actions", actions_table="log"))
    execute(
        "create table item (No_ text primary key, Description text); create table log (counter integer, No_ text);"
        "insert into item values ('a', 'Apple'), ('b', 'Bean'), ('c', 'Corn')"
    )
    assert chain.counts() == (3, 0, 0)
    execute(
        "delete from item where No_ = 'a'; update item set Description = 'Beet' where No_ = 'b';"
        "insert into log values (1, 'a'), (2, 'b')"
    )
    assert chain.counts() == (0, 1, 1)
    assert chain.rows("item_no", "description", table="items") == [("B", "Beet"), ("C", "Corn")]


def test_check_knows_what_subjobs_fill(chain):
    assert FolderCheck(Folder.open(chain.path), date(2026, 1, 2)).problems == []
    chain.write("items.csv", "No.,Description\nA,Apple\n")
    chain.set(ledger=counted(), items=pull("items", "items"), lines=pull("lines", "sale_lines"))
    survey = FolderCheck(Folder.open(chain.path), date(2026, 1, 2))
    assert ["Did you mean 'sales_lines'" in each for each in survey.problems] == [True]
    assert ["items.csv" in each for each in survey.warnings] == [True]


def test_the_store_gives_one_publication_in_plain_types(chain, monkeypatch):
    chain.run()
    push = {"from": LEDGER.name, "to": {"connection": "erp", "table": "copy"}, "truncate": True}
    chain.set(ledger=counted(), push=push)
    sources = []

    def plan(context):
        sources.append(store_source(context))
        yield from ()

    with monkeypatch.context() as patch:
        patch.setattr(replicate, "replicate", plan)
        chain.run()
    chain.set(ledger=counted())
    ERP["ledger"] = entries(range(1, 201))
    chain.run()
    (source,) = sources
    assert "source" not in source.schema(LEDGER.name).names
    assert source.highest(LEDGER.name, "entry_no") == 100
    query = Query(LEDGER.name, ("item_no", "entry_no"), {"item_no": "I1"}, "entry_no", ((90, 200),))
    rows = pa.concat_tables(exactly(source.read, query))
    assert (rows["item_no"].type, sorted(rows["entry_no"].to_pylist())) == (pa.string(), [91, 96])
    with pytest.raises(InputError, match="no items has been published"):
        source.schema("items")


@pytest.mark.parametrize("scale", [6, 20])
def test_wide_decimals_round_as_their_text_does(scale):
    chance = random.Random(scale)
    values = [Decimal(chance.randint(-(10 ** (n % 18)), 10 ** (n % 18))).scaleb(-6) for n in range(2000)]
    values += [Decimal("0.000005"), Decimal("-0.000005"), Decimal("-0.000001")]
    raw = entries(range(len(values)), Quantity=pa.array(values, pa.decimal128(38, scale)))[1:]
    rows, _ = StreamCleaner(LEDGER, "erp", Reading(), raw.column_names, ()).next_batch(raw)
    assert rows["quantity"].to_pylist() == [each.quantize(Decimal("1e-5"), "ROUND_HALF_UP") for each in values[1:]]


def _modelled(old, new, change, in_scope):
    """Rows are (entry number, item, quantity). None stands for an error."""

    def key(row):
        return tuple(row[("Entry No_", "Item No_").index(name)] for name in change.key)

    if change.key and len({*map(key, new)}) < len(new):
        return None
    if change.replaces:
        kept = [row for row in old if not in_scope(row)]
        rows, counts = kept + new, RowCounts(len(new), 0, len(old) - len(kept))
    elif not change.key:
        rows, counts = old + new, RowCounts(len(new))
    else:
        sent, stored, verbs = {key(row): row for row in new}, {*map(key, old)}, change.verbs
        if "only" in verbs and stored & sent.keys():
            return None
        kept = [row for row in old if key(row) in sent or "delete" not in verbs or not in_scope(row)]
        updated = [sent.get(key(row), row) if "update" in verbs else row for row in kept]
        added = [row for row in new if key(row) not in stored and "add" in verbs]
        differing = sum(one != other for one, other in zip(kept, updated, strict=True))
        rows, counts = updated + added, RowCounts(len(added), differing, len(old) - len(kept))
    return (rows, counts) if len({row[0] for row in rows}) == len(rows) else None


@pytest.mark.parametrize("seed", range(3))
def test_changes_do_what_a_simple_model_does(chain, monkeypatch, seed):
    chance = random.Random(seed)
    for module, name in ((upsert, "BATCH_ROWS"), (compaction, "BATCH_ROWS"), (target, "FILE_ROWS")):
        monkeypatch.setattr(module, name, 6)
    chain.set(one=pull("one"), two=pull("two"))
    model, turn = {"one": [], "two": []}, {}

    def raw(rows):
        items, quantities = (
            pa.array([r[1].lower() for r in rows], pa.string()),
            pa.array([r[2] for r in rows], pa.int8()),
        )
        return entries((row[0] for row in rows), **{"Item No_": items, "Quantity": quantities})

    def plan(context):
        committer = StoreCommitter(context, turn["owner"], publication := StorePublication(context))
        with committer.target().begin(turn["owner"], False) as transaction:
            transaction.put(turn["change"], [raw(turn["new"][:6]), raw(turn["new"][6:])])
        turn["counts"] = yield from committer.commit(
            transaction.staged, Checkpoint(token=context.claim.run_id, layout="any")
        )
        publication.publish()

    monkeypatch.setattr(replicate, "replicate", plan)
    for _ in range(30):
        numbers = chance.sample(range(16), chance.randint(0, 9)) + [3] * (chance.random() < 0.1)
        new = [(n, chance.choice("AAAB") if n % 2 else "C", chance.randint(1, 2)) for n in numbers]
        key = chance.choice([("Entry No_",), ("Entry No_",), ("Item No_", "Entry No_"), ()])
        verbs = chance.choice(["add", "add-only", "update", "delete", "add-delete", "update-add", "update-add-delete"])
        scope, in_scope = chance.choice(
            [
                (None, lambda row: True),
                (
                    Query(LEDGER.name, counter="Entry No_", spans=((2, 5), (9, 12))),
                    lambda r: r[0] in (2, 3, 4, 5, 9, 10, 11, 12),
                ),
                (Query(LEDGER.name, keys=pa.table({"Item No_": [" a", "#N/A", "c"]})), lambda row: row[1] != "B"),
            ]
        )
        verbs = frozenset(verbs.split("-") if key else ["add"])
        change = Change(LEDGER.name, raw([]).schema, key, verbs, chance.random() < 0.3, scope, may_empty=True)
        turn |= {"owner": (owner := chance.choice(["one", "one", "two"])), "change": change, "new": new}
        if expected := _modelled(model[owner], new, change, in_scope):
            chain.run(allow_shrink=True)
            model[owner] = expected[0]
            assert turn["counts"] == expected[1]
            assert chain.manifests()[LEDGER.name].sources[f"subjob {owner}"].rows == len(model[owner])
        else:
            assert any(words in chain.error(allow_shrink=True) for words in ("not unique", "already has"))
        if any(model.values()):
            wanted = sorted((f"subjob {name}", *row) for name, rows in model.items() for row in rows)
            assert chain.rows("source", "entry_no", "item_no", "quantity") == wanted
