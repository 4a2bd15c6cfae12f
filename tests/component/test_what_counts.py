"""Drop shipments, derived transfer lines and assembly dates, from files, frames and subjobs."""

from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pytest

import replen_actors
from replen_actors.base.storage import Storage
from replen_actors.explanations.explanation import explain
from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.store.catalog import Catalog
from tests.support import in_process

TODAY = date(2026, 9, 18)


def entry(age, entry_type, quantity, drop_shipment=False, item="A"):
    sku = {"item_no": item, "location_code": "S1", "posting_date": TODAY - timedelta(age)}
    return sku | {"entry_type": entry_type, "quantity": quantity, "Drop Shipment": drop_shipment}


STEADY = [entry(100, "Purchase", 200), *(entry(age, "Sale", -1) for age in range(100))]


def write(folder, tables):
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        pyarrow.csv.write_csv(pa.Table.from_pylist(rows), folder / f"{name}.csv")


def succeed(path, job="nightly"):
    run = in_process.run(path, job, **({"work_date": TODAY} if job == "nightly" else {}))
    if run["error"]:
        raise replen_actors.InputError(run["error"])


def stored(path, table):
    return open_table(Folder.open(path), table, "", "", None).read_all().to_pylist()


@pytest.fixture(params=["frames", "files", "subjobs"])
def quantities(request, tmp_path):
    """Gives `item_quantities` by location."""

    def calculate(**tables):
        if request.param == "frames":
            frames = {name: pa.Table.from_pylist(rows) for name, rows in tables.items()}
            rows = replen_actors.calculate(work_date=TODAY, **frames).arrow["item_quantities"].to_pylist()
            return {row["location_code"]: row for row in rows}
        write(tmp_path / ("input" if request.param == "files" else "exports"), tables)
        if request.param == "subjobs":
            lines = ['connections.erp.url = "exports"', f'jobs.pull = {{ kind = "replicate", subjobs = {[*tables]} }}']
            for name in tables:
                lines += [f'subjobs.{name} = {{ from = {{ connection = "erp", table = "{name}" }}, to = "{name}" }}']
            (tmp_path / "replen.toml").write_text("\n".join(lines))
            succeed(tmp_path, "pull")
        succeed(tmp_path)
        return {row["location_code"]: row for row in stored(tmp_path, "item_quantities")}

    return calculate


def test_a_drop_shipment_moves_the_stock_but_is_no_demand(quantities):
    shipped = [entry(5, "Purchase", 230, True), entry(5, "Sale", -200, True)]
    row = quantities(item_ledger_entries=STEADY + shipped)["S1"]
    assert (row["inventory"], row["daily_sales"], row["daily_sales_plain"]) == (130, 1, 1)


def test_an_explanation_leaves_drop_shipments_out_of_the_sales(tmp_path):
    write(tmp_path / "input", {"item_ledger_entries": [*STEADY, entry(0, "Sale", -20, True)]})
    succeed(tmp_path)
    folder = Folder.open(tmp_path)
    database = Database(folder.database_url)
    told = explain(Catalog(database, Storage(folder.store)), "A", "S1", with_history=True)
    database.close()
    assert (told["sales"]["daily_sales"], told["warnings"]) == (1, [])
    assert told["history"]["days"][-1] == {"date": "2026-09-18", "stock": 80, "sales": 1}


@pytest.mark.parametrize(("drop_shipment", "rows"), [(True, 0), (False, 1)])
def test_an_item_that_was_only_drop_shipped_has_never_sold(drop_shipment, rows):
    ledger = pa.Table.from_pylist([entry(200, "Purchase", 9, drop_shipment), entry(200, "Sale", -9, drop_shipment)])
    settings = {"defaults": {"calculation_type": "average_usage", "stock_cover_days": 7}}
    assert (
        len(replen_actors.calculate(item_ledger_entries=ledger, work_date=TODAY, settings=settings).proposals) == rows
    )


@pytest.mark.parametrize(("drop_shipment", "daily_sales"), [(True, "0.78571"), (False, "1")])
def test_drop_shipments_do_not_make_a_location_busy(quantities, drop_shipment, daily_sales):
    """The profile's last six days have no sale, which gives 15/21 * 0.75 + 0.25. At a busy location they are closed."""
    others = [entry(7, "Sale", -1, drop_shipment, item="0")] * 1000
    row = quantities(item_ledger_entries=[STEADY[0], *STEADY[8:], *others])["S1"]
    assert (row["item_no"], row["daily_sales"]) == ("A", Decimal(daily_sales))


def test_an_export_without_the_column_may_overlap_one_with_it(tmp_path):
    numbered = [row | {"entry_no": number} for number, row in enumerate(STEADY)]
    without = [{name: value for name, value in row.items() if name != "Drop Shipment"} for row in numbered[:60]]
    write(tmp_path / "input", {"item_ledger_entries 1": without, "item_ledger_entries 2": numbered[40:]})
    succeed(tmp_path)
    assert stored(tmp_path, "item_quantities")[0]["inventory"] == 100


def test_assembly_lines_have_their_due_dates(tmp_path):
    line = {"Item No.": "A", "Location Code": "S1", "Remaining Quantity (Base)": 3}
    headers, lines = [line | {"Due Date": date(2026, 10, 1)}], [line | {"Due Date": date(2026, 9, 30)}]
    write(tmp_path / "input", {"item_ledger_entries": STEADY, "assembly_headers": headers, "assembly_lines": lines})
    succeed(tmp_path)
    terms = replen_actors.explain("A", "S1", dir=tmp_path)["stock"]["terms"]
    assert {term["column"]: term["lines"][0]["date"] for term in terms if term["lines"]} == {
        "qty_on_assembly_order": "2026-10-01",
        "qty_on_assembly_component": "2026-09-30",
    }


def transfer(source, outstanding, in_transit, document=None):
    line = {"item_no": "A", "transfer_from_code": source, "transfer_to_code": "S1"}
    line |= {"outstanding_qty_base": outstanding, "qty_in_transit_base": in_transit}
    return line | ({"document_no": document} if document else {})


def in_transit(code, value):
    return {"locations": [{"location_code": code, "use_as_in_transit": value}]}


TRANSFERS = {
    "a copy in the same document": ([transfer("WH", 0, 10, "T1"), transfer("VAN", 10, 0, "T1")], {}, 10, 0),
    "two shipments of a part": (
        [transfer("WH", 5, 10, "T1"), transfer("VAN", 4, 0, "T1"), transfer("VAN", 6, 0, "T1")],
        {},
        15,
        5,
    ),
    "a copy from a known van": ([transfer("WH", 0, 10), transfer("VAN", 10, 0)], in_transit("VAN", True), 10, 0),
    "another document": ([transfer("WH", 0, 10, "T1"), transfer("W2", 10, 0, "T2")], {}, 20, 10),
    "another known warehouse": ([transfer("WH", 0, 10), transfer("W2", 10, 0)], in_transit("W2", False), 20, 10),
    "another quantity": ([transfer("WH", 0, 10), transfer("W2", 7, 0)], {}, 17, 7),
    "the same source": ([transfer("WH", 0, 10), transfer("WH", 10, 0)], {}, 20, 10),
    "only the copy shows the goods": ([transfer("WH", 0, 0), transfer("VAN", 10, 0)], in_transit("VAN", True), 10, 0),
}


@pytest.mark.parametrize(("lines", "others", "coming", "leaving"), TRANSFERS.values(), ids=TRANSFERS)
def test_goods_in_transit_count_once_without_the_derived_column(quantities, lines, others, coming, leaving):
    rows = quantities(item_ledger_entries=STEADY, transfer_lines=lines, **others)
    assert rows["S1"]["qty_in_transfer_in"] == coming
    assert sum(row["qty_in_transfer_out"] for row in rows.values()) == leaving


def test_a_line_that_may_be_a_copy_or_another_order_is_refused(quantities):
    with pytest.raises(replen_actors.InputError, match=r"item A from VAN .* Add the column Derived From Line No\."):
        quantities(item_ledger_entries=STEADY, transfer_lines=[transfer("WH", 0, 10), transfer("VAN", 10, 0)])
