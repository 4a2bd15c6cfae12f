"""Files as people have them give the figures of clean ones, or a message that names the cause."""

import gzip
import io
import json
import os
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from openpyxl import load_workbook

import replen_actors
from cluster.cli import main
from replen_actors import InputError
from replen_actors.base.storage import Storage
from replen_actors.exports.formats import write_workbook
from replen_actors.ingest.files import list_input
from replen_actors.ingest.frames import parts_of
from replen_actors.reports.ls_central import compare
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import LEDGER
from tests.support import exports
from tests.support.exports import WORK_DATE, as_csv, save_workbook

HEADER = ["Entry No.", "Item No.", "Location Code", "Posting Date", "Entry Type", "Quantity"]
ENTRY = {"item_no": "A", "location_code": "S", "posting_date": WORK_DATE, "entry_type": "Purchase", "quantity": 1}


def calculate_folder(folder):
    listing = list_input(Storage(str(folder)), Reading())
    assert not listing.warnings
    paths = {
        file.table: (folder / file.name).parent if "/" in file.name else folder / file.name for file in listing.files
    }
    return replen_actors.calculate(work_date=WORK_DATE, **paths)


def read(path, *columns, **reading):
    rows = (row for part in parts_of(LEDGER, path, Reading(**reading)) for rows in part() for row in rows.to_pylist())
    return [tuple(row[name] for name in columns) for row in rows]


@pytest.fixture
def column(tmp_path):
    """Read a semicolon-separated ledger in which one column has these values."""

    def read_column(name, values, **reading):
        rows = [list(ENTRY), *((ENTRY | {name: value}).values() for value in values)]
        (tmp_path / "a.csv").write_text(as_csv(rows, ";"), "utf-8")
        return [value for (value,) in read(tmp_path / "a.csv", name, **reading)]

    return read_column


@pytest.mark.parametrize("route", exports.ROUTES)
def test_each_route_gives_the_clean_figures(tmp_path_factory, route):
    exports.clean(clean := tmp_path_factory.mktemp("clean"))
    route(saved := tmp_path_factory.mktemp("saved"))
    expected = calculate_folder(clean)
    assert expected.item_quantities["effective_inventory"].tolist() == [1273.5, -1, 3]
    assert calculate_folder(saved).arrow == expected.arrow


@pytest.mark.parametrize("seed", range(120))
def test_a_ledger_survives_any_mix_of_conventions(tmp_path, seed):
    dice = random.Random(seed)
    codes = ["007", "A-1", "Ø 2", "É;3", 'Ü"4', "5,5", "€"]
    entries = [
        (
            999 + n,
            dice.choice(codes),
            dice.choice(["", *codes]),
            WORK_DATE - timedelta(dice.randrange(400)),
            "Sale",
            amount,
        )
        for n, amount in enumerate(
            Decimal(dice.randrange(-(10**7), 10**7)).scaleb(-dice.randrange(5)) for _ in range(30)
        )
    ]
    entries.append((1, "Z", "", date(2026, 1, 31), "Sale", Decimal("0.5")))  # the last row settles both conventions
    days = dice.choice(["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%Y", "%d-%b-%Y", "%Y%m%d"])
    days += dice.choice(["", " %H:%M", " %I:%M:%S %p"]) if days != "%Y%m%d" else ""
    group, mark = dice.choice([("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ","), ("'", ".")])
    pad, case = dice.choice(["", " "]), dice.choice([str, str.lower, str.upper])

    def cell(value):
        if isinstance(value, int | Decimal):
            return f"{value:,}".translate({ord(","): group, ord("."): mark})
        return value.strftime(days) if isinstance(value, date) else f"{pad}{case(value)}{pad}"

    body = exports.converted(entries, cell)
    body.insert(dice.randrange(30), dice.choice([[], [""] * 6, list(map(cell, HEADER))]))
    title = dice.choice([[], [["Item Ledger Entries"], []]])
    total = dice.choice([[], [["Total", "", "", "", "", "12"]], [["", "", "", "", "", "12"]], [["Sum", "12"]]])
    text = as_csv(
        [*title, map(cell, HEADER), *body, *total], dice.choice(",;\t"), lineterminator=dice.choice(["\n", "\r\n"])
    )
    content = text.encode(dice.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path = tmp_path / dice.choice(["a.csv", "a.TXT", "a.csv.gz"])
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    assert read(path, "entry_no", "item_no", "location_code", "posting_date", "entry_type", "quantity") == entries


@pytest.mark.parametrize(
    ("name", "values", "setting", "choice", "expected"),
    [
        ("posting_date", ["03/04/2026"], "date_order", "day-first", date(2026, 4, 3)),
        ("posting_date", ["03/04/2026"], "date_order", "month-first", date(2026, 3, 4)),
        ("quantity", ["1,250", "7"], "decimal_separator", ",", Decimal("1.25")),
        ("quantity", ["1,250", "7"], "decimal_separator", ".", 1250),
        ("quantity", ["1.250"], "decimal_separator", ",", 1250),
        ("entry_type", ["Verkauf"], "options", {"verkauf": "Sale"}, "Sale"),
    ],
)
def test_what_stays_open_names_the_setting_that_settles_it(column, name, values, setting, choice, expected):
    with pytest.raises(InputError, match=rf"a.csv, row 2, column {name}: .*reading\.{setting}"):
        column(name, values)
    assert column(name, values, **{setting: choice})[0] == expected


@pytest.mark.parametrize(
    ("name", "values"),
    [("quantity", ["1,5", "2,5", "3.5"]), ("posting_date", ["13/01/2026", "14/01/2026", "01/15/2026"])],
)
def test_a_column_has_one_convention(column, name, values):
    with pytest.raises(InputError, match="row 4"):
        column(name, values)


def test_the_last_row_of_a_long_file_decides_for_the_first(tmp_path):
    rows = b"A;S;03/04/2026;Sale;1,250\n" * 400_000 + "Æ;S;13/04/2026;Sale;0,5\n".encode("cp1252")
    (tmp_path / "a.csv").write_bytes(";".join(ENTRY).encode() + b"\n" + rows)
    (part,) = parts_of(LEDGER, tmp_path / "a.csv", Reading())
    first, last = pa.concat_tables(part()).take([0, 400_000]).to_pylist()
    assert (first["posting_date"], first["quantity"]) == (date(2026, 4, 3), Decimal("1.25"))
    assert (last["item_no"], last["source_row"]) == ("Æ", 400_002)


def test_other_column_names_and_several_companies_take_a_setting(tmp_path):
    rows = [["Vare", *list(ENTRY)[1:], "$Company"], [*ENTRY.values(), "One"], ["B", *list(ENTRY.values())[1:], "Two"]]
    (path := tmp_path / "a.csv").write_text(as_csv(rows))
    with pytest.raises(InputError, match=r"reading\.columns"):
        read(path)
    with pytest.raises(InputError, match=r"One, Two.*reading\.company"):
        read(path, columns={"Vare": "item_no"})
    assert read(path, "item_no", columns={"Vare": "item_no"}, company="two") == [("B",)]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", json.dumps({"value": [{"itemNumber": "A", "quantity": 1}]}).encode(), "page 38"),
        ("a.json", json.dumps({"value": [], "@odata.nextLink": "x"}).encode(), "several OData pages"),
        ("a.json", b'{"value": [{"a": 1}', "cut short"),
        ("a.csv.gz", gzip.compress(as_csv([ENTRY, *[ENTRY.values()] * 999]).encode())[:-20], "cut short"),
        ("a.xlsx", b"PK\3\4 and no more", "cut short"),
        ("a.xls", b"", r"Save it as"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_partial_or_unusable_export_is_refused(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        read(tmp_path / name)


def with_lines(entry=(), settings=None, **tables):
    given = {name: pa.Table.from_pylist([row]) for name, row in {LEDGER.name: ENTRY | dict(entry), **tables}.items()}
    return replen_actors.calculate(work_date=WORK_DATE, settings=settings, **given).item_quantities


def test_lines_in_their_own_unit_are_converted_or_refused():
    line = {"No.": "A", "Location Code": "S", "Outstanding Quantity": 2, "Unit of Measure Code": "BOX"}
    with pytest.raises(InputError, match=r"BOX.*reading\.lines_in_base_units"):
        with_lines(purchase_lines=line)
    for given, expected in [
        ({"purchase_lines": line | {"Qty. per Unit of Measure": 0.33333}}, 0.66666),
        ({"purchase_lines": line | {"Unit of Measure Code": ""}}, 2),
        ({"purchase_lines": line, "items": {"No.": "A", "Base Unit of Measure": "BOX"}}, 2),
        ({"purchase_lines": line, "settings": {"reading": {"lines_in_base_units": True}}}, 2),
        ({"purchase_lines": line | {"Outstanding Qty. (Base)": 24, "Qty. per Unit of Measure": 12}}, 24),
    ]:
        assert with_lines(**given)["qty_on_purchase_order"].tolist() == [expected]


def test_hidden_variants_and_lost_zeros_are_refused():
    line = {"No.": "A", "Location Code": "S", "Outstanding Qty. (Base)": 2}
    with pytest.raises(InputError, match="no Variant Code column"):
        with_lines({"variant_code": "RED"}, sales_lines=line)
    for entry, lost in (({"item_no": "007"}, {"No.": 7}), ({"location_code": "01"}, {"Location Code": 1})):
        with pytest.raises(InputError, match="leading zeros"):
            with_lines(entry, sales_lines=line | lost)
        assert len(with_lines(entry, {"reading": {"leading_zeros_matter": True}}, sales_lines=line | lost)) == 2


@pytest.mark.parametrize("table", ["purchase_lines", "unposted_sales", LEDGER.name])
def test_a_second_export_without_keys_is_refused(tmp_path, table):
    header = [*ENTRY, "outstanding_qty_base"]
    rows = [[f"I{n}", *list(ENTRY.values())[1:], 3] for n in range(6)]
    (tmp_path / "monday.csv").write_text(as_csv([header, *rows]))
    (tmp_path / "tuesday.csv").write_text(as_csv([header, *rows[::-1], ["NEW", "S", "2026-09-01", "Sale", 1, 1]]))
    tables = {LEDGER.name: pa.Table.from_pylist([ENTRY]), table: tmp_path}
    with pytest.raises(InputError, match=r"monday\.csv and .*tuesday\.csv repeat"):
        replen_actors.calculate(work_date=WORK_DATE, **tables)


def test_check_shows_its_choices_its_doubts_and_every_files_problem(tmp_path, capsys):
    (folder := tmp_path / "input").mkdir()
    (folder / "Item Ledger Entries.csv").write_text(as_csv([HEADER, [1, "A", "S", "17/09/2026", "Sale", "-1,5"]], ";"))
    line = {"No.": "A", "Location Code": "S", "Outstanding Quantity": 2, "Expected Receipt Date": "2026-01-05"}
    (folder / "Purchase Lines.csv").write_text(as_csv([line, line.values()]))
    os.utime(folder / "Purchase Lines.csv", (0, 0))
    (folder / "notes.txt").write_text("hello")
    assert main(["check", "--dir", str(tmp_path)]) == 0
    shown, warned = capsys.readouterr()
    for words in ("1 rows, 2026-09-17 to", "item_no = Item No.", "semicolon", "day-first", "decimal comma"):
        assert words in shown
    for words in ("notes.txt was not read", "opening balances", "days overdue", "days older than the ledger"):
        assert words in warned

    (folder / "items.csv").write_text("No.,Blocked\nA,Perhaps\n")
    (folder / "closed_days.csv").write_text("date\nsoon\n")
    (folder / "package.xlsx").write_bytes(b"PK")
    assert main(["check", "--dir", str(tmp_path)]) == 2
    problems = capsys.readouterr().err
    assert "items.csv, row 2" in problems and "closed_days.csv, row 2" in problems and "package.xlsx" in problems


def test_compare_gives_each_difference_a_cause(tmp_path):
    moves = [(30, "Purchase", 1), (5, "Sale", -1)]  # the one sale empties the shelf, so the floor applies
    ledger = [
        ENTRY | {"item_no": item, "posting_date": WORK_DATE - timedelta(back), "entry_type": kind, "quantity": quantity}
        for item in "ABCD"
        for back, kind, quantity in moves
    ]
    ours = replen_actors.calculate(item_ledger_entries=pa.Table.from_pylist(ledger), work_date=WORK_DATE)
    theirs = [["A", "S", 0, 0.04], ["B", "S", 0, 0], ["C", "S", 4, 0], ["E", "S", 0, 0]]
    save_workbook(tmp_path / "r.xlsx", {"R": [["Item No.", "Location Code", "Inventory", "Daily Sales"], *theirs]})
    found = compare(tmp_path / "r.xlsx", ours.arrow["item_quantities"], Reading())
    causes = {row["item_no"]: row["cause"].partition(":")[0] for row in found.differences.to_pylist()}
    assert causes == {"B": "the sales floor", "C": "stock", "D": "only in Replen", "E": "only in LS Central"}
    assert found.equal == 1


def test_a_workbook_has_typed_cells_and_goes_on_past_a_sheets_end():
    rows = pa.table(
        {
            "item_no": ["007", "=1+1", "http://a.example"],
            "day": [WORK_DATE, None, WORK_DATE],
            "stock": pa.array([Decimal("11.675"), Decimal(0), None], pa.decimal128(18, 5)),
        }
    )
    write_workbook(rows.to_reader(), sink := io.BytesIO(), sheet_rows=2)
    first, second = load_workbook(sink).worksheets
    midnight = datetime(2026, 9, 18)
    assert list(first.values) == [("item_no", "day", "stock"), ("007", midnight, 11.675), ("=1+1", None, 0)]
    assert list(second.values)[1:] == [("http://a.example", midnight, None)]
    assert (first["A3"].data_type, first.freeze_panes, first.auto_filter.ref) == ("s", "A2", "A1:C3")


def test_an_error_cell_is_not_a_blank_location(tmp_path):
    save_workbook(tmp_path / "a.xlsx", {"A": [list(ENTRY), list((ENTRY | {"location_code": "#N/A"}).values())]})
    with pytest.raises(InputError, match="row 2, column location_code: cannot use '#N/A'"):
        read(tmp_path / "a.xlsx")


def test_a_code_is_the_same_however_its_accent_or_zeros_were_kept(column):
    assert column("item_no", ["\u00e9", "e\u0301", '="007"']) == ["\u00c9", "\u00c9", "007"]
