"""Input that is read from files: what is accepted, and how a refusal names the file, row and column."""

import openpyxl
import pyarrow.parquet as pq
import pytest

from replen_actors.errors import InputError
from replen_actors.ingest.frames import parts_of
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import TABLES
from tests.support.reading import calculate, cleaned, ledger, read, refusal

HEADER = "Entry No.,Item No.,Location Code,Posting Date,Entry Type,Quantity"
GOOD = "1,A,S1,2026-09-01,Purchase,5"


@pytest.fixture
def file(tmp_path):
    def write(content, name="ledger.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("Entry No.", "2.5"),
        ("Entry No.", "9" * 19),
        ("Item No.", ""),
        ("Posting Date", ""),
        ("Posting Date", "2026-02-30"),
        ("Posting Date", "01/09/2026"),
        ("Posting Date", "20714"),
        ("Posting Date", "1753-01-01"),
        ("Posting Date", "2200-01-01"),
        ("Entry Type", "Gift"),
        ("Entry Type", "12"),
        ("Entry Type", "-1"),
        ("Quantity", ""),
        ("Quantity", "1,250"),
        ("Quantity", "1 00"),
        ("Quantity", "-5-"),
        ("Item No.", "1.23457E+11"),
        ("Quantity", "NaN"),
        ("Quantity", "inf"),
        ("Quantity", "1e999"),
        ("Quantity", "-1000000000000"),
    ],
)
def test_a_bad_value_is_named_with_its_file_row_and_column(file, column, value):
    cells = dict(zip(HEADER.split(","), GOOD.split(","), strict=True)) | {column: f'"{value}"'}
    message = refusal(read, file(f"{HEADER}\n{GOOD}\n\n{','.join(cells.values())}\n{GOOD}\n"))
    assert f"ledger.csv, row 4, column {column}: cannot use '{value}'" in message


def test_a_bad_value_in_a_later_row_group_has_its_own_row_number(tmp_path):
    pq.write_table(ledger(entry_type=["Sale"] * 6 + ["Gift"]), tmp_path / "a.parquet", row_group_size=2)
    assert "a.parquet, row 7, column entry_type: cannot use 'Gift'" in refusal(read, tmp_path / "a.parquet")


def test_nameless_extra_columns_are_ignored(file):
    assert len(read(file(f"{HEADER},,\n{GOOD},,\n,,,,,,,\n"))) == 1


def test_missing_and_doubled_columns_are_named(file):
    assert "ledger.csv: missing column entry_type, quantity" in refusal(read, file(HEADER.rsplit(",", 2)[0] + "\n"))
    assert "both stand for item_no" in refusal(read, file(f"{HEADER},ITEM_NO\n{GOOD},B\n"))


@pytest.mark.parametrize("line", ["2,A,S1,2026-09-01,Sale,-1,5\n", "2,A,S1\n", "2,A,S1,2026-09-", '2,"A,S1'])
def test_a_ragged_or_cut_short_line_is_refused(file, line):
    message = refusal(read, file(f"{HEADER}\n{GOOD}\n{line}"))
    assert "ledger.csv" in message and "3" in message


@pytest.mark.parametrize("more", [0, 3, 400_000])
def test_a_quote_that_never_closes_does_not_swallow_the_rows_after_it(file, more):
    text = f'{HEADER},Note\n{GOOD},fine\n{GOOD},"open\n' + f"{GOOD},lost\n" * more
    assert "ledger.csv" in refusal(read, file(text))


@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("note", ['"two\nlines, ""quoted"""', '12" pizza', "", '""', '"a,"'])
def test_quotes_line_endings_and_a_byte_order_mark_are_read(file, note, ending):
    rows = read(file(f"\ufeff{HEADER},Note\r\n{GOOD},{note}\r\n{GOOD},{note}{ending}"))
    assert [(row["entry_no"], row["quantity"]) for row in rows] == [(1, 5), (1, 5)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_of_wide_characters_is_read_quietly(file, shift):
    line = f"{'€' * 1000},{GOOD}\n"
    assert len(read(file(f"Note{'_' * shift},{HEADER}\n" + line * 30))) == 30


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ledger.csv", b""),
        ("ledger.csv", b"\n\n"),
        ("ledger.csv", bytes(range(256))),
        ("ledger.xlsx", b"PK\x03\x04"),
        ("ledger.parquet", b""),
        ("ledger.parquet", HEADER.encode()),
    ],
)
def test_an_unreadable_file_is_named(file, name, content):
    assert name in refusal(read, file(content, name))


@pytest.mark.parametrize("damage", ["cut", "page", "footer"])
def test_damaged_parquet_is_refused(tmp_path, file, damage):
    pq.write_table(ledger(quantity=range(1000)), tmp_path / "whole.parquet")
    data = (tmp_path / "whole.parquet").read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    at = {"page": 4, "footer": footer}.get(damage)
    damaged = data[:at] + b"\xff" * 40 + data[at + 40 :] if at else data[:-100]
    assert "a.parquet cannot be read" in refusal(read, file(damaged, "a.parquet"))


def test_a_page_that_fails_its_checksum_is_refused(tmp_path, file):
    options = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    pq.write_table(ledger(quantity=[123456789]), tmp_path / "whole.parquet", **options)
    data = (tmp_path / "whole.parquet").read_bytes().replace((123456789).to_bytes(4, "little"), bytes(4))
    assert "a.parquet cannot be read" in refusal(read, file(data, "a.parquet"))


@pytest.mark.parametrize("ending", ["", "\n", "\n,,,,,\n\n"])
def test_a_ledger_with_only_a_header_is_empty(file, ending):
    assert "The ledger is empty" in refusal(calculate, file(HEADER + ending))


def test_an_optional_table_may_have_no_rows(file):
    assert calculate(items=file("item_no", "items.csv"), locations=file("location_code\n\n")).summary.skus == 1


def test_codes_are_trimmed_upper_case_text(file):
    assert cleaned("item_no", [" a1 ", "éclair"]) == ["A1", "ÉCLAIR"]
    assert cleaned("item_no", [70, 10**15]) == cleaned("item_no", [70.0, 1e15]) == ["70", "1" + "0" * 15]
    assert cleaned("location_code", [1.0, None]) == ["1", ""]
    (row,) = read(file(f"{HEADER}\n1,0070,NA,2026-09-01,1,5\n"))
    assert (row["item_no"], row["location_code"], row["entry_type"]) == ("0070", "NA", "Sale")
    assert "at most 100 characters" in refusal(cleaned, "item_no", ["X" * 101])


def test_a_repeated_entry_counts_once_and_a_conflicting_one_is_refused(file):
    assert calculate(file(f"{HEADER}\n{GOOD}\n{GOOD}.0\n")).item_quantities["inventory"].tolist() == [5]
    message = refusal(calculate, file(f"{HEADER}\n{GOOD}\n{GOOD}5\n"))
    assert "ledger.csv, row 2 and ledger.csv, row 3 both have entry_no 1, but differ in column quantity" in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("item_no,stock_cover_days\nA,3\nA,4\n", "row 2 and p.csv, row 3 both have item_no A"),
        ("variant_code,stock_cover_days\nRED,3\n", "row 2: a row cannot have a variant without an item"),
        ("item_no,item_category_code\nA,FOOD\n", "both an item and a category"),
        ("item_no,sales_profile\nA,DEFALT\n", "Did you mean 'DEFAULT'?"),
        ("item_no,stock_cover_days\nA,-3\n", "row 2, column stock_cover_days: cannot use '-3'"),
        ("item_no,reorder_point\nA,-3\n", "row 2, column reorder_point: cannot use '-3'"),
        ("item_no,block_purchase\nA,maybe\n", "row 2, column block_purchase: cannot use 'maybe'"),
    ],
)
def test_bad_parameters_are_refused(file, text, expected):
    assert expected in refusal(calculate, parameters=file(text, "p.csv"))


def test_parameters_of_one_scope_may_fill_different_columns(file):
    rows = file("item_no,stock_cover_days,exclude_from_replenishment\nA,3,\nA,,yes\n")
    assert calculate(parameters=rows).summary.skus == 0


def test_a_tiny_ascii_file_is_not_taken_for_utf_16(tmp_path):
    (tmp_path / "items.csv").write_text("No.\nA\n")
    (read,) = parts_of(TABLES["items"], tmp_path / "items.csv", Reading())
    assert [rows["item_no"].to_pylist() for rows in read()] == [["A"]]


def test_a_workbook_that_lacks_the_table_is_not_an_empty_one(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Item"
    workbook.active.append(["No.", "Description"])
    workbook.create_sheet("Location").append(["Code", "Name"])
    workbook.save(tmp_path / "package.xlsx")
    with pytest.raises(InputError, match="no sheet that holds purchase_lines"):
        parts_of(TABLES["purchase_lines"], tmp_path / "package.xlsx", Reading())
