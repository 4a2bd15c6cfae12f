"""The tables that planners keep by hand for the forecast: how they are read, refused and guarded."""

from datetime import date, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest

import replen_actors
from cluster.cli import main
from replen_actors.base.arrays import day_from_number
from replen_actors.jobs.activities import recalculate
from replen_actors.planning.demand.events import events_of
from replen_actors.settings.folder import Folder
from replen_actors.tables.inputs import TABLES
from tests.support.guarded import Shop
from tests.support.reading import TODAY, read, refusal

DATES = "2026-09-21,2026-09-27"
PROMOTION = "item_no,start_date,end_date"
PLANNED = "item_no,location_code,date,type,quantity\nA,S1,2026-09-21"
GROUPS = "location_group,location_code\nNORTH,S1\n"
DEFAULTS = {"service_level_percent": 95, "lead_time_days": 2}
PERCENT_COLUMNS = [
    ("promotions", "discount_percent"),
    ("promotions", "uplift_percent"),
    ("planned_demand", "quantity"),
    ("parameters", "service_level_percent"),
    ("parameters", "rounding_precision_percent"),
]


@pytest.fixture
def shop(tmp_path):
    """Items A to C have sold at two stores for four weeks, and are nearly out of stock."""
    made, rows = Shop(tmp_path / "shop", TODAY, {"defaults": DEFAULTS}), []
    for number, item in enumerate("ABC"):
        for store in ("S1", "S2"):
            sales = [(TODAY - timedelta(ago), 3 + ago % 7 * number) for ago in range(28)]
            rows.append((item, store, TODAY - timedelta(28), "Purchase", sum(sold for _, sold in sales) + 2))
            rows += [(item, store, day, "Sale", -sold) for day, sold in sales]
    columns = ["item_no", "location_code", "posting_date", "entry_type", "quantity"]
    made.write("item_ledger_entries.csv", pd.DataFrame(rows, columns=columns))
    return made


def write(shop, **texts):
    for table, text in texts.items():
        shop.file(f"{table}.csv").write_text(text)


def rows_with(table, column, values):
    others = {
        "promotions": {"start_date": TODAY, "end_date": TODAY},
        "planned_demand": {"location_code": "S1", "date": TODAY, "type": "percent"},
    }
    return pd.DataFrame({"item_no": [f"I{n}" for n in range(len(values))], **others.get(table, {}), column: values})


@pytest.mark.parametrize(("table", "column"), PERCENT_COLUMNS)
@pytest.mark.parametrize("half", ["97.5%", "97,5 %", "97,5\u00a0%"])
def test_a_percent_sign_may_be_typed(tmp_path, table, column, half):
    frame = rows_with(table, column, ["95%", half, "80", "1%"])
    frame.to_csv(tmp_path / "typed.csv", index=False)
    for given in (frame, tmp_path / "typed.csv"):
        assert [row[column] for row in read(given, table)] == [95, Decimal("97.5"), 80, 1]


@pytest.mark.parametrize(("table", "column"), PERCENT_COLUMNS)
def test_a_cell_is_the_percentage_that_excel_shows(tmp_path, table, column):
    cells = [(0.2, "0%"), (0.075, "0.0%"), (1, "0%"), (1.5, "0.00%"), (30, "General"), (40, '0"%"'), ("60%", "@")]
    rows_with(table, column, [stored for stored, _ in cells]).to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    for row, (_, shown) in enumerate(cells, 4):
        book.active.cell(row, book.active.max_column).number_format = shown
    book.save(tmp_path / "a.xlsx")
    assert [row[column] for row in read(tmp_path / "a.xlsx", table)] == [20, Decimal("7.5"), 100, 150, 30, 40, 60]


@pytest.mark.parametrize(
    ("table", "column", "values"),
    [
        *((*each, values) for each in PERCENT_COLUMNS[:4] for values in ([60, 0.95], [1])),
        ("promotions", "uplift_percent", [1.5, 2]),
        ("planned_demand", "quantity", [-0.2]),
    ],
)
def test_a_fraction_that_has_lost_its_format_is_refused(table, column, values):
    assert "it may be a fraction" in refusal(read, rows_with(table, column, values), table)


def test_only_a_percent_row_of_planned_demand_is_a_percentage():
    rows = rows_with("planned_demand", "quantity", ["0.5", "-20%"]).assign(type=["additional", "percent"])
    assert [row["quantity"] for row in read(rows, "planned_demand")] == [Decimal("0.5"), -20]
    assert "only a row of type percent" in refusal(read, rows.assign(type="additional"), "planned_demand")


def test_a_promotion_is_never_widened_by_a_header_that_is_not_read():
    row = {"Item": "A", "Store": "S1", "From": TODAY, "To": TODAY, "Discount %": 20, "Description": "Spring"}
    (found,) = read(pd.DataFrame([row]), "promotions")
    assert (found["item_no"], found["location_code"], found["discount_percent"]) == ("A", "S1", 20)
    for header, meant in (("loction_group", "location_group"), ("Uplfit", "uplift_percent")):
        assert f"Did you mean '{meant}'?" in refusal(read, pd.DataFrame([row | {header: 50}]), "promotions")


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("promotions", f"{PROMOTION}\n,{DATES}", "say what is promoted"),
        ("promotions", f"variant_code,item_category_code,{PROMOTION}\nRED,TEA,,{DATES}", "'RED' needs its item_no"),
        ("promotions", f"{PROMOTION}\nA,2026-09-27,2026-09-21", "ends on 2026-09-21, before it starts"),
        ("promotions", f"{PROMOTION},discount_percent\nA,{DATES},120", "it is from 0 to 100"),
        ("promotions", f"{PROMOTION},discount_percent\nA,{DATES},-20%", "it is from 0 to 100"),
        ("promotions", f"{PROMOTION},uplift_percent\nA,{DATES},-101", "it is from -100 to 100,000"),
        ("promotions", f"{PROMOTION},location_group\nA,{DATES},NROTH", "no group 'NROTH'.*'NORTH'"),
        ("promotions", f"{PROMOTION},location_group,location_code\nA,{DATES},NORTH,S2", "and not both"),
        ("events", "name,date,location_group\nFair,2026-09-21,SOUTH", "no group 'SOUTH'"),
        ("planned_demand", f"{PLANNED},substitute,-1", "cannot be negative"),
        ("planned_demand", f"{PLANNED},percent,-101", "from -100 to 100,000"),
        ("planned_demand", f"{PLANNED},extra,5", "not one of substitute, additional, percent"),
        ("parameters", "item_no,service_level_percent\nA,100", "from 50 to 99.99"),
        ("parameters", "item_no,order_weekdays\nA,Mon Thr", "'thr' is not a weekday"),
    ],
)
def test_a_row_that_makes_no_sense_is_refused(shop, table, text, message):
    write(shop, location_groups=GROUPS, **{table: text})
    shop.refuses(f"{table}.csv, row 2.*{message}")


@pytest.mark.parametrize("table", ["promotions", "location_groups"])
@pytest.mark.parametrize("is_emptied", [False, True])
def test_a_lost_table_stops_the_night(shop, table, is_emptied):
    write(shop, location_groups=GROUPS, promotions=f"{PROMOTION}\nA,{DATES}\n")
    assert not shop.passes()
    file = shop.file(f"{table}.csv")
    if is_emptied:
        file.write_text(file.read_text().splitlines()[0] + "\n")
    else:
        file.unlink()
    shop.stops(f"{table} has 0 rows, and had 1")


def test_mistyped_codes_get_a_warning_and_check_shows_each_table(shop, capsys):
    write(
        shop,
        promotions=f"location_code,{PROMOTION}\nS1,AA,{DATES}\nS11,A,{DATES}",
        planned_demand=f"{PLANNED},additional,5\nBB,S22,2026-09-21,additional,5",
        location_groups=f"{GROUPS}NORTH,S33",
        events="name,date,location_group\nFair,2026-09-21,NORTH",
    )
    assert [warning.split(" is neither")[0] for warning in shop.passes()] == [
        "promotions.csv, row 2: item_no 'AA'",
        "promotions.csv, row 3: location_code 'S11'",
        "planned_demand.csv, row 3: item_no 'BB'",
        "planned_demand.csv, row 3: location_code 'S22'",
        "location_groups.csv, row 3: location_code 'S33'",
    ]
    assert set(shop.proposals()["item_no"]) == set("ABC")
    assert main(["check", "--dir", str(shop.path)]) == 0
    shown = capsys.readouterr().out
    for table, rows in (("promotions", 2), ("planned_demand", 2), ("location_groups", 2), ("events", 1)):
        assert f"\n{table}\n  {table}.csv: {rows} row" in shown


def events(rows, country=None):
    tables = {name: TABLES[name].schema.empty_table() for name in ("events", "location_groups")}
    if rows:
        own = read(pd.DataFrame(rows, columns=["name", "date"]), "events")
        tables["events"] = tables["events"].from_pylist(own, TABLES["events"].schema)
    return {day_from_number(day): name for day, name, _ in events_of(tables, country, TODAY).dates}


def test_a_country_adds_its_holidays_unless_the_chain_has_its_own_event_then():
    assert not events([])
    found = events([("Our Christmas", date(2026, 12, 25))], "GB-SCT")
    assert found[date(2025, 4, 18)] == found[date(2026, 4, 3)] == "Good Friday"
    assert (found[date(2025, 12, 25)], found[date(2026, 12, 25)]) == ("Christmas Day", "Our Christmas")
    assert date(2026, 11, 30) in found.keys() - events([], "GB-ENG").keys()


def test_an_event_is_the_same_however_its_name_is_typed():
    names = ["Mother's Day", "mother\u2019s\u00a0day", "MOTHERS  DAY"]
    assert len(set(events([(name, date(2024 + n, 5, 10)) for n, name in enumerate(names)]).values())) == 1


def test_a_few_items_get_the_forecast_of_a_whole_run_in_a_store_that_has_none_yet(shop):
    earlier = {"jobs": {"nightly": {"tables": ["item_quantities", "proposals"]}}}
    Shop(shop.path, TODAY, earlier | {"defaults": {"calculation_type": "average_usage", "stock_cover_days": 7}})
    assert shop.run()["status"] == "finished"
    before = shop.proposals()

    Shop(shop.path, TODAY, shop.settings)
    whole = shop.calculate()
    as_activity = {"job": "recalculate", "queued_with": recalculate._with_job(Folder.open(shop.path))}
    for items, so_far, how in (("A", ["A"], {}), ("C", ["A", "C"], as_activity)):
        assert shop.run(items=items, **how)["status"] == "finished"
        found, expected = replen_actors.read("forecasts", shop.path), whole.forecasts
        assert found.to_dict("records") == expected[expected["item_no"].isin(so_far)].to_dict("records")
    quantities = [
        list(rows[rows["item_no"] == item]["quantity"]) for rows, item in ((whole.proposals, "A"), (before, "B"))
    ]
    assert list(shop.proposals()["quantity"][:4]) == [*quantities[0], *quantities[1]]


@pytest.mark.parametrize("table", ["proposals", "forecasts"])
def test_a_job_may_list_only_one_table(shop, table):
    Shop(shop.path, TODAY, shop.settings | {"jobs": {"nightly": {"tables": [table]}}})
    expected = getattr(shop.calculate(), table)
    for items in ("", "B"):
        assert shop.run(items=items)["status"] == "finished"
        assert len(expected) == 6 and replen_actors.read(table, shop.path).equals(expected)


def test_an_item_is_counted_once_although_the_forecast_takes_two_stages(shop):
    assert sum(linked["items_done"] for linked in shop.run()["linked_jobs"]) == 3
