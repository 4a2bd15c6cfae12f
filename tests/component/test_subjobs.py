"""Subjobs from start to end, on real databases and the real store. The chunks run in this process."""

import random
import time
from contextlib import ExitStack

import pytest
import sqlalchemy as sa

import replen_actors
from replen_actors.errors import InputError
from replen_actors.replication.connections import connect
from replen_actors.replication.connectors.sql.triggers import trigger_statements
from replen_actors.replication.tasks import MarkSent
from replen_actors.settings.folder import Folder
from tests.support import in_process
from tests.support.erp import LEDGER, Erp
from tests.support.servers import Proxy, free_port


class Site:
    """A folder with the connections `erp` and `shop`. Its one subjob fills the store, or a table of `shop`."""

    def __init__(self, path, erp_url, shop_url):
        self.path, self.erp, self.shop_url = path, Erp(erp_url), shop_url
        self.shop = shop_url and sa.create_engine(shop_url, poolclass=sa.NullPool)

    def define(self, source, target, keys):
        (self.path / "replen.toml").write_text(f"""
            connections.erp.url = '{self.erp.url}'
            connections.shop.url = '{self.shop_url or "out"}'
            jobs.pull = {{ kind = 'replicate', subjobs = ['one'], max_attempts = 1 }}
            [subjobs.one]
            from = {{ connection = 'erp', table = '{source}' }}
            to = {{ {"connection = 'shop', " * bool(self.shop)}table = '{target}' }}
            {keys}""")

    def items(self, keys):
        named = "key = ['No_']\nfields = { item_no = 'No_', description = 'Description' }\ninclude = ['No_']"
        self.define("Item", "items", f"{named}\n{keys}")

    def ledger(self, keys=""):
        named = "key = 'Entry No_'\ncounter = 'Entry No_'\nfields = { entry_no = 'Entry No_', quantity = 'Quantity' }"
        self.define(LEDGER, "item_ledger_entries", f"{named}\n{keys}")

    def pull(self, fails=None, **options):
        run = in_process.run(self.path, "pull", **options)
        if fails:
            assert run["error"] and "Subjob one: " in run["error"] and fails in run["error"], run
            return None
        assert run["status"] == "finished", run["error"]
        counts = run["summary"]["subjobs"]["one"]
        return counts["added"], counts["updated"], counts["deleted"]

    def rows(self, table, *fields):
        if not self.shop:
            return sorted(zip(*(replen_actors.read(table, self.path)[name] for name in fields), strict=True))
        with self.shop.connect() as connection:
            return sorted(map(tuple, connection.execute(sa.table(table, *map(sa.column, fields)).select())))

    def numbers(self):
        return [number for (number,) in self.rows("item_ledger_entries", "entry_no")]

    def described(self):
        return dict(self.rows("items", "item_no", "description"))

    def set_items(self, items):
        self.erp.delete("Item")
        self.erp.add("Item", *({"no": no, "description": text} for no, text in items.items()))


@pytest.fixture(params=["store", "sqlite", "postgresql"])
def site(request, tmp_path):
    """The store is filled from PostgreSQL, and each kind of database from its own kind."""
    if request.param == "sqlite":
        return Site(tmp_path, f"sqlite:///{tmp_path}/erp.db", f"sqlite:///{tmp_path}/shop.db")
    new_url = request.getfixturevalue("new_postgresql_url")
    return Site(tmp_path, new_url(), new_url() if request.param == "postgresql" else None)


def install_triggers(site):
    folder = Folder.open(site.path)
    statements = trigger_statements(connect(folder, "erp"), folder.settings.subjobs["one"])
    with site.erp.engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def modelled(target, source, verbs, in_scope):
    sent = {key: text for key, text in source.items() if in_scope(key)}
    if "only" in verbs and sent.keys() & target.keys():
        return None
    kept = {key: text for key, text in target.items() if key in sent or "delete" not in verbs or not in_scope(key)}
    updated = {key: sent[key] for key in kept if key in sent and "update" in verbs}
    return kept | updated | {key: text for key, text in sent.items() if key not in target and "add" in verbs}


def test_every_what_to_do_follows_the_model(site):
    chance, target = random.Random(7), {}
    every = ["add", "update", "delete", "update-add", "add-delete", "update-delete", "update-add-delete", "add-only"]
    # The store reconciles when its subjob's filters change, so there they stay as they are.
    for what in ["add-only", *every, *every[::-1]]:
        last = chance.choice("DH") if site.shop else "H"
        source = {key: chance.choice(["x", "y", ""]) for key in chance.sample("ABCDEFGHIJ", chance.randint(2, 8))}
        site.set_items(source)
        site.items(f"what_to_do = '{what}'\nfilters = {{ 'No_' = '..{last}' }}\nmay_be_empty = true")
        expected = modelled(target, source, what.split("-"), last.__ge__)
        if expected is None:
            site.pull(fails="already")
        else:
            changed = sum(expected.get(key, text) != text for key, text in target.items())
            counts = (len(expected.keys() - target.keys()), changed, len(target.keys() - expected.keys()))
            assert site.pull(dry_run=True) == counts, what
            assert not target or site.described() == target
            assert site.pull() == counts, what
            target = expected
        assert site.described() == target, what


def test_truncate_replaces_but_empties_only_when_allowed(site):
    site.items("truncate = true")
    for items in ({"A": "a", "B": "b"}, {"B": "c"}):
        site.set_items(items)
        site.pull()
        assert site.described() == items
    site.set_items({})
    site.pull(fails="--allow-shrink")
    assert site.described() == {"B": "c"}
    assert (site.pull(allow_shrink=True), site.described()) == ((0, 0, 1), {})


def test_a_counter_sends_each_row_once_whatever_the_gaps(site):
    site.ledger("counter_interval = 3\nfilters = { 'Location Code' = 's*' }")
    site.erp.post(2, 3, 5, 6, 7, 8, 1_000_000, 2_000_000_000)
    site.erp.post(9, 10, location_code="W1")
    assert (site.pull(), site.pull()) == ((8, 0, 0), (0, 0, 0))
    site.erp.post(1, 4, 500, 2_000_000_001)
    assert (site.pull(), site.pull()) == ((4, 0, 0), (0, 0, 0))
    assert site.numbers() == [1, 2, 3, 4, 5, 6, 7, 8, 500, 1_000_000, 2_000_000_000, 2_000_000_001]


def test_an_empty_source_makes_an_empty_target(site):
    site.ledger()
    assert (site.pull(), site.pull(), site.numbers()) == ((0, 0, 0), (0, 0, 0), [])
    assert in_process.run(site.path, "pull")["summary"]["subjobs"]["one"]["counter"] is None
    site.erp.post(1)
    assert (site.pull(), site.numbers()) == ((1, 0, 0), [1])


def test_a_bad_value_keeps_the_blocks_before_it(tmp_path):
    site = Site(tmp_path, f"sqlite:///{tmp_path}/erp.db", None)
    site.ledger("counter_interval = 2")
    site.erp.post(*range(1, 11))
    site.erp.update(LEDGER, {"entry_no": 8}, entry_type=77)
    site.pull(fails="entry_no 8, column Entry Type")
    assert site.numbers() == [1, 2, 3, 4, 5, 6]
    site.erp.update(LEDGER, {"entry_no": 8}, entry_type="Sale")
    assert site.pull() == (4, 0, 0)


def test_a_gap_past_gap_hours_gets_a_last_look_and_is_then_left_to_reconcile(site):
    site.ledger("counter_interval = 7")
    site.erp.post(*range(3, 30))
    site.pull(clock=lambda: time.time() - 73 * 3600)
    site.erp.post(2, 30)
    assert site.pull() == (2, 0, 0)
    site.erp.post(1)
    site.erp.update(LEDGER, {"entry_no": 12}, quantity=5)
    site.erp.delete(LEDGER, entry_no=20)
    assert site.pull() == (0, 0, 0)
    assert site.pull(reconcile=True, dry_run=True) == site.pull(reconcile=True) == (1, 1, 1)
    expected = [(number, 5 if number == 12 else 1) for number in range(1, 31) if number != 20]
    assert (site.rows("item_ledger_entries", "entry_no", "quantity"), site.pull()) == (expected, (0, 0, 0))


def test_a_fallen_counter_stops_the_subjob_until_it_is_reconciled(site):
    site.ledger()
    site.erp.post(*range(1, 31))
    site.pull()
    site.erp.delete(LEDGER, entry_no=30), site.erp.delete(LEDGER, entry_no=29)
    site.pull(fails="has fallen from 30 to 28")
    assert site.pull(reconcile=True) == (0, 0, 2)
    site.erp.post(29, quantity=3)
    assert (site.pull(), site.numbers()) == ((1, 0, 0), list(range(1, 30)))


def test_a_field_that_was_sent_must_not_go_unnoticed(site):
    site.ledger()
    site.erp.post(1)
    site.pull()
    with site.erp.engine.begin() as connection:
        connection.exec_driver_sql(f'ALTER TABLE "{site.erp.name(LEDGER)}" RENAME "Variant Code" TO "Other"')
    site.pull(fails="'Variant Code'")


def test_actions_carry_deletes_and_changed_keys(site):
    site.set_items({"A": "a", "B": "b", "C": "c"})
    site.items(
        "method = 'actions'\nactions_table = 'log'\nfilters = { Description = '<>hidden' }\ncounter_interval = 2"
    )
    install_triggers(site)
    assert site.pull() == (3, 0, 0)
    site.erp.add("Item", no="D", description="d")
    site.erp.update("Item", {"no": "A"}, no="E")
    site.erp.update("Item", {"no": "B"}, description="hidden")
    site.erp.update("Item", {"no": "C"}, description="new")
    site.erp.add("Item", no="F")
    site.erp.delete("Item", no="F")
    site.pull()
    assert (site.described(), site.pull()) == ({"C": "new", "D": "d", "E": "a"}, (0, 0, 0))


def test_rows_are_marked_once_they_are_committed(site):
    site.define(LEDGER, "item_ledger_entries", "key = 'Entry No_'\nmark_sent = 'Open'\nfields.entry_no = 'Entry No_'")
    site.erp.post(1, 2)
    site.erp.post(3, open=1)
    assert site.pull(dry_run=True) == site.pull() == (2, 0, 0)
    site.erp.post(4)
    assert (site.pull(), site.numbers()) == ((1, 0, 0), [1, 2, 4])
    assert [row["Open"] for row in site.erp.rows(LEDGER)] == [1] * 4


def test_only_rows_that_are_as_they_were_sent_are_marked(site):
    fields = "fields = { item_no = 'Item No_', description = 'Description' }\ninclude = ['Quantity', 'Posting Date']"
    site.define(LEDGER, "items", f"key = 'Item No_'\nmark_sent = 'Open'\nfilters.Document_No = 'X'\n{fields}")
    for number, (item, document) in enumerate(["AX", "AY", "BX"], 1):
        site.erp.post(number, item_no=item, document_no=document, description="old")

    def change(task):
        if isinstance(task, MarkSent):
            site.erp.update(LEDGER, {"entry_no": 3}, description="new")

    def marks():
        return [flag for _, flag in sorted((row["Entry No_"], row["Open"]) for row in site.erp.rows(LEDGER))]

    assert (site.pull(before=change), marks()) == ((2, 0, 0), [1, 0, 0])
    assert (site.pull(), marks(), site.described()) == ((0, 1, 0), [1, 0, 1], {"A": "old", "B": "new"})


def test_reconcile_updates_a_row_whose_counter_has_moved_to_another_block(site):
    site.set_items(dict.fromkeys("ABCDEF", ""))
    for version, item in enumerate("ABCDEF"):
        site.erp.update("Item", {"no": item}, unit_cost=version)
    site.items("counter = 'Unit Cost'\ncounter_interval = 2")
    path = site.path / "replen.toml"
    path.write_text(path.read_text().replace("include = ['No_']", "include = ['Unit Cost']"))
    site.pull()
    site.erp.update("Item", {"no": "A"}, unit_cost=10)
    site.erp.delete("Item", no="C")
    assert site.pull(reconcile=True, dry_run=True) == site.pull(reconcile=True) == (0, 1, 1)


@pytest.mark.parametrize("child_key", ["", "key = ['Item No_', 'Code']"])
@pytest.mark.parametrize("how", ["what_to_do = 'update-add-delete'", "method = 'actions'\nactions_table = 'log'"])
def test_linked_rows_travel_with_their_parents(site, how, child_key):
    site.items(f"""{how}
        filters = {{ 'No_' = 'A..C' }}
        [[subjobs.one.linked]]
        from = 'Item Unit of Measure'
        to = 'item_units_of_measure'
        link = {{ 'Item No_' = 'No_' }}
        fields = {{ item_no = 'Item No_', code = 'Code' }}
        {child_key}""")
    units = [("A", "BOX"), ("A", "PCS"), ("B", "PCS"), ("C", "KG"), ("D", "PCS")]
    site.set_items(dict.fromkeys("ABCD", ""))
    site.erp.add("Item Unit of Measure", *({"item_no": i, "code": c, "qty_per_unit_of_measure": 1} for i, c in units))
    if "actions" in how:
        install_triggers(site)
    site.pull()
    assert site.rows("item_units_of_measure", "item_no", "code") == units[:4]
    site.erp.delete("Item Unit of Measure", code="BOX")
    site.erp.update("Item", {"no": "A"}, description="new")
    site.erp.delete("Item", no="B")
    site.pull()
    assert site.rows("item_units_of_measure", "item_no", "code") == [("A", "PCS"), ("C", "KG")]


def test_a_crash_at_any_chunk_neither_loses_nor_repeats_a_row(site):
    site.define(
        LEDGER, "item_ledger_entries", "counter = 'Entry No_'\ncounter_interval = 2\nfields.entry_no = 'Entry No_'"
    )
    posted = 0
    for crash_at in range(1, 100):
        site.erp.post(*range(posted + 1, (posted := posted + 5) + 1))
        calls = iter(range(1, 1000))

        def crash(*_):
            if next(calls) == crash_at:  # noqa: B023
                raise OSError("the power went")

        crashed = in_process.run(site.path, "pull", after=crash)
        site.pull()
        assert site.numbers() == list(range(1, posted + 1))
        if crashed["status"] == "finished":
            break
    assert 4 < crash_at < 99


def test_a_job_reads_one_snapshot_and_a_late_commit_arrives_next_time(tmp_path, new_postgresql_url):
    site = Site(tmp_path, new_postgresql_url(), None)
    lines = "[subjobs.lines]\nfrom = { connection = 'erp', table = 'Purchase Line' }\nto = 'purchase_lines'"
    site.ledger(f"{lines}\nmay_be_empty = true")
    settings = tmp_path / "replen.toml"
    settings.write_text(settings.read_text().replace("['one']", "['one', 'lines']"))
    site.erp.add("Purchase Line", document_type="Order", type="Item", no="0070", outstanding_qty_base=5)
    site.erp.post(1, 3)
    with site.erp.engine.begin() as slow:
        site.erp.post(2, connection=slow)
        receipts = [4]

        def receive(*_):
            site.erp.post(*receipts)
            site.erp.delete("Purchase Line")
            receipts.clear()

        site.pull(after=receive)
    assert (site.numbers(), site.rows("purchase_lines", "outstanding_qty_base")) == ([1, 3], [(5,)])
    site.pull()
    assert (site.numbers(), site.rows("purchase_lines", "outstanding_qty_base")) == ([1, 2, 3, 4], [])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("what_to_do = 'update-add-delete'", "delete would remove the rows sent earlier"),
        ("truncate = true", "truncate would drop"),
        ("what_to_do = 'merge'", "not 'merge'"),
        ("method = 'actions'", "go together"),
        ("update_counter = 'n'", "needs an SQL target"),
        ("countr_interval = 1", "Did you mean 'counter_interval'"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, keys, message):
    site = Site(tmp_path, f"sqlite:///{tmp_path}/erp.db", None)
    site.ledger(keys)
    with pytest.raises(InputError, match=message):
        site.pull()


def test_a_source_that_is_down_is_tried_again(tmp_path, new_postgresql_url):
    site = Site(tmp_path, new_postgresql_url(), None)
    site.set_items({"A": "Apple"})
    site.items("")
    port, closed = sa.make_url(site.erp.url).port, free_port()
    settings = tmp_path / "replen.toml"
    settings.write_text(
        settings.read_text().replace(f":{port}/", f":{closed}/").replace("attempts = 1", "attempts = 3")
    )
    assert (
        "gave up after 3 attempts: Subjob one: connection erp cannot be used"
        in in_process.run(tmp_path, "pull")["error"]
    )

    with ExitStack() as later:
        tasks = []

        def come_back(task):
            tasks.append(task)
            if len(tasks) == 2:
                later.callback(Proxy(port, closed).close)

        run = in_process.run(tmp_path, "pull", before=come_back)
    assert (run["status"], site.described()) == ("finished", {"A": "Apple"})
