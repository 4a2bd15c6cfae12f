"""What is particular to PostgreSQL at either end of a subjob: snapshots, roles and types."""

import uuid
from datetime import date
from importlib.util import find_spec

import psycopg
import pytest
import sqlalchemy as sa
import tomli_w

import replen_actors
from replen_actors.replication.connections import connect
from replen_actors.replication.connectors.sql.triggers import trigger_statements
from replen_actors.replication.tasks import Cut, Move, Survey
from replen_actors.settings.folder import Folder
from serve.app import modules_for
from tests.support import in_process
from tests.support.processes import wait_for

LEDGER = """
    CREATE TABLE entries (
        entry_no int PRIMARY KEY, item_no text, location_code text, posting_date timestamptz, entry_type int,
        quantity int
    );
    INSERT INTO entries VALUES (1, 'A', 'S', '2026-09-01 00:00Z', 0, 5);
    CREATE TABLE lines (item_no text, location_code text, outstanding_qty_base int);
    INSERT INTO lines VALUES ('A', 'S', 7);
    CREATE VIEW seen AS SELECT * FROM lines;
"""
HOLDER = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'SELECT pg_export_snapshot%'"


class Site:
    def __init__(self, path, url):
        self.path, self.url = path, url.replace("+psycopg", "")
        self.sql(LEDGER)

    def sql(self, text, url=None):
        with psycopg.connect(url or self.url, autocommit=True) as connection:
            result = connection.execute(text)
            return result.fetchall() if result.description else None

    def role(self):
        name = f"r{uuid.uuid4().hex}"
        self.sql(f"CREATE ROLE {name} LOGIN PASSWORD 'sesame'")
        return name, sa.make_url(self.url).set(username=name).render_as_string(hide_password=False)

    def set(self, url=None, reading=(), **subjobs):
        settings = {
            "connections": {"erp": {"url": url or self.url}, "out": {"url": "out"}},
            "reading": dict(reading),
            "jobs": {"pull": {"kind": "replicate", "subjobs": list(subjobs)}},
            "subjobs": subjobs,
        }
        (self.path / "replen.toml").write_text(tomli_w.dumps(settings))

    def pull(self, **options):
        return in_process.run(self.path, "pull", **options)

    def stored(self, table, column):
        return sorted(replen_actors.read(table, self.path)[column])


def send(source, table, connection=None, **settings):
    to = {"table": table} | ({"connection": connection} if connection else {})
    return {"from": {"connection": "erp", "table": source}, "to": to} | settings


ENTRIES = send("entries", "item_ledger_entries", key="entry_no", counter="entry_no")


def once(kind, subjob, action):
    """A hook for the first task of a kind."""
    waiting = [action]
    return lambda task: waiting.pop()() if waiting and isinstance(task, kind) and task.work.name == subjob else None


@pytest.fixture
def site(tmp_path, new_postgresql_url):
    return Site(tmp_path, new_postgresql_url())


@pytest.mark.parametrize(
    ("source", "refresh"),
    [
        ("lines", "TRUNCATE lines; INSERT INTO lines VALUES ('A', 'S', 7)"),
        ("seen", "TRUNCATE lines; INSERT INTO lines VALUES ('A', 'S', 7)"),
        ("lines", "DROP VIEW seen; ALTER TABLE lines ALTER outstanding_qty_base TYPE bigint"),
        ("lines", "ALTER TABLE lines RENAME TO old; CREATE TABLE lines AS SELECT * FROM old"),
    ],
)
def test_a_table_that_is_rewritten_in_mid_pull_is_not_taken_for_empty(site, source, refresh):
    site.set(lines=send(source, "purchase_lines", may_be_empty=True))
    site.pull()
    run = site.pull(before=once(Move, "lines", lambda: site.sql(refresh)))
    assert (run["status"], site.stored("purchase_lines", "outstanding_qty_base")) == ("finished", [7])
    (warning,) = run["warnings"]
    assert warning.startswith("Subjob lines: the source's table lines was truncated or rewritten")


def test_a_rewritten_ledger_is_not_taken_for_a_restored_one(site):
    site.set(ledger=ENTRIES)
    site.pull()
    run = site.pull(before=once(Survey, "ledger", lambda: site.sql("ALTER TABLE entries ALTER quantity TYPE bigint")))
    assert (run["status"], len(run["warnings"])) == ("finished", 1)


def test_an_index_that_is_built_in_mid_pull_does_not_disturb_it(site):
    site.set(ledger=ENTRIES)
    run = site.pull(before=once(Survey, "ledger", lambda: site.sql("CREATE INDEX ON entries (item_no)")))
    assert (run["status"], run["warnings"]) == ("finished", [])


@pytest.mark.parametrize("kind", [Survey, Cut, Move])
def test_when_the_snapshot_is_lost_all_subjobs_read_a_new_one(site, kind):
    def receive_and_cut_off():
        site.sql("INSERT INTO entries VALUES (2, 'A', 'S', '2026-09-02 00:00Z', 0, 7); DELETE FROM lines")
        assert site.sql(f"SELECT pg_terminate_backend(pid, 5000) {HOLDER}") == [(True,)]

    site.set(lines=send("lines", "purchase_lines", may_be_empty=True), ledger=ENTRIES)
    run = site.pull(before=once(kind, "ledger", receive_and_cut_off))
    assert run["status"] == "finished", run["error"]
    assert "snapshot was lost" in run["warnings"][0]
    assert (site.stored("item_ledger_entries", "entry_no"), site.stored("purchase_lines", "item_no")) == ([1, 2], [])


def test_a_snapshot_that_is_always_lost_ends_the_run(site):
    site.set(ledger=ENTRIES)
    run = site.pull(before=lambda task: site.sql(f"SELECT pg_terminate_backend(pid, 5000) {HOLDER}"))
    assert run["error"].startswith("Subjob ledger: the connection that held the source's snapshot was lost.")


def test_the_triggers_need_no_grants_from_whoever_writes_or_reads(site):
    (writer, writers_url), (reader, readers_url) = site.role(), site.role()
    site.sql(f"GRANT ALL ON entries TO {writer}; GRANT SELECT ON entries TO {reader}")
    logged = send("entries", "item_ledger_entries", key="entry_no", method="actions", actions_table="log")
    site.set(readers_url, ledger=logged)
    folder = Folder.open(site.path)
    for statement in trigger_statements(connect(folder, "erp"), folder.settings.subjobs["ledger"]):
        site.sql(statement)
    site.pull()
    decoy = "CREATE TEMPORARY TABLE log (entry_no int, action text)"
    site.sql(f"{decoy}; INSERT INTO entries VALUES (2, 'A', 'S', '2026-09-02 00:00Z', 0, 7)", writers_url)
    site.pull()
    assert site.stored("item_ledger_entries", "entry_no") == [1, 2]

    site.sql("TRUNCATE log RESTART IDENTITY")
    site.pull()
    site.sql("UPDATE entries SET quantity = 9 WHERE entry_no = 1")
    site.pull()
    assert site.stored("item_ledger_entries", "quantity") == [7, 9]


def test_a_writer_with_only_a_schema_of_its_own_is_told_where_the_counters_can_go(site):
    role, url = site.role()
    site.sql(f"CREATE SCHEMA own AUTHORIZATION {role}; GRANT SELECT ON lines TO {role}")
    site.sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    copy = send("public.lines", "own.lines", "erp", key="item_no")
    site.set(url, copy=copy)
    assert "may not create the table replen_marks" in site.pull()["error"]
    site.set(f"{url}?options=-csearch_path=own", copy=copy)
    assert (site.pull()["error"], site.sql("SELECT * FROM own.lines")) == (None, [("A", "S", 7)])


def test_another_schema_is_another_source(site):
    site.sql("CREATE SCHEMA other; CREATE TABLE other.entries AS SELECT * FROM entries")
    site.set(ledger=ENTRIES)
    site.pull()
    site.set(f"{site.url}?options=-csearch_path=other", ledger=ENTRIES)
    assert "another address or company" in site.pull()["error"]


@pytest.mark.parametrize(("zone", "day"), [("Europe/Copenhagen", 3), ("America/New_York", 2)])
def test_a_moment_has_the_day_of_the_zone_that_is_set(site, zone, day):
    site.sql("INSERT INTO entries VALUES (2, 'A', 'S', '2026-09-03 00:00+02', 0, 7)")
    site.set(ledger=ENTRIES)
    error = site.pull()["error"]
    assert "entry_no 2, column posting_date" in error
    assert "reading.time_zone" in error
    site.set(reading={"time_zone": zone}, ledger=ENTRIES)
    site.pull()
    assert site.stored("item_ledger_entries", "posting_date") == [date(2026, 9, 1), date(2026, 9, day)]


@pytest.mark.parametrize(
    "value",
    [
        *(f"{kind} '{sign}infinity'" for kind in ("date", "timestamp", "timestamptz") for sign in ("", "-")),
        "date '10000-01-01'",
        "time '24:00'",
    ],
)
def test_a_time_that_is_none_is_refused_by_its_field(site, value):
    site.sql(f"CREATE TABLE prices AS SELECT {value} AS valid_to")
    site.set(prices=send("prices", "prices", "out"))
    assert "Subjob prices: the field 'valid_to' holds a value such as infinity" in site.pull()["error"]


def test_a_number_without_a_scale_gains_no_zeros(site):
    written = ["0", "1.5", "100", "-0.001"]
    site.sql(f"CREATE TABLE amounts AS SELECT unnest('{{{','.join(written)}}}'::numeric[]) AS amount")
    site.set(amounts=send("amounts", "copied", "erp", truncate=True))
    site.pull()
    assert sorted(site.sql("SELECT amount::text FROM copied")) == sorted((each,) for each in written)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mark_sent": "item_no"}, "mark_sent 'item_no' must be a boolean or a number"),
        ({"filters": {"entry_type": "Sale"}}, "the field 'entry_type' cannot be filtered so. The filter value 'SALE'"),
    ],
)
def test_a_field_of_the_wrong_type_is_named(site, settings, message):
    site.set(ledger=ENTRIES | settings)
    assert message in site.pull()["error"]


def test_what_the_service_imports_ahead_of_a_pull_exists(site):
    site.set(ledger=ENTRIES)
    modules = modules_for(Folder.open(site.path).settings)
    assert "adbc_driver_postgresql" in modules
    assert all(map(find_spec, modules))


def test_rows_are_marked_through_a_view_that_cannot_be_locked(site):
    site.sql("""
        CREATE TABLE done (entry_no int);
        CREATE VIEW outbox AS SELECT e.*, done.entry_no IS NOT NULL AS sent
            FROM entries e LEFT JOIN done USING (entry_no);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO done VALUES (NEW.entry_no); RETURN NEW; END';
        CREATE TRIGGER note INSTEAD OF UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION note();
    """)
    site.set(ledger=send("outbox", "item_ledger_entries", key="entry_no", mark_sent="sent"))
    assert (site.pull()["error"], site.sql("SELECT * FROM done")) == (None, [(1,)])


def test_blocks_share_a_connection_which_holds_no_lock_and_is_soon_closed(site):
    site.sql("INSERT INTO entries SELECT n, 'A', 'S', '2026-09-02 00:00Z', 0, 1 FROM generate_series(2, 4) AS n")
    readers = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'"
    seen = []
    site.set(ledger=ENTRIES | {"counter_interval": 1})
    site.pull(after=lambda task: isinstance(task, Move) and seen.extend(site.sql(f"{readers} AND query = 'ROLLBACK'")))
    assert len(set(seen)) < 4 <= len(seen)
    wait_for(lambda: not site.sql(readers))
