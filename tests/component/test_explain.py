import json
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import pytest

import replen_actors
from replen_actors.base.storage import Storage
from replen_actors.explanations.explanation import explain
from replen_actors.explanations.text import as_text
from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.store import manifest
from replen_actors.store.catalog import Catalog
from tests.reference.figures import KEY
from tests.support import in_process
from tests.support.chains import BY_AVERAGE, ordering_chain, write_chain

TODAY = date(2026, 9, 18)


def exact(*values):
    return sum(Decimal(str(value)) for value in values)


def catalog_of(path):
    folder = Folder.open(path)
    return Catalog(Database.existing(folder), Storage(folder.store))


def run(path, job="nightly", **options):
    done = in_process.run(path, job, **{"work_date": TODAY} | options)
    assert done["status"] == "finished", done["error"]
    return done["run_id"]


def check_sales(told, row):
    sales = told["sales"]
    for kind in ("in_stock", "plain"):
        assert max(exact(*(line[kind]["share"] for line in sales["lines"])), 0) == row[f"daily_sales_{kind}"]
    assert exact(sales[sales["taken"]]) == row["daily_sales"]
    for line in sales["lines"]:
        length = (date.fromisoformat(line["to"]) - date.fromisoformat(line["from"])).days + 1
        kept = sum(each["days"] for each in line["left_out"] if each["why"] in ("out_of_stock", "first_day"))
        assert line["in_stock"]["days"] + sum(each["days"] for each in line["left_out"]) == length
        assert line["plain"]["days"] == line["in_stock"]["days"] + kept


def check_stock(told, row):
    stock = told["stock"]
    terms = [stock["unposted"], *stock["terms"]]
    for term in terms:
        assert exact(term["more_quantity"], *(line["quantity"] for line in term["lines"])) == row[term["column"]]
    assert exact(stock["closing_stock"], *(t["sign"] * t["quantity"] for t in terms)) == row["effective_inventory"]
    assert [0, *(day["stock"] for day in told["history"]["days"])][-1] == stock["closing_stock"]


def check_wanted(steps):
    safety, stores = steps["safety"]["stock"] if steps["safety"] else 0, steps["stores"]
    if stores:
        assert exact(steps["own_sales"], *(store["adds"] for store in stores["listed"])) == exact(steps["demand"])
        waiting = min(exact(stores["unfilled"], steps["lost"]), exact(stores["most_waiting"]))
        assert waiting + exact(stores["until_next_delivery"], safety) == exact(steps["urgent"])
    elif steps["safety"]:
        assert exact(steps["until_next_delivery"], safety) == exact(steps["urgent"])
    lacking = exact(steps["kept_on_top"], -steps["position"])
    to_point, wanted = exact(steps["reorder_point"]) + lacking, exact(steps["wanted"])
    if steps["first_quantity"]:
        assert wanted == exact(steps["first_quantity"])
    elif steps["by_levels"]:
        assert wanted == max(to_point, exact(steps["maximum"], -steps["position"])) or (not wanted and to_point < 0)
    elif replaced := steps["replaced"]:
        assert wanted == max(to_point, exact(replaced["sold"], -replaced["on_order"]))
    else:
        has_cover = steps["cover_days"] or not steps["safety"] or (stores and stores["shares_cover"])
        assert wanted == max(to_point, exact(max(steps["demand"] if has_cover else 0, steps["urgent"])) + lacking)
    if wanted > Decimal("0.01") and not steps["first_quantity"]:
        limits = [limit for limit in (steps["maximum"] or None, steps["sellable"]) if limit is not None]
        assert exact(steps["capped"]) == min([wanted, *(max(exact(each, -steps["position"]), 0) for each in limits)])
    assert steps["to_minimum"] in (steps["to_maximum"], steps["least_order"], 0)


def check_proposal(told, row):
    proposal, given = told["proposal"], {each["name"]: each["value"] for each in told["parameters"]}
    assert bool(proposal["why_none"]) == (not row or not (row["need"] or row["quantity"]))
    if not (steps := proposal["steps"]):
        return
    corrections = (-steps[name] for name in ("below_zero", "overdue", "too_far"))
    assert exact(steps["effective_inventory"], steps["posted_later"], *corrections) == exact(steps["stock"])
    stock = exact(steps["on_hand"], -steps["sent"])
    for day in steps["projection"]:
        stock += exact(day["lost"], day["receipts"]) - exact(
            *map(day.get, ("sales", "store_orders", "issues", "expired"))
        )
        assert stock == exact(day["stock"])
    assert stock == exact(steps["projected"])
    assert stock + exact(steps["later_receipts"], -steps["later_issues"], -steps["later_expired"]) == exact(
        steps["position"]
    )
    if steps["method"] != "forecast" and not told["planned_demand"]:
        days = steps["open_days"] - steps["days_outside_range"]
        assert exact(steps["own_sales"]) == exact(steps["daily_sales"]) * days
    assert steps["method"] == given["calculation_type"] or steps["stores"]
    assert (steps["reorder_point"], steps["kept_on_top"]) == (given["reorder_point"] or 0, given["safety_stock"] or 0)
    assert steps["maximum"] == (given["maximum_inventory"] or 0) or steps["is_cross_dock"]
    assert steps["multiple"] == (given["transfer_multiple" if steps["warehouse"] else "order_multiple"] or 1)
    check_wanted(steps)
    assert not (steps["why_not_tonight"] and steps["rounded"])
    assert steps["why_not_tonight"] or steps["rounded"] >= steps["to_minimum"]
    assert steps["quantity"] or steps["next_order_day"] or steps["range_to"]
    if row:
        assert (exact(steps["rounded"]), exact(steps["quantity"])) == (row["need"], row["quantity"])
        assert (
            exact(max(steps["safety"]["stock"] if steps["safety"] else 0, 0), steps["kept_on_top"])
            == row["safety_stock"]
        )
        assert row["source"] == (given["replenish_from" if steps["warehouse"] else "vendor_no"] or "")


@pytest.mark.parametrize("seed", range(12))
def test_the_parts_add_up_to_the_published_rows(tmp_path, seed):
    tables, settings, today = ordering_chain(seed)
    write_chain(tmp_path, tables, settings, files=1 + seed % 2)
    run(tmp_path, work_date=today)
    figures, proposals = (
        {
            tuple(map(row.get, KEY)): row
            for row in open_table(Folder.open(tmp_path), name, "", "", None).read_all().to_pylist()
        }
        for name in ("item_quantities", "proposals")
    )
    catalog = catalog_of(tmp_path)
    posted = {tuple(row[name].strip().upper() for name in KEY) for row in tables["item_ledger_entries"]}
    for key in sorted({*figures, *proposals, *posted}):
        told = json.loads(json.dumps(explain(catalog, key[0], key[2], key[1], with_history=True)))
        assert not told["warnings"]
        assert bool(told["missing"]) == (key not in figures)
        assert key[0] in as_text(told)
        if key in figures:
            check_sales(told, figures[key])
            check_stock(told, figures[key])
        if key in figures or key in proposals:
            check_proposal(told, proposals.get(key))


def entry(item, days_ago, quantity, location="S1", variant=""):
    kind = "Sale" if quantity < 0 else "Purchase"
    sku = dict(zip(KEY, (item, variant, location), strict=True))
    return sku | {"posting_date": TODAY - timedelta(days_ago), "entry_type": kind, "quantity": quantity}


def write_shop(path, extra=(), cover=7, **settings):
    """Item 0042 sells 5 a day and has 12, as in docs/proposals.md."""
    ledger = [entry("0042", 70, 312), *(entry("0042", day, -5) for day in range(1, 61)), *extra]
    ledger += [entry("B", 9, 3), entry("SHIRT", 9, 3, variant="RED"), entry("OLD", 9, 1), entry("B", 9, 1, "")]
    tables = {
        "item_ledger_entries": ledger,
        "items": [
            {"item_no": item, "description": name, "vendor_no": "V1", "blocked": item == "OLD"}
            for item, name in (("0042", "Tea <b>\x1b[2J"), ("OLD", "Old"), ("NEW", "New"))
        ],
        "parameters": [
            {"item_no": "0042", "lead_time_days": 2, "order_multiple": 6},
            {"item_no": "SHIRT", "block_purchase": True},
        ],
    }
    write_chain(
        path,
        tables,
        {"defaults": BY_AVERAGE | ({"stock_cover_days": cover} if cover else {}), "keep_days": 0} | settings,
    )


def said(path, *sku):
    return " ".join(as_text(replen_actors.explain(*sku, dir=path)).split())


def test_a_planner_can_follow_the_text(tmp_path):
    write_shop(tmp_path)
    run(tmp_path)
    text = said(tmp_path, " 0042", "s1 ")
    for part in (
        "Proposal: purchase 36 from V1, due 2026-09-20",
        "2026-08-28 to 2026-09-17 105 21 75% 3.75",
        "left on arrival 2",
        "5 a day for 7 days 35",
        "Rounded up to a multiple of 6 36",
        "order_multiple 6 parameters.csv, row 2 (item 0042)",
        "vendor_no V1 items.csv, row 2",
        "stock_cover_days 7 [defaults] in replen.toml",
    ):
        assert part in text
    assert "\x1b" not in text


def test_says_why_there_is_no_row_or_no_proposal(tmp_path):
    write_shop(tmp_path)
    assert "Nothing has been calculated yet" in said(tmp_path, "B", "S1")
    run(tmp_path, items="B")
    assert "No run on record has calculated this item" in said(tmp_path, "0042", "S1")
    run(tmp_path)
    for sku, reason in {
        ("42", "S1"): "Did you mean 0042? Leading zeros",
        ("XSHIRT", "S1"): "Did you mean SHIRT?",
        ("É" * 5000, "S1"): "The input has no item",
        ("SHIRTS", "S1"): "Did you mean SHIRT?",
        ("*|'{x}\0\udcff", "S1"): "The input has no item",
        ("SHIRT", "S1"): "Name one (--variant, in a command): RED",
        ("SHIRT", "S1", "blue"): "no variant BLUE",
        ("SHIRT", "S1", "red"): "block_purchase is set",
        ("0042", "S2"): "It is kept at S1",
        ("NEW", "S1"): "no entries or open lines",
        ("OLD", "S1"): "skipped (blocked item)",
        ("B", ""): "a blank location orders nothing",
        ("B", "S1"): "it has enough stock",
    }.items():
        assert reason in said(tmp_path, *sku)
    (tmp_path / "input/purchase_lines.csv").write_text(
        "document_no,item_no,location_code,outstanding_qty_base,expected_receipt_date\nPO1,0042,S1,36,2026-09-20\n"
    )
    run(tmp_path)
    assert "it is already ordered" in (text := said(tmp_path, "0042", "S1"))
    assert "PO1 due 2026-09-20 (purchase_lines.csv, row 2) 36" in text
    write_shop(tmp_path, cover=None)
    run(tmp_path)
    assert "it has no stock_cover_days" in said(tmp_path, "0042", "S1")


def test_explains_what_is_published_whatever_came_after(tmp_path):
    write_shop(tmp_path)
    run(tmp_path)
    before = replen_actors.explain("0042", "S1", dir=tmp_path)
    write_shop(tmp_path, [entry("0042", 0, -10), entry("B", 0, 4)], cover=30)

    def fail(task):
        if type(task).__name__ == "Calculate":
            raise replen_actors.InputError("no")

    assert in_process.run(tmp_path, before=fail, work_date=TODAY)["status"] == "error"
    assert replen_actors.explain("0042", "S1", dir=tmp_path) == before
    partial = run(tmp_path, items="B")
    assert replen_actors.explain("0042", "S1", dir=tmp_path) == before
    told = replen_actors.explain("B", "S1", dir=tmp_path)
    assert (told["run"]["run_id"], told["stock"]["inventory"], told["warnings"]) == (partial, 7, [])


def test_each_table_is_explained_from_its_own_run(tmp_path):
    jobs = {"plain": {"tables": ["item_quantities"]}}
    write_shop(tmp_path, jobs=jobs)
    first = run(tmp_path)
    write_shop(tmp_path, [entry("0042", 0, -10)], cover=30, jobs=jobs)
    run(tmp_path, "plain")
    told = replen_actors.explain("0042", "S1", dir=tmp_path)
    assert (told["stock"]["inventory"], told["proposal"]["steps"]["stock"], told["warnings"]) == (2, 12, [])
    assert f"published by run {first}" in said(tmp_path, "0042", "S1")


def test_the_record_is_bounded_and_a_gap_in_it_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_PARTIAL_BASES", 1)
    write_shop(tmp_path)
    run(tmp_path)
    write_shop(tmp_path, [entry("B", 0, 4)])
    run(tmp_path, items="B")
    run(tmp_path, items="OLD")
    assert [basis.items for basis in catalog_of(tmp_path).current()["proposals"].bases] == ["OLD", ""]
    assert "which give the same figures" in said(tmp_path, "B", "S1")
    write_shop(tmp_path, [entry("B", 0, 5)])
    run(tmp_path, items="OLD")
    assert "inventory is 7.0 there and 3.0 here" in said(tmp_path, "B", "S1")
    for file in (tmp_path / "store/item_ledger_entries").glob("*.parquet"):
        file.unlink()
    assert "no longer in the store" in said(tmp_path, "B", "S1")


def test_the_command_imports_no_library():
    heavy = {"pyarrow", "numpy", "numba", "pydantic", "sqlalchemy"}
    probe = f"import sys, cluster.commands.explaining; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
