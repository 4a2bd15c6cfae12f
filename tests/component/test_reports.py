import random
import time
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace
from typing import get_args

import pyarrow as pa
import pytest

from replen_actors.base.storage import Storage
from replen_actors.reports import proposals, stock_outs
from replen_actors.reports.publication_reader import open_publication
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.store.catalog import Catalog
from tests.reference.figures import KEY
from tests.support import in_process
from tests.support.chains import ordering_chain, write_chain
from tests.support.published import published

FILTERS = {"": lambda code: True, "1*|a*": lambda code: code[:1] in ("1", "A"), "<>S1": lambda code: code != "S1"}


@pytest.fixture(scope="module", params=range(5))
def chain(request, tmp_path_factory):
    """A night, and then some items again, so that the tables' files are cut in different places."""
    folder = SimpleNamespace(path=(path := tmp_path_factory.mktemp("chain")), input=path / "input")
    tables, settings, work_date = ordering_chain(request.param)
    for number, item in enumerate(tables.get("items", [])):
        item["description"] = ["Tea", "apples", "", "Bread"][number % 4]
    folder.input.mkdir()
    write_chain(path, tables, settings)
    for options in ({"workers": 3}, {"items": "10|Z"}):
        run = in_process.run(path, work_date=str(work_date), **options)
        assert run["status"] == "finished", run["error"]
    opened = Folder.open(path)
    catalog = Catalog(Database.existing(opened), Storage(opened.store))
    yield SimpleNamespace(
        work_date=work_date,
        run_id=run["run_id"],
        rows={name: published(folder, name) for name in catalog.current()},
        open=lambda table, others: open_publication(catalog, table, others, time.time()),
    )
    catalog.database.close()


def key(row):
    return tuple(row[name] for name in KEY)


def model(chain, question):
    daily = {key(row): row["daily_sales"] for row in chain.rows["item_quantities"]}
    costs = {row["item_no"]: row["unit_cost"] for row in chain.rows.get("items", [])}
    closed = {(row["location_code"], row["date"]) for row in chain.rows.get("closed_days", [])}
    days = [question.first + timedelta(n) for n in range((question.last - question.first).days + 1)]
    found = []
    for row in chain.rows["out_of_stock"]:
        start, end, location = row["date_out_of_stock"], row["date_in_stock"], row["location_code"]
        views = {
            "ongoing": start <= question.last and (end is None or end > question.last),
            "started": start in days,
            "ended": end in days,
        }
        if views[question.view] and FILTERS[question.items](row["item_no"]) and FILTERS[question.locations](location):
            out = [day for day in days if start <= day <= (end or day) and not {(location, day), ("", day)} & closed]
            lost, cost = len(out) * daily[key(row)], costs.get(row["item_no"])
            cost = None if cost is None else pytest.approx(float(lost * cost), abs=1e-4)
            found.append(row | {"days_lost": len(out), "lost_sales": float(lost), "lost_cost": cost})
    return sorted(found, key=lambda row: -row["lost_sales"])


def test_stock_outs_agree_with_a_model(chain):
    dice, published = random.Random(1), chain.open("out_of_stock", stock_outs.RELATED_TABLES)
    assert (published.work_date, published.run_id) == (chain.work_date, chain.run_id)
    for _ in range(25):
        last = chain.work_date - timedelta(dice.choice([0, 0, 3, 20]))
        first, view = last - timedelta(dice.choice([0, 6, 90])), dice.choice(get_args(stock_outs.View))
        question = stock_outs.StockOutQuery(view, first, last, *dice.choices(list(FILTERS), [3, 1, 1], k=2))
        expected, page = model(chain, question), dice.choice([1, 2, 1000])
        everything = pa.concat_tables(stock_outs.all_stock_outs(published, question)).to_pylist()
        assert [
            {name: row[name] for name in wanted} for row, wanted in zip(everything, expected, strict=True)
        ] == expected

        found = stock_outs.stock_outs(published, question, page, 3)
        assert found.start == min(page - 1, max(len(expected) - 1, 0) // 3) * 3
        assert found.rows.to_pylist() == everything[found.start :][:3]
        assert found.counts[view] == len(expected)
        totals = {row["location_code"]: row for row in found.by_location.to_pylist()}
        assert {code: row["count"] for code, row in totals.items()} == Counter(row["location_code"] for row in expected)
        for code, total in totals.items():
            for name in ("lost_sales", "lost_cost"):
                own = sum(row[name] or 0 for row in everything if row["location_code"] == code)
                assert total[name] == pytest.approx(own, abs=1e-3)


def test_proposals_agree_with_a_model(chain):
    dice, published = random.Random(2), chain.open("proposals", proposals.RELATED_TABLES)
    descriptions = {row["item_no"]: row["description"] for row in chain.rows.get("items", [])}
    rows = [row | {"description": descriptions.get(row["item_no"])} for row in chain.rows["proposals"]]
    for sort in get_args(proposals.Column) * 4:
        items, locations, sources = dice.choices(list(FILTERS), [6, 1, 1], k=3)
        kind, only = (dice.choice(("", "", "", *get_args(each))) for each in (proposals.Kind, proposals.Only))
        question = proposals.ProposalQuery(items, locations, kind, sources, only, sort, dice.random() < 0.5)

        def is_wanted(row, question=question):
            is_held = row["reason_code"] == "held"
            short, by_hand = row["quantity"] < row["need"] and not is_held, not row["need"] or is_held
            return (
                FILTERS[question.items](row["item_no"])
                and FILTERS[question.locations](row["location_code"])
                and FILTERS[question.sources](row["source"])
                and question.kind in ("", row["kind"])
                and {
                    "": True,
                    "short": short,
                    "by_hand": by_hand,
                    "attention": short or by_hand,
                    "vendor_minimum": "minimum" in row["reason"],
                }[question.only]
            )

        def value(row, sort=sort):
            return (row[sort] or "").lower() or None if sort == "description" else row[sort]

        wanted = list(filter(is_wanted, rows))
        expected = sorted((row for row in wanted if value(row) is not None), key=value, reverse=question.descending)
        expected += [row for row in wanted if value(row) is None]
        found = proposals.Proposals(published, question)
        assert pa.concat_tables(found.described()).to_pylist() == expected
        page, start = found.page(2, 3)
        assert (page.to_pylist(), start) == ((expected[3:6], 3) if len(expected) > 3 else (expected, 0))
        assert list(map(key, found.in_key_order().to_pylist())) == list(map(key, wanted))
        quantities, costs = [row["quantity"] for row in wanted], [row["cost"] for row in wanted]
        assert found.totals == proposals.Totals(
            len(wanted), sum(map(bool, quantities)), sum(quantities), sum(filter(None, costs)), costs.count(None)
        )
