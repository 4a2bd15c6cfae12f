import html
import json
import re
from decimal import Decimal
from math import ceil

import pytest
from openpyxl import load_workbook
from pytest import approx

import replen_actors
from cluster.cli import main
from replen_actors.explanations.blocks import TextTable
from replen_actors.explanations.explanation import explain
from replen_actors.explanations.text import as_text
from replen_actors.explanations.wording import sections
from replen_actors.exports.published import open_table
from replen_actors.notifications.content import export
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from tests.component.test_explain import catalog_of, check_proposal, exact, run, said
from tests.reference.figures import KEY
from tests.support.chains import ordering_chain, write_chain
from tests.support.console import console
from tests.support.forecast_shop import TODAY, write_forecast_shop


def calculated(factory, **options):
    path = factory.mktemp("shop")
    write_forecast_shop(path, **options)
    run(path, work_date=TODAY)
    return path


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return calculated(tmp_path_factory)


@pytest.fixture(scope="module")
def shop_before_posting(tmp_path_factory):
    return calculated(tmp_path_factory, last_sales=-1)


def rows_of(path, table):
    rows = open_table(Folder.open(path), table, "", "", None).read_all().to_pylist()
    return {tuple(map(row.get, KEY)): row for row in rows}


def check_level(level):
    lent = level["borrowed_level"] * level["borrowed_days"]
    average = (level["sold"] + lent) / (level["days"] + level["borrowed_days"])
    assert level["year_level"] == approx(average, rel=1e-3, abs=2e-5)
    assert level["level"] in (0, approx(level["moves"][-1]["level"], rel=6e-4, abs=2e-5))


def check_days(told, row):
    forecast, planned = told["forecast"], {day["date"]: day for day in told["planned_demand"]}
    unposted = forecast["unposted"] or {"days": [], "sold_not_posted": 0, "still_to_come": 0}
    level = forecast["level"]
    above = [day["level"] - level["level"] for day in forecast["days"]]
    assert above[level["fades_in_days"]] == approx(above[0] / 2, abs=1e-5)
    first = (unposted["days"] + forecast["days"])[0]
    assert first["level"] == approx(level["level"] * level["lately"], abs=1e-5)
    for day in unposted["days"] + forecast["days"]:
        factors = day["weekday"] * day["season"] * day["event"] * day["promotion"] * day["is_open"] * day["is_in_range"]
        assert day["expected"] == approx(day["level"] * factors, abs=1e-5 * (1 + factors))
        assert day["demand"] == approx(planned.get(day["date"], {}).get("demand", day["expected"]), abs=2e-5)
    to_come = max(sum(day["demand"] for day in unposted["days"]) - unposted["sold_not_posted"], 0)
    assert unposted["still_to_come"] == approx(to_come, abs=1e-4)
    for days in (7, 14, 28):
        assert exact(*(day["demand"] for day in forecast["days"][:days])) == row[f"next_{days}_days"]
    assert exact(forecast["level"]["level"]) == row["daily_level"]

    def between(after, until):
        return exact(*(day["demand"] for day in forecast["days"] if after < day["date"] <= until))

    if steps := told["proposal"]["steps"]:
        assert between(steps["delivery_day"], steps["horizon"]) == exact(steps["own_sales"])
        sales = exact(*(day["sales"] for day in steps["projection"]))
        assert between("", steps["delivery_day"]) + exact(unposted["still_to_come"]) == sales
        if not steps["stores"]:
            assert between(steps["delivery_day"], steps["next_delivery_day"]) == exact(steps["until_next_delivery"])


def check_safety(steps):
    safety = steps["safety"]
    mean, multiple = safety["mean"], safety["multiple"]
    before = exact(*(day[name] for day in steps["projection"] for name in ("sales", "store_orders")))
    lost = 0 if steps["stores"] else steps["lost"]
    assert before + exact(steps["until_next_delivery"], -lost) == exact(safety["projected_demand"])
    if steps["stores"]:
        above = max(min(safety["high"] - mean, safety["limit"]), 0)
        assert -1e-4 <= safety["rounded"] - above <= multiple
        assert -1e-4 <= safety["stock"] - safety["rounded"] <= max(mean - safety["projected_demand"], 0) + 1e-4
    else:
        assert safety["rounded"] == approx(min(safety["high"], ceil((mean + safety["limit"]) / multiple) * multiple))
        assert safety["stock"] == approx(safety["rounded"] - safety["projected_demand"])


def check_all(path, *items):
    forecasts, proposals, catalog = rows_of(path, "forecasts"), rows_of(path, "proposals"), catalog_of(path)
    assert forecasts or proposals
    for key in sorted(key for key in {*forecasts, *proposals} if not items or key[0] in items):
        told = json.loads(json.dumps(explain(catalog, key[0], key[2], key[1]), allow_nan=False))
        assert not told["warnings"]
        assert bool(told["forecast"]) == (key in forecasts)
        assert key[0] in as_text(told)
        check_proposal(told, proposals.get(key))
        if key in forecasts:
            check_level(told["forecast"]["level"])
            check_days(told, forecasts[key])
        if (steps := told["proposal"]["steps"]) and steps["safety"]:
            check_safety(steps)


def test_every_step_adds_up_to_the_published_rows(shop, shop_before_posting):
    check_all(shop)
    check_all(shop_before_posting, "COVER", "BOTH-LONG", "PROMOTED", "AVERAGE")


@pytest.mark.parametrize("seed", range(4))
def test_the_steps_add_up_in_random_chains(tmp_path, seed):
    tables, settings, today = ordering_chain(seed)
    settings["defaults"] |= {"calculation_type": "forecast", "service_level_percent": 90 + seed}
    settings["defaults"] |= {"transfer_order_weekdays": "Mon Thu", "delivery_weekdays": "Tue-Fri"} if seed % 2 else {}
    write_chain(tmp_path, tables, settings)
    run(tmp_path, work_date=today)
    check_all(tmp_path)


def table(path, item, location, heading):
    """The rows of the table with this heading, each as its cells by their column's name."""
    blocks = (block for each in sections(replen_actors.explain(item, location, dir=path)) for block in each.blocks)
    found = next(each for each in blocks if isinstance(each, TextTable) and each.headers[0].startswith(heading))
    return [dict(zip(("", *found.headers[1:]), row.cells, strict=True)) for row in found.rows]


def figure(rows, start):
    (found,) = (row["Quantity"] for row in rows if row[""].startswith(start))
    return Decimal(found.replace(",", ""))


@pytest.mark.parametrize(
    ("item", "location", "target", "parts"),
    [
        ("SERVICE", "S1", "what the service level needs", ["Demand from this", "Safety stock"]),
        ("COVER", "S2", "those sales", ["Sales in the cover"]),
        ("BOTH-LONG", "S1", "the demand in the cover", ["Sales in the cover"]),
        ("BOTH-SHORT", "S1", "what the service level needs, which is more", ["Demand from this", "Safety stock"]),
        ("SERVICE", "W", "what is urgent", ["Waiting:", "Demand from this", "Safety stock"]),
        ("BOTH-LONG", "W", "the demand in the cover", ["Its stores lack"]),
        ("AVERAGE", "S2", "those sales", ["At ", "Planned demand"]),
    ],
)
def test_the_printed_steps_add_up_by_hand(shop, item, location, target, parts):
    steps = table(shop, item, location, "Step")
    assert sum(figure(steps, part) for part in parts) - figure(steps, "Projected") == figure(steps, f"Wanted: {target}")


def test_the_safety_stock_is_limited_before_a_promotion_ends(shop):
    rows = table(shop, "CLEARANCE", "S1", "Service level 95%")
    held = figure(rows, "The mean and that limit")
    assert held == ceil(figure(rows, "Mean") + figure(rows, "Limit")) < figure(rows, "With a chance of 95%")
    assert held + figure(rows, "Less what") + figure(rows, "Less the") == figure(rows, "Safety stock")


def test_the_printed_days_multiply_out_and_name_their_causes(shop):
    days = table(shop, "PROMOTED", "S1", "Coming days")
    assert len(days) == 28
    for day in days:
        product = float("Closed" not in day["Note"])
        for name in ("Level", "Weekday", "Season", "Event", "Promotion"):
            product *= float(day[name] or 1)
        assert float(day["Expected"]) == approx(product, rel=0.0001, abs=0.001)
    notes = {day[""]: day["Note"] for day in days}
    assert notes["Tue 2026-12-15"] == "<B>HALF" and not notes["Wed 2026-12-16"]
    assert (notes["Thu 2026-12-24"], notes["Fri 2026-12-25"]) == ("1 day before Christmas", "Closed, Christmas")
    assert float(days[0]["Promotion"]) == approx(6, rel=0.15) and days[23]["Promotion"] == "1.800"


@pytest.mark.parametrize("item", ["COVER", "AVERAGE"])
def test_planned_demand_shows_for_every_method(shop, item):
    days = replen_actors.explain(item, "S2", dir=shop)["planned_demand"]
    assert [(day["date"], day["demand"]) for day in days] == [("2026-12-12", 0), ("2026-12-15", (30 + 10) * 1.5)]
    assert re.search(r"Additional \(planned_demand.csv, row \d+\) \+10 Percent", said(shop, item, "S2"))
    assert not replen_actors.explain(item, "S1", dir=shop)["planned_demand"]


def test_days_that_are_not_posted_are_shown_apart(shop, shop_before_posting):
    (day,) = table(shop_before_posting, "COVER", "S2", "Not posted yet")
    assert (day[""], float(day["Planned"])) == ("Fri 2026-12-11", approx(float(day["Expected"]) + 7))
    first = table(shop_before_posting, "COVER", "S2", "Projection")[1]
    assert (first[""], float(first["Sales"])) == ("Not posted yet", approx(float(day["Planned"]) - 3, abs=0.001))
    assert "Not posted yet" not in said(shop, "COVER", "S2")


def test_says_what_is_particular_to_a_sku(shop):
    for item, *parts in (
        ("WEEKLY", "it does not order on this weekday. Its next order day is Tue 2026-12-15", "on Tue Thu"),
        ("NEITHER", "no service_level_percent"),
        ("PHANTOM", "phantom stock: the books show some, but nothing has sold since 2026-11-26", "count for less"),
        ("DORMANT", "It is dormant", "The level is 0", "decide by hand"),
        ("SERVICE", "So the coming days start from"),
        ("BULK", "On 1 day of its history, a bulk sale"),
        ("NEW", "no ordinary days in stock yet, so it borrows"),
        ("SLOW", "One unit, so that a slow seller does not die out", "It sold out on 1 day"),
        ("PROMOTED", "leaves out 17 promoted days", "(promotions.csv, row 4) applies 2026-12-09 to 2026-12-15"),
    ):
        text = said(shop, item, "S1")
        assert all(part in text for part in parts), text
    assert replen_actors.explain("WEEKLY", "S1", dir=shop)["proposal"]["why_none"] == "not_order_day"
    assert not re.search("phantom|dormant|bulk|next order day", said(shop, "SERVICE", "S1") + said(shop, "SLOW", "W"))


def test_each_run_is_explained_with_the_factors_that_it_used(tmp_path, monkeypatch):
    jobs = {"orders": {"tables": ["proposals"]}}
    write_forecast_shop(tmp_path, last_sales=-1, jobs=jobs)
    run(tmp_path, work_date=TODAY)
    before = replen_actors.explain("SERVICE", "S1", dir=tmp_path)
    write_forecast_shop(tmp_path, jobs=jobs)
    partial = run(tmp_path, work_date=TODAY, items="PROMOTED|COVER", allow_shrink=True)
    assert replen_actors.explain("SERVICE", "S1", dir=tmp_path) == before
    assert replen_actors.explain("COVER", "S1", dir=tmp_path)["forecast"]["run"]["run_id"] == partial
    check_all(tmp_path, "PROMOTED", "COVER", "SERVICE")

    later = run(tmp_path, "orders", work_date=TODAY, allow_shrink=True)
    told = replen_actors.explain("SERVICE", "S1", dir=tmp_path)
    assert (told["forecast"]["run"]["run_id"], told["forecast"]["row"], told["warnings"]) == (later, None, [])

    monkeypatch.setattr("replen_actors.planning.demand.table.HIGH_PERCENT", 99)  # as an upgrade might
    (warning,) = replen_actors.explain("SERVICE", "S1", dir=tmp_path)["warnings"]
    assert (warning["table"], [each["column"] for each in warning["columns"]]) == ("forecasts", ["next_7_days_high"])


def test_the_console_and_the_api_show_the_forecast(shop):
    with console(shop) as served:
        told = served.api.get("/api/v1/explain?item=PROMOTED&location=S1").json()
        assert told == replen_actors.explain("PROMOTED", "S1", dir=shop)
        for period, bars, promotions in (("quarter", 28, 3), ("year", 4, 4), ("all", 4, 4)):
            page = served.client.get(f"/console/item?item=PROMOTED&location=S1&period={period}").text
            assert re.search(r'class="bar expected" d="([^"]*)"', page)[1].count("Z") == bars
            assert page.count("<title>Promotion") == promotions
            assert "<B>" not in page and "&lt;B&gt;HALF" in page
            assert (
                f"expected to sell {round(told['forecast']['row']['next_28_days'], 1):g}, with a promotion on 7" in page
            )
        for item, location, is_drawn in (("NEW", "S1", True), ("AVERAGE", "S1", False), ("SERVICE", "W", False)):
            page = served.client.get("/console/item", params={"item": item, "location": location}).text
            assert 'role="img"' in page and ("bar expected" in page) == is_drawn

        week = f"{round(told['forecast']['row']['next_7_days'], 2):g}"
        assert f">{week}<" in served.client.get("/console/item?item=PROMOTED").text

        proposals = rows_of(shop, "proposals")
        page = html.unescape(served.client.get("/console/proposals?sort=safety_stock&descending=1").text)
        most = max(proposals, key=lambda key: proposals[key]["safety_stock"])
        assert re.search(r"item=([\w-]+)&location=(\w+)", page).groups() == (most[0], most[2])
        assert ">Safety<" in page and "Stock will not keep the service level" in page
        assert "so count its stock" in served.client.get("/console/proposals?only=by_hand").text
        assert "safety_stock" in served.client.get("/console/proposals?download=csv").text.splitlines()[0]

        rows = served.api.get("/api/v1/tables/forecasts?items=PROMOTED&locations=S1").json()["rows"]
        assert [float(row["next_7_days"]) for row in rows] == [told["forecast"]["row"]["next_7_days"]]


def test_forecasts_and_new_reasons_go_out_like_other_results(shop, tmp_path):
    published, folder = rows_of(shop, "forecasts"), Folder.open(shop)
    frame = replen_actors.read("forecasts", dir=shop)
    assert list(map(float, frame["next_7_days"])) == [float(row["next_7_days"]) for row in published.values()]

    def exported(table, name):
        assert main(["export", table, "--to", str(tmp_path / name), "--dir", str(shop)]) == 0
        return tmp_path / name

    attached, run_id = tmp_path / "forecasts.csv", catalog_of(shop).current()["forecasts"].bases[-1].run_id
    export(Database.existing(folder), folder, run_id, attached)
    assert attached.read_bytes() == exported("forecasts", "own.csv").read_bytes()
    assert len(attached.read_text().splitlines()) == 1 + len(published)
    assert load_workbook(exported("forecasts", "own.xlsx")).active.max_row == 1 + len(published)

    orders = load_workbook(exported("proposals", "orders.xlsx"))
    items = {name: {row[1] for row in orders[name].values} for name in ("V1", "From W")}
    assert "SERVICE" in items["V1"] & items["From W"]
    assert any("PHANTOM" in row and "count its stock" in row[-1] for row in orders["Not ordered (internal)"].values)
