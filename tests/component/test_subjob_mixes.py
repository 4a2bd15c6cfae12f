"""Settings of subjobs in combination, on small SQLite tables, folders and the store."""

import csv
import sqlite3
from contextlib import closing
from datetime import date, datetime
from itertools import count

import pytest
import sqlalchemy as sa
import tomli_w

import replen_actors
from replen_actors.errors import InputError
from replen_actors.replication.connections import origin_of
from replen_actors.replication.tasks import MarkSent, Move
from replen_actors.settings.folder import Folder
from tests.support.folders import with_text
from tests.support.in_process import MasterDied, run

ERP = """
    CREATE TABLE item (item_no TEXT, description TEXT, version INTEGER);
    INSERT INTO item VALUES ('A', 'a', 10), ('B', 'b', 20), ('C', 'c', 30), ('D', 'd', 40);
    CREATE TABLE unit (item_no TEXT, code TEXT, qty_per_unit_of_measure INTEGER);
    INSERT INTO unit VALUES ('A', 'BOX', 6), ('A', 'PCS', 1), ('B', 'PCS', 1), ('D', 'KG', 1);
    CREATE TABLE log (counter INTEGER PRIMARY KEY, item_no TEXT, code TEXT, action TEXT);
"""
UNITS = {"from": "unit", "to": "item_units_of_measure", "link": "item_no"}
BY_VERSION = {"key": "item_no", "counter": "version", "counter_interval": 2}
BY_LOG = {"method": "actions", "actions_table": "log"}
TARGETS = ["store", "shop", "out"]


def send(target, source="item", table="items", origin="erp", **settings):
    def place(connection, table):
        return {"table": table} | ({} if connection == "store" else {"connection": connection})

    return {"from": place(origin, source), "to": place(target, table)} | settings


class Site:
    def __init__(self, path):
        self.path, self.urls = path, {"erp": "sqlite:///erp.db", "shop": "sqlite:///shop.db", "out": "out"}
        self.sql(ERP)

    def sql(self, script, database="erp"):
        with closing(sqlite3.connect(self.path / f"{database}.db")) as connection:
            connection.executescript(script)

    def set(self, **subjobs):
        connections = {name: {"url": url} for name, url in self.urls.items()}
        jobs = {name: {"kind": "replicate", "subjobs": [name]} for name in subjobs}
        jobs["all"] = {"kind": "replicate", "subjobs": list(subjobs)}
        settings = {"connections": connections, "subjobs": subjobs, "jobs": jobs}
        (self.path / "replen.toml").write_text(tomli_w.dumps(settings))

    def run(self, job="all", **options):
        done = run(self.path, job, **options)
        assert done["status"] == "finished", done["error"]
        return [(own["added"], own["updated"], own["deleted"]) for own in done["summary"]["subjobs"].values()]

    def error(self, job="all", **options):
        return run(self.path, job, **options)["error"] or ""

    def rows(self, target, table="items", fields="item_no description"):
        """Each as its fields' text, joined."""
        if target == "store":
            found = replen_actors.read(table, self.path).to_dict("records")
        elif target == "out":
            files = [*self.path.glob(f"out/{table}.csv"), *self.path.glob(f"out/{table}/*.csv")]
            found = [row for file in files for row in csv.DictReader(file.read_text("utf-8-sig").splitlines())]
        else:
            url = self.urls[target].replace("sqlite:///", f"sqlite:///{self.path}/")
            with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
                found = connection.exec_driver_sql(f'SELECT * FROM "{table}"').mappings().all()
        return " ".join(sorted("".join(str(row[name]) for name in fields.split()) for row in found))

    def units(self, target):
        return self.rows(target, "item_units_of_measure", "item_no code")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize("target", TARGETS)
def test_rows_that_change_get_a_new_counter_and_reconcile_removes_their_linked_rows(site, target):
    site.set(one=send(target, **BY_VERSION, linked=[UNITS]))
    site.run()
    site.sql(
        "UPDATE item SET description = 'new', version = 50 WHERE item_no = 'A'; DELETE FROM item WHERE version = 20"
    )
    site.run()
    assert site.rows(target) == ("Aa " if target == "out" else "") + "Anew Bb Cc Dd"
    site.run(reconcile=True)
    assert (site.rows(target), site.units(target)) == ("Anew Cc Dd", "ABOX APCS DKG")
    assert site.run() == [(0, 0, 0)]


def test_the_store_drops_the_linked_rows_of_entries_that_reconcile_deletes(site):
    site.sql("""CREATE TABLE entry AS SELECT version AS entry_no, item_no, 'S1' AS location_code,
        '2026-01-01' AS posting_date, 'Purchase' AS entry_type, 1 AS quantity FROM item""")
    site.set(one=send("store", "entry", "item_ledger_entries", counter="entry_no", counter_interval=2, linked=[UNITS]))
    site.run()
    site.sql("DELETE FROM entry WHERE item_no = 'B'")
    site.run(reconcile=True, allow_shrink=True)
    assert site.units("store") == "ABOX APCS DKG"


@pytest.mark.parametrize("target", TARGETS)
def test_truncate_replaces_linked_rows_too(site, target):
    site.set(one=send(target, truncate=True, linked=[UNITS]))
    site.run()
    site.sql("DELETE FROM item WHERE item_no = 'A'")
    site.run()
    assert (site.rows(target), site.units(target)) == ("Bb Cc Dd", "BPCS DKG")


@pytest.mark.parametrize("target", ["store", "shop"])
def test_a_linked_row_stays_while_any_parent_has_it(site, target):
    item = {"from": "item", "to": "items", "link": "item_no", "key": "item_no"}
    site.set(one=send(target, "unit", "item_units_of_measure", key=["item_no", "code"], **BY_LOG, linked=[item]))
    site.run()
    site.sql("""DELETE FROM unit WHERE code IN ('BOX', 'KG');
        INSERT INTO log VALUES (1, 'A', 'BOX', 'delete'), (2, 'D', 'KG', 'delete')""")
    site.run()
    assert (site.units(target), site.rows(target)) == ("APCS BPCS", "Aa Bb")


def test_fresh_counters_carry_rows_onward_and_do_not_mislead_reconcile(site):
    onward = send("store", "items", origin="shop", **BY_VERSION)
    site.set(first=send("shop", **BY_VERSION, update_counter="version"), onward=onward)
    site.sql("UPDATE item SET version = version / 10")
    site.run("first"), site.run("onward")
    site.sql("UPDATE item SET description = 'new' WHERE item_no = 'A'")
    assert site.run("first", reconcile=True) == site.run("onward") == [(0, 1, 0)]
    assert site.rows("shop") == site.rows("store") == "Anew Bb Cc Dd"


def test_a_moved_log_carries_deletes_onward(site):
    onward = send("store", "items", origin="shop", key="item_no", **BY_LOG)
    site.set(first=send("shop", key="item_no", **BY_LOG, move_actions=True), onward=onward)
    site.run("first"), site.run("onward")
    site.sql("DELETE FROM item WHERE item_no = 'B'; INSERT INTO log VALUES (1, 'B', '', 'delete')")
    site.run("first"), site.run("onward")
    assert site.rows("store") == "Aa Cc Dd"


@pytest.mark.parametrize("origins", [("x*", "xy"), (date(2026, 1, 1), date(2026, 1, 2))])
@pytest.mark.parametrize(("target", "key"), [("shop", []), ("shop", ["origin", "item_no"]), ("out", [])])
def test_subjobs_that_share_a_target_keep_to_their_own_rows(site, target, key, origins):
    def own(origin):
        fields = {"origin": {"constant": origin}, "loaded": {"constant": datetime(2026, 1, 1, 12, 30)}}
        return send(target, key=key, counter="version", fields=fields, linked=[UNITS | {"fields": fields}])

    site.set(one=own(origins[0]), two=own(origins[1]))
    for reconcile in (False, True, True):
        site.run(reconcile=reconcile)
        assert site.rows(target) == "Aa Aa Bb Bb Cc Cc Dd Dd"
        assert site.units(target) == "ABOX ABOX APCS APCS BPCS BPCS DKG DKG"


def test_whole_tables_do_not_overwrite_each_other_in_a_folder(site):
    site.set(one=send("out", filters={"item_no": "A"}), two=send("out", filters={"item_no": "C.."}))
    site.run()
    assert (site.run(), site.rows("out")) == ([(1, 0, 1), (2, 0, 2)], "Aa Cc Dd")


@pytest.mark.parametrize("target", TARGETS)
def test_a_key_that_is_not_unique_is_refused(site, target):
    site.set(one=send(target, key="item_no"))
    site.run()
    site.sql("INSERT INTO item VALUES ('B', 'again', 50)")
    assert "is not unique" in site.error()
    assert site.rows(target) == "Aa Bb Cc Dd"


@pytest.mark.parametrize("target", ["store", "shop"])
def test_add_only_with_a_counter_stops_at_a_key_that_comes_again(site, target):
    site.set(one=send(target, **BY_VERSION, what_to_do="add-only"))
    site.run()
    site.sql("UPDATE item SET description = 'new', version = 50 WHERE item_no = 'A'")
    assert "already has a row" in site.error()


def test_a_target_table_that_has_gone_is_not_made_anew_from_the_latest_rows(site):
    site.set(one=send("shop", **BY_VERSION))
    site.run()
    site.sql("DROP TABLE items", "shop")
    site.sql("INSERT INTO item VALUES ('E', 'e', 50)")
    assert "--reconcile" in site.error()
    assert (site.run(reconcile=True), site.run()) == ([(5, 0, 0)], [(0, 0, 0)])


@pytest.mark.parametrize("target", ["shop", "out"])
def test_a_new_counter_does_not_send_rows_twice(site, target):
    site.set(one=send(target, truncate=True))
    site.run()
    site.set(one=send(target, counter="version"))
    assert "--reconcile" in site.error()
    site.run(reconcile=True), site.run()
    assert site.rows(target) == "Aa Bb Cc Dd"


def test_lines_without_a_key_are_not_added_by_a_subjob_that_only_deletes(site):
    site.set(one=send("shop", key="item_no", what_to_do="delete", linked=[UNITS]))
    with pytest.raises(InputError, match="linked table needs a key"):
        site.run()


@pytest.mark.parametrize("target", TARGETS)
def test_a_master_that_dies_after_a_block_neither_loses_nor_repeats_it(site, target):
    site.set(one=send(target, counter="version", counter_interval=2, linked=[UNITS]))
    moves = count(1)

    def die(task):
        if isinstance(task, Move) and next(moves) == 1:
            raise MasterDied

    site.run(after=die)
    assert (site.rows(target), site.units(target)) == ("Aa Bb Cc Dd", "ABOX APCS BPCS DKG")


def test_a_subjob_that_fails_leaves_the_one_beside_it_able_to_go_on(site):
    site.sql("INSERT INTO unit VALUES ('A', 'BOX', 12)")
    bad = send("shop", "unit", "units", key=["item_no", "code"])
    site.set(bad=bad, good=send("shop", counter="version", counter_interval=2))
    assert "Subjob bad: " in site.error()
    site.run("good")
    assert site.rows("shop") == "Aa Bb Cc Dd"


def test_a_dry_run_changes_no_source_or_target(site):
    def files():
        return {path: path.read_bytes() for path in [*site.path.glob("*.db"), *site.path.glob("out/**/*.*v")]}

    site.sql("ALTER TABLE item ADD sent INTEGER")
    site.set(
        **{t: send(t, **BY_VERSION, linked=[UNITS]) for t in TARGETS},
        m=send("out", table="m", key="item_no", mark_sent="sent"),
    )
    for reconcile in (False, True):
        before = files()
        counts = site.run(dry_run=True, reconcile=reconcile)
        assert (files(), (site.path / "out").exists()) == (before, reconcile)
        assert sorted(site.run(reconcile=reconcile)) == sorted(counts)
        site.sql("DELETE FROM item WHERE item_no = 'B'")


def test_fields_reach_a_table_of_another_dialect_with_its_own_names_and_types(site, new_postgresql_url):
    site.urls["shop"] = new_postgresql_url()
    with sa.create_engine(site.urls["shop"], poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(
            'CREATE TABLE items ("Item No_" varchar(5) PRIMARY KEY, raw bytea, "Version" numeric(9, 2), '
            "description text DEFAULT '-', origin text)"
        )
    fields = {"raw": {"from": "item_no", "skip_text_conversion": True}, "origin": {"constant": "it's"}}
    fields["Item No_"] = "item_no"
    site.set(one=send("shop", **BY_VERSION, exclude="description", fields=fields, filters={"version": ">10"}))
    site.run()
    site.sql("DELETE FROM item WHERE item_no = 'C'")
    assert site.run(reconcile=True) == [(0, 0, 1)]
    assert site.rows("shop", fields="raw Version description origin") == "b'B'20.00-it's b'D'40.00-it's"


def test_the_store_pushes_only_the_rows_inside_the_filters(site):
    filters = {"item_no": "b..", "description": "<>c"}
    push = send("shop", "items", origin="store", key="item_no", what_to_do="update-add-delete", filters=filters)
    site.set(pull=send("store"), push=push | {"include": ["item_no", "description"]})
    site.run("pull"), site.run("push")
    site.sql("INSERT INTO items VALUES ('A', 'theirs'), ('E', 'e')", "shop")
    assert (site.run("push"), site.rows("shop")) == ([(0, 0, 1)], "Atheirs Bb Dd")


@pytest.mark.parametrize("target", TARGETS)
def test_another_source_is_not_mixed_with_the_first(site, target):
    site.set(one=send(target, **BY_VERSION))
    site.run()
    site.sql(ERP + "UPDATE item SET description = 'x', version = version + 15", "other")
    site.urls["erp"] = "sqlite:///other.db"
    site.set(one=send(target, **BY_VERSION))
    assert "another address or company" in site.error()
    assert site.rows(target) == "Aa Bb Cc Dd"
    site.run(reconcile=True)
    assert (site.rows(target), site.run()) == ("Ax Bx Cx Dx", [(0, 0, 0)])


def test_a_company_is_another_source_but_a_password_is_not(tmp_path):
    def origin(url, company=""):
        return origin_of(with_text(tmp_path, f'connections.erp.url = "{url}"\n{company}').settings, "erp")

    assert origin("postgresql://a:b@db/erp") == origin("postgresql+psycopg://c:d@db/erp?sslmode=require")
    companies = ("", "connections.erp.company = 'A'", "reading.company = 'B'")
    assert len({origin(f"postgresql://db/{name}", company) for name in "xy" for company in companies}) == 6


@pytest.mark.parametrize("target", TARGETS)
def test_a_wider_filter_does_not_skip_the_rows_below_the_counter(site, target):
    site.set(one=send(target, **BY_VERSION, filters={"item_no": "D"}))
    site.run()
    site.set(one=send(target, **BY_VERSION, filters={"item_no": "A|D"}))
    if target != "store":
        assert "filters have changed" in site.error()
    site.run(reconcile=target != "store")
    assert site.rows(target) == "Aa Dd"


def test_a_run_that_was_queued_earlier_keeps_the_rows_of_a_subjob_of_then_or_now(site):
    (site.path / "input").mkdir()
    (site.path / "input/item_ledger_entries.csv").write_text(
        "item_no,location_code,posting_date,entry_type,quantity\nA,S,2026-01-01,Purchase,1"
    )
    earlier = Folder.open(site.path)
    site.set(one=send("store"))
    site.run()
    for queued_with in (earlier, Folder.open(site.path)):
        assert run(site.path, queued_with=queued_with, work_date="2026-01-01")["status"] == "finished"
        assert site.rows("store") == "Aa Bb Cc Dd"
        (site.path / "replen.toml").write_text("")  # as while an editor saves it


@pytest.mark.parametrize(
    ("job", "slip"), [("nightly", "[oops"), ("nightly", "[jobs.oops]\nkind = 3"), ("units", "[jobs.oops]\nkind = 3")]
)
def test_a_fault_in_the_settings_stops_a_run_that_would_drop_a_newer_subjobs_rows(site, job, slip):
    (site.path / "input").mkdir()
    (site.path / "input/item_ledger_entries.csv").write_text(
        "item_no,location_code,posting_date,entry_type,quantity\nA,S,2026-01-01,Purchase,1"
    )
    units = send("store", "unit", "item_units_of_measure")
    site.set(units=units)
    earlier = Folder.open(site.path)
    site.set(units=units, one=send("store"))
    site.run()
    later = Folder.open(site.path)
    with (site.path / "replen.toml").open("a") as file:
        file.write(slip)
    error = site.error(job, queued_with=earlier, work_date="2026-01-01")
    assert "items has rows of subjob one, which this run was queued without" in error
    assert "a fault: replen.toml" in error
    assert site.error(job, queued_with=later, work_date="2026-01-01") == ""
    site.set(units=units, one=send("store"))
    assert site.rows("store") == "Aa Bb Cc Dd"


def test_a_journals_id_gives_the_tables_as_its_steps_left_them(site):
    site.set(one=send("store"))
    with (site.path / "replen.toml").open("a") as file:
        file.write('[jobs.inner]\nkind = "journal"\njobs = ["one"]\n[jobs.outer]\nkind = "journal"\njobs = ["inner"]')
    journal = run(site.path, "outer")["run_id"]
    site.sql("DELETE FROM item WHERE item_no = 'A'")
    site.run()
    assert [len(replen_actors.read("items", site.path, run=each)) for each in (journal, None)] == [4, 3]


@pytest.mark.parametrize(
    "url",
    [
        "Server=erp;Database=bc;User Id=replen;Password=s3cret",
        "Data Source=erp\\bc;UID=replen;PWD=s3cret",
        "host=erp password=s3cret",
        "postgresql:/replen:s3cret@erp/bc",
        "replen:s3cret@erp/bc",
        "postgresql//replen:s3cret@erp/bc",
        "//replen:s3cret@erp/bc",
        "replen/s3cret@erp:1521/bc",
        "AccountName=acme;AccountKey=s3cret",
    ],
)
def test_a_connection_string_is_not_taken_for_a_folder(site, url):
    site.urls["out"] = url
    site.set(one=send("out"))
    with pytest.raises(InputError, match=r"connections\.out: its url looks like a database's") as refusal:
        site.run()
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("url", ["source=erp/day=1", "./export 10:30", "to@shop"])
def test_an_odd_name_is_still_a_folder(site, url):
    site.urls["out"] = url
    site.set(one=send("out"))
    site.run()
    assert (site.path / url / "items.csv").exists()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("how", [{}, {"counter": "version", "counter_interval": 2}])
def test_rows_that_were_committed_but_not_marked_are_marked_and_not_sent_again(site, target, how):
    def fail(task):
        if isinstance(task, MarkSent):
            raise OSError("the source went down")

    site.sql("ALTER TABLE item ADD sent DECIMAL(1, 0)")
    site.set(one=send(target, key="item_no", mark_sent="sent", **how))
    assert "the source went down" in site.error(before=fail)
    assert site.run() == [(2 if how else 0, 0, 0)]
    assert (site.rows(target), site.rows("erp", "item", "sent")) == ("Aa Bb Cc Dd", "1 1 1 1")


def test_times_in_sqlite_keys_match_however_they_are_spelled(site):
    spellings = ["2026-01-01 12:00:00.000000", "2026-01-01T13:00", "2026-01-01 14:00:00.123", "2026-01-01 15:00:00"]
    for database, written, quantity in (("erp", spellings, 2), ("shop", ["2026-01-01T12:00", *spellings[1:]], 1)):
        rows = ", ".join(f"(7, '{each}', {quantity}, 0)" for each in written)
        table = "sale (till INTEGER, at DATETIME, quantity INTEGER, sent BOOLEAN, PRIMARY KEY (till, at))"
        site.sql(f"CREATE TABLE {table}; INSERT INTO sale VALUES {rows}", database)
    site.set(one=send("shop", "sale", "sale", key=["till", "at"], mark_sent="sent"))
    assert site.run() == [(0, 4, 0)]
    assert (site.rows("shop", "sale", "quantity"), site.rows("erp", "sale", "sent")) == ("2 2 2 2", "1 1 1 1")


def test_a_moved_log_has_the_targets_key_and_counts_anew_only_when_reconciled(site):
    fields = {"no": "item_no", "origin": {"constant": "x"}}
    first = send("shop", key=["origin", "no"], fields=fields, **BY_LOG, move_actions=True)
    site.urls["far"] = "sqlite:///far.db"
    site.set(first=first, onward=send("far", "items", origin="shop", key=["origin", "no"], **BY_LOG))

    def both(**options):
        site.run("first", **options), site.run("onward", **options)
        return site.rows("far", fields="no")

    def delete(item, counter):
        site.sql(f"DELETE FROM item WHERE item_no = '{item}'; INSERT INTO log VALUES ({counter}, '{item}', '', '')")

    both()
    delete("A", 5)
    assert both() == "B C D"
    site.sql("DELETE FROM log")
    both()
    delete("B", 1)
    assert "has fallen" in site.error("first")
    assert both(reconcile=True) == "C D"
    delete("C", 2)
    assert both() == "D"


def test_a_line_with_no_item_is_left_out_unless_it_has_a_quantity(site):
    site.sql("""
        CREATE TABLE line (item_no, transfer_from_code, transfer_to_code, outstanding_qty_base, qty_in_transit_base);
        INSERT INTO line VALUES ('A', 'S', 'T', 1, 0), ('', 'S', 'T', 0, 0), (NULL, 'S', 'T', NULL, NULL);
    """)
    site.set(one=send("store", "line", "transfer_lines"))
    assert site.run() == [(1, 0, 0)]
    site.sql("UPDATE line SET qty_in_transit_base = 2 WHERE item_no = ''")
    assert "column item_no: cannot use '': it must not be blank" in site.error()
