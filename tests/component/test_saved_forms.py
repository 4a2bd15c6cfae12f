"""Values and rows as people and exporters really save them, in each format that can carry them."""

import csv
import json
import random
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import replen_actors
from replen_actors.base.codes import as_code
from replen_actors.base.filters import parse_filter
from replen_actors.base.storage import Storage
from replen_actors.ingest.formats import delimited
from replen_actors.ingest.frames import parts_of
from replen_actors.ingest.streams import StreamCleaner
from replen_actors.replication.connectors.folder.places import split_ending
from replen_actors.replication.connectors.folder.reading import FileTable
from replen_actors.settings.calculation import Defaults
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import TABLES
from tests.support.reading import read, refusal

LEDGER = "item_ledger_entries"
ENTRY = ["Item No.", "Location Code", "Posting Date", "Entry Type", "Quantity"]
LINE = ["Document No.", "Line No.", "Type", "No.", "Location Code", "Unit of Measure Code", "Outstanding Qty. (Base)"]
FORMS = ["csv", "xlsx", "json", "parquet", "arrow", "pandas", "database", "csv by subjob", "parquet by subjob"]


def as_arrow(header, rows):
    return pa.table([pa.array(column) for column in zip(*rows, strict=True)], header)


def save(path, header, rows):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as sink:
            csv.writer(sink).writerows([header, *rows])
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (header, *rows):
            book.active.append([cell.replace("\0", "_x0000_") if isinstance(cell, str) else cell for cell in row])
        book.save(path)
    elif path.suffix == ".json":
        path.write_text(json.dumps([dict(zip(header, row, strict=True)) for row in rows]))
    else:
        pq.write_table(as_arrow(header, rows), path)
    return path


@pytest.fixture
def through(tmp_path):
    """Saves each of `parts` in a form, and gives some columns of the rows that are read from them."""

    def run(form, table, header, *parts, columns, **settings):
        reading, rows = Reading(**settings), [row for part in parts for row in part]
        if form in ("arrow", "pandas", "database"):
            given = pd.DataFrame(rows, columns=header) if form == "pandas" else as_arrow(header, rows)
        else:
            given = tmp_path / table
            for number, part in enumerate(parts):
                save(given / f"{number}.{form.split()[0]}", header, part)
        if form.endswith("subjob"):
            source = FileTable(Storage(str(tmp_path)), split_ending(table), reading)
            given = pa.concat_tables(source.read(()))
        if form.endswith(("subjob", "database")):
            batches = StreamCleaner(TABLES[table], "subjob", reading, given.column_names, ()).next_batch(given)[:1]
        else:
            batches = [batch for part in parts_of(TABLES[table], given, reading) for batch in part()]
        found = [tuple(row.values()) for batch in batches for row in batch.select(columns.split()).to_pylist()]
        return [row if len(row) > 1 else row[0] for row in found]

    return run


def entries(place, values):
    usual = ["A", "S1", "2026-09-01", "Sale", "-1"]
    return [[*usual[: ENTRY.index(place)], value, *usual[ENTRY.index(place) + 1 :]] for value in values]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_small_files_are_read_in_their_own_encoding(tmp_path, encoding):
    chance, path = random.Random(1), tmp_path / "items.csv"
    words = ["KÖLN", "Tea™", "Mug 5€", "Café", "Ø", "É", "ÅRHUS", "„x“", "20°", "ÿ", "plain", "NESCAFÉ®", "„Fuß“"]
    for _ in range(60):
        texts = chance.choices(words, k=chance.randint(1, 3))
        lines = ["No.,Description", *(f"KÖLN{number},{text}" for number, text in enumerate(texts))]
        content = "\ufeff" * (encoding == "utf-16-be") + "\n".join(lines) + chance.choice(["", "\n"])
        path.write_bytes(content.encode(encoding))
        found = [(row["item_no"], row["description"]) for row in read(path, "items")]
        assert found == [(f"KÖLN{number}", text) for number, text in enumerate(texts)]


@pytest.mark.parametrize(("encoding", "text"), [("utf-8", "€😀"), ("cp1252", "é"), ("utf-16", "😀")])
def test_the_only_special_letter_may_come_late_and_across_two_blocks(tmp_path, monkeypatch, encoding, text):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    for shift in range(70):
        lines = ["No.,Description", *(f"{number},x" for number in range(shift // 4)), f"A,{'x' * (shift % 4)}{text}"]
        (tmp_path / "items.csv").write_bytes("\n".join(lines).encode(encoding))
        assert read(tmp_path / "items.csv", "items")[-1]["description"].lstrip("x") == text


@pytest.mark.parametrize("code", ["KÖLN", "ŁÓDŹ", "КИЕВ", "東京"])
@pytest.mark.parametrize("rows_between", [0, 30])
def test_a_stray_byte_never_makes_utf8_read_as_other_letters(tmp_path, monkeypatch, code, rows_between):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    path, between = tmp_path / "items.csv", [b"%d,x," % number for number in range(rows_between)]
    for step in (1, -1):
        rows = [f"{code},x,".encode(), *between, b"A,Caf\xe9,"][::step]
        path.write_bytes(b"\n".join([b"No.,Description,Remark", *rows]))
        assert "not text in one encoding throughout" in refusal(read, path, "items")
        path.write_bytes(b"\n".join([b"No.,Remark,Description", *rows]))
        assert code in [row["item_no"] for row in read(path, "items")]


@pytest.mark.parametrize("encoding", ["utf-16-le", "cp850"])
def test_other_encodings_are_refused_with_what_to_do(tmp_path, encoding):
    (tmp_path / "items.csv").write_bytes("No.,Description\nA,Müsli\n".encode(encoding))
    assert "Save it as CSV in UTF-8" in refusal(read, tmp_path / "items.csv", "items")


@pytest.mark.parametrize("form", FORMS)
def test_a_short_year_follows_the_date_order(through, form):
    rows = entries("Posting Date", ["14-01-20", "02-03-20", "18-Sep-26"])
    found = through(form, LEDGER, ENTRY, rows, columns="posting_date", date_order="day-first")
    assert found == [date(2020, 1, 14), date(2020, 3, 2), date(2026, 9, 18)]
    assert "may begin with its year" in refusal(through, form, LEDGER, ENTRY, rows, columns="posting_date")
    assert "no such day" in refusal(through, form, LEDGER, ENTRY, rows, columns="item_no", date_order="month-first")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("serials", [[46283], [46283.0, 46283.75], ["46283", "46283,5", "2026-09-18"]])
def test_a_serial_number_is_a_date(through, form, serials):
    found = through(form, LEDGER, ENTRY, entries("Posting Date", serials), columns="posting_date")
    assert found == [date(2026, 9, 18)] * len(serials)


@pytest.mark.parametrize("form", FORMS)
def test_every_minus_sign_is_read(through, form):
    rows = entries("Quantity", ["\u22125", "5\u2212", "\u20135", "\uff0d\uff15", "\u200e\u22125", "-5\0"])
    assert through(form, LEDGER, ENTRY, rows, columns="quantity") == [-5] * 6


@pytest.mark.parametrize("form", FORMS)
def test_codes_that_look_the_same_are_the_same(through, form):
    codes = ["ACME\0", "\uff21\uff23\uff2d\uff25", "\uff41cme\u3000", "\ufeffACME", "AC\u200bME", "A\u00a0B", "m²"]
    rows = [[str(number), code, "\uff21\u00a0b\0"] for number, code in enumerate(codes)]
    found = through(form, "items", ["No.", "Vendor No.", "Description"], rows, columns="vendor_no description")
    assert found == [(code, "\uff21\u00a0b") for code in [*["ACME"] * 5, "A B", "M²"]]


@pytest.mark.parametrize("typed", ["straße-1", "STRAẞE-1", "ko\u0308ln", "\uff41\uff43me", "acme\0", "ǆ", "ŉ", "ᾀ"])
def test_files_settings_filters_and_searches_spell_a_code_alike(typed):
    given = as_arrow(ENTRY, [[typed, typed, date(2026, 9, 1), "Purchase", 3]])
    code = read(given)[0]["item_no"]
    assert as_code(typed) == Defaults(vendor_no=typed).vendor_no == code
    assert parse_filter(typed).mask(pa.array([code])).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("labels", [("Total", "Total"), ("Total PCS", "Grand total for KG"), ("Summe", "Summe (KG)")])
def test_a_total_for_each_unit_is_left_out(through, form, labels):
    rows = [["P1", 1, "Item", "A", "S1", "PCS", 5], ["P1", 2, "Item", "B", "S1", "KG", 7]]
    rows += [[labels[0], 1, None, None, None, "PCS", 5], [labels[1], None, None, None, None, "KG", 7]]
    assert through(form, "purchase_lines", LINE, rows, columns="item_no outstanding_qty_base") == [("A", 5), ("B", 7)]


@pytest.mark.parametrize("form", FORMS[:6])
@pytest.mark.parametrize("first", [["Total", None], [None, None], ["Total", "PCS"]])
def test_only_the_first_of_several_totals_may_have_a_label(through, form, first):
    rows = [*entries("Item No.", "AB"), [*first, None, None, "-1"], [None, None, None, None, "-1"]]
    if first[1]:
        rows[-1][:2] = "Total", "KG"
    assert through(form, LEDGER, ENTRY, rows, columns="item_no") == ["A", "B"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("last", "is_kept"), [(["Total", 21], False), (["TOTAL", 21], False), (["Total:", 9], False), (["TOTAL", 9], True)]
)
def test_a_total_in_parameters_is_no_item(through, form, last, is_kept):
    found = through(form, "parameters", ["item_no", "stock_cover_days"], [["A", 7], ["B", 14], last], columns="item_no")
    assert found == ["A", "B", *["TOTAL"] * is_kept]


@pytest.mark.parametrize("form", FORMS)
def test_a_tills_export_may_end_in_totals(through, form):
    rows = [["A", "2026-09-01", 5], ["Total PCS", None, 5], ["Total KG", None, 0]]
    assert through(form, "sales_history", ["item_no", "date", "quantity"], rows, columns="item_no") == ["A"]


def test_a_sum_without_a_label_does_not_become_every_items_parameter(through):
    rows, header = [["A", 7], ["B", 14], ["C", 7]], ["item_no", "stock_cover_days"]
    assert "row 5 is the sum" in refusal(through, "csv", "parameters", header, [*rows, [None, 28]], columns="item_no")
    assert through("csv", "parameters", header, [[None, 28], *rows], columns="item_no") == ["", "A", "B", "C"]


def test_a_whole_workbook_that_cannot_be_opened_is_not_called_cut_short(tmp_path):
    with zipfile.ZipFile(save(tmp_path / "good.xlsx", ENTRY, entries("Item No.", "A"))) as good:
        parts = {name: good.read(name) for name in good.namelist()}
    with zipfile.ZipFile(tmp_path / "odd.xlsx", "w") as odd:
        for name, content in parts.items():
            odd.writestr(name, content.replace(b'<row r="1"', b'<row r="0"').replace(b'r="A1"', b'r="A0"'))
    assert "save it again in Excel" in refusal(read, tmp_path / "odd.xlsx")
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "good.xlsx").read_bytes()[:-200])
    assert "cut short" in refusal(read, tmp_path / "cut.xlsx")
    (tmp_path / "locked.xlsx").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600))
    assert "has a password" in refusal(read, tmp_path / "locked.xlsx")


@pytest.mark.parametrize("form", FORMS[:6])
def test_a_number_that_a_spreadsheet_has_rounded_is_no_code(through, form):
    rows = entries("Item No.", [1.234567890123457e16])
    assert "rounded" in refusal(through, form, LEDGER, ENTRY, rows, columns="item_no")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("types", [["Item", "Service Object", "Rental Unit", "Comment"], [2, 8000, 50000, 1]])
def test_a_line_of_a_type_that_an_app_added_is_no_item(through, form, types):
    rows = [["P1", number, kind, "A", "S1", "", 5] for number, kind in enumerate(types)]
    assert through(form, "sales_lines", LINE, rows, columns="type").count("Item") == 1


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("types", [["Zboží", "Resource"], ["Item", "Artikel"], ["Item", "Itme"], ["", ""]])
def test_a_type_that_may_mean_item_is_not_left_out(through, form, types):
    rows = [["P1", number, kind, "A", "S1", "", 5] for number, kind in enumerate(types)]
    assert "column Type" in refusal(through, form, "purchase_lines", LINE, rows, columns="type")


def test_a_line_of_an_added_type_is_no_demand():
    lines = as_arrow(LINE, [["O1", 1, "Item", "A", "S1", "", 5], ["O1", 2, "Service Object", "A", "S1", "", 70]])
    ledger = as_arrow(ENTRY, [["A", "S1", date(2026, 9, 1), "Purchase", 3]])
    result = replen_actors.calculate(item_ledger_entries=ledger, sales_lines=lines, work_date=date(2026, 9, 2))
    assert result.item_quantities["qty_on_sales_order"].tolist() == [5]


@pytest.mark.parametrize("form", FORMS)
def test_a_ledger_without_any_entry_type_is_refused(through, form):
    message = refusal(through, form, LEDGER, ENTRY, entries("Entry Type", ["", None, " "]), columns="item_no")
    assert "Entry Type is blank in every row" in message
    assert through(form, LEDGER, ENTRY, entries("Entry Type", ["", "Sale"]), columns="entry_type") == ["", "Sale"]


@pytest.mark.parametrize("text", ['A\n"B\nC\n', 'A\n"B', 'A\n"B\nC"\nD\n'])
def test_a_stray_quote_in_a_file_of_one_column_is_refused(tmp_path, text):
    (tmp_path / "items.csv").write_text(f"No.\n{text}")
    message = refusal(read, tmp_path / "items.csv", "items")
    assert "row 3" in message
    assert "quote" in message


DELTA = ["DocumentNo-3", "LineNo-4", "No-6", "LocationCode-7", "OutstandingQtyBase-5416", "systemId-2000000000"]


@pytest.mark.parametrize("form", [form for form in FORMS if form not in ("xlsx", "database")])
@pytest.mark.parametrize(
    ("clock", "times"),
    [
        ("timestamp-0", [9, 10, 11]),
        ("SystemModifiedAt-2000000003", ["2026-09-01T10:00:00Z", "2026-09-01T10:00:00.5Z", None]),
    ],
)
def test_deltas_give_the_latest_state_whatever_their_files_order(through, form, clock, times):
    first = [["P1", number, item, "S1", 5, f"{{{item}}}", times[0], "Shop"] for number, item in enumerate("ABC")]
    later = [["P1", 0, "A", "S1", 2, "{A}", times[1], "Shop"], [None, None, None, None, None, "{B}", times[2], "Shop"]]
    header, wanted = [*DELTA, clock, "$Company"], "item_no outstanding_qty_base"
    assert sorted(through(form, "purchase_lines", header, later, first, columns=wanted)) == [("A", 2), ("C", 5)]


def test_a_deletion_may_have_zeros_and_needs_no_time(through):
    rows = [["P1", 1, "A", "S1", 5, "a"], ["P1", 2, "B", "S1", 5, "b"], ["P1", 2, "B", "S1", 3, "b"]]
    found = through("csv", "purchase_lines", DELTA, rows, [["", 0, "", "", 0, "a"]], columns="outstanding_qty_base")
    assert found == [3]


@pytest.mark.parametrize("form", ["csv", "parquet", "csv by subjob", "parquet by subjob"])
def test_a_delta_that_deletes_a_ledger_entry_is_refused(through, form):
    rows = [["A", "S1", "2026-09-01", "Sale", -1, "a"], [None, None, None, None, None, "a"]]
    message = refusal(through, form, LEDGER, [*ENTRY, DELTA[-1]], rows, columns="item_no")
    assert "deletes a ledger entry" in message and f"0.{form.split()[0]}" in message
    assert through(form, LEDGER, [*ENTRY, DELTA[-1]], rows[:1], columns="item_no") == ["A"]
