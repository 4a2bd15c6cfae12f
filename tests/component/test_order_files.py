import io
from datetime import date, datetime
from decimal import Decimal
from xml.etree import ElementTree
from zipfile import ZipFile

import psutil
import pyarrow as pa
import pytest
from openpyxl import load_workbook

from cluster.cli import main
from replen_actors.errors import InputError
from replen_actors.exports.config_package import write_package
from replen_actors.exports.order_files import write_orders, write_requisition
from replen_actors.exports.workbooks import SheetColumn, open_workbook
from replen_actors.notifications.content import export
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.tables.schemas import schema_of
from tests.support import in_process

DUE = datetime(2026, 9, 21)
HEADER = ("Item", "Variant", "Description", "Quantity", "Unit", "Deliver to", "Due date")
ITEMS = pa.table({"item_no": ["0070"], "description": ["Tea"], "base_unit_of_measure": ["KG"]})
ITEMS = ITEMS.append_column("vendor_no", [["USUAL"]]).append_column("vendor_item_no", [["T-7"]])
NO_ITEMS = schema_of("items").empty_table()


def proposal(source, quantity="6", **rest):
    row = {"item_no": "0070", "variant_code": "", "location_code": "S1", "kind": "purchase", "source": source}
    return row | {"quantity": Decimal(quantity), "need": Decimal(9), "due_date": DUE.date(), "reason": "short"} | rest


def written(write, rows, items=ITEMS, **options):
    write(pa.Table.from_pylist(rows, schema_of("proposals")), items, sink := io.BytesIO(), **options)
    return sink


def sheets(file):
    return {sheet.title: list(sheet.values) for sheet in load_workbook(file)}


def test_each_source_has_a_sheet_and_only_the_planner_sees_reasons():
    rows = [
        proposal("W", "0", kind="transfer", location_code="S3"),
        proposal("W", "2.5", kind="transfer", location_code="S2", variant_code="01"),
        proposal("W", kind="transfer", item_no="9"),
        proposal("W"),
        proposal(""),
    ]
    file = written(write_orders, rows)
    assert list(sheets(file).items()) == [
        ("No vendor", [("Vendor", *HEADER), (None, "0070", None, "Tea", 6, "KG", "S1", DUE)]),
        ("W", [("Vendor", *HEADER), ("W", "0070", None, "Tea", 6, "KG", "S1", DUE)]),
        (
            "From W",
            [
                ("Warehouse", *HEADER),
                ("W", "9", None, None, 6, None, "S1", DUE),
                ("W", "0070", "01", "Tea", 2.5, "KG", "S2", DUE),
            ],
        ),
        (
            "Not ordered (internal)",
            [
                ("Kind", "From", *HEADER[:3], "Need", *HEADER[4:], "Reason"),
                ("transfer", "W", "0070", None, "Tea", 9, "KG", "S3", DUE, "short"),
            ],
        ),
    ]
    sheet = load_workbook(file)["W"]
    assert (sheet.freeze_panes, sheet.print_title_rows, sheet.page_setup.orientation) == ("A2", "$1:$1", "landscape")


def test_sheet_names_are_legal_and_unique():
    names = {
        "'O'NEIL'": "_O'NEIL_",
        "A/B": "A_B",
        "A[]:*?\\\tB": "A_______B",
        "A_B": "A_B (2)",
        "HISTORY": "HISTORY (2)",
        "X" * 30 + "'S": "X" * 30 + "_",
        "Y" * 32: "Y" * 31,
        "Y" * 33: "Y" * 27 + " (2)",
        "a_b": "a_b (3)",
        "😀" * 20: "😀" * 15,
    }
    found = sheets(written(write_orders, [proposal(code) for code in names], NO_ITEMS))
    assert {rows[1][0]: name for name, rows in found.items()} == names


@pytest.mark.parametrize(("write", "cell"), [(write_orders, "B2"), (write_requisition, "E4")])
@pytest.mark.parametrize("text", ["=1+1", "{=A1}", "http://a.example", "1E5", "<r>&</r>"])
def test_text_stays_text(write, cell, text):
    found = load_workbook(written(write, [proposal("V", item_no=text)])).active[cell]
    assert (found.value, found.data_type, found.hyperlink) == (text, "s", None)


def test_only_an_items_usual_vendor_gets_its_vendor_item_no():
    book = load_workbook(written(write_orders, [proposal("USUAL"), proposal("OTHER")]))
    assert [[row[-1] for row in book[name].values] for name in ("USUAL", "OTHER")] == [
        ["Vendor's item", "T-7"],
        ["Due date", DUE],
    ]


def test_a_full_sheet_goes_on_and_no_proposals_give_a_header():
    found = sheets(written(write_orders, [proposal("V", item_no=str(n)) for n in range(4)], sheet_rows=2))
    assert {name: [row[1] for row in rows] for name, rows in found.items()} == {
        "V": ["Item", "0", "1"],
        "V (2)": ["Item", "2", "3"],
    }
    assert sheets(written(write_orders, [], NO_ITEMS)) == {"No orders": [("Vendor", *HEADER)]}
    assert len(sheets(written(write_requisition, [], NO_ITEMS))["Requisition Line"]) == 3


def test_finished_sheets_hold_no_file_open():
    rows, process = pa.table({"a": [1]}), psutil.Process()
    with open_workbook(sink := io.BytesIO()) as workbook:
        before = len(process.open_files())
        for _ in range(50):
            workbook.add([SheetColumn("a", 9)], rows.schema, rows.to_batches())
        assert len(process.open_files()) < before + 10
    assert list(sheets(sink).values()) == [[("a",), (1,)]] * 50


def test_a_requisition_is_read_by_its_xml_map():
    file = written(write_requisition, [proposal("W", "2.5", kind="transfer"), proposal("V"), proposal("V", "0")])
    ((top, _, header, *lines),) = sheets(file).values()
    assert top[:3] == ("REPLEN", "Requisition Line", "246")
    with ZipFile(file) as parts:
        table, maps, links = (
            ElementTree.fromstring(parts.read(f"xl/{name}"))
            for name in ("tables/table1.xml", "xmlMaps.xml", "_rels/workbook.xml.rels")
        )
    assert "xmlMaps.xml" in [link.get("Target") for link in links]
    names = [element.get("name") for element in maps[0][0].findall(".//{*}element")]
    assert names[:5] == ["DataList", "RequisitionLineList", "TableID", "PackageCode", "RequisitionLine"]
    assert table.get("ref") == "A3:O5"
    assert [(column.get("name"), column[0].get("xpath")) for column in table.find("{*}tableColumns")] == [
        (title, f"/DataList/RequisitionLineList/RequisitionLine/{name}")
        for title, name in zip(header, names[5:], strict=True)
    ]
    both = {"WorksheetTemplateName": "REQ.", "JournalBatchName": "REPLEN", "Type": "Item", "No": "0070"}
    both |= {"ActionMessage": "New", "AcceptActionMessage": "true", "LocationCode": "S1", "UnitofMeasureCode": "KG"}
    assert [{name: value for name, value in zip(names[5:], line, strict=True) if value} for line in lines] == [
        both | {"LineNo": 10000, "ReplenishmentSystem": "Purchase", "VendorNo": "V", "Quantity": 6, "DueDate": DUE},
        both
        | {
            "LineNo": 20000,
            "ReplenishmentSystem": "Transfer",
            "Transfer_fromCode": "W",
            "Quantity": 2.5,
            "DueDate": DUE,
        },
    ]


def test_a_package_too_large_for_a_sheet_is_refused():
    with pytest.raises(InputError, match="some locations or items at a time"):
        write_package("P", 1, "Table", pa.table({"No.": pa.repeat(1, 1_048_574)}), io.BytesIO())


def test_exports_and_attachments_take_the_items_of_their_run(tmp_path, capsys):
    (tmp_path / "input").mkdir()
    (tmp_path / "input" / "item_ledger_entries.csv").write_text(
        "item_no,location_code,posting_date,entry_type,quantity\n0070,S1,2026-09-17,Purchase,1\n"
    )
    (tmp_path / "replen.toml").write_text(
        '[defaults]\ncalculation_type = "stock_levels"\nreorder_point = 2\nmaximum_inventory = 5\nvendor_no = "V"'
    )
    runs = []
    for description in (None, "Tea", "Green tea"):
        if description:
            (tmp_path / "input" / "items.csv").write_text(f"item_no,description\n0070,{description}\n")
        runs.append(in_process.run(tmp_path, work_date=date(2026, 9, 18))["run_id"])
    target, folder = tmp_path / "proposals.xlsx", Folder.open(tmp_path)

    def replen(*words):
        return main(["export", *map(str, words), "--dir", str(tmp_path)])

    for run_id, description in zip(runs, (None, "Tea", "Green tea"), strict=True):
        assert replen("proposals", "--to", target, "--run", run_id) == 0
        exported = sheets(target)
        assert exported["V"][1][:5] == ("V", "0070", None, description, 4)
        export(Database.existing(folder), folder, run_id, target)
        assert sheets(target) == exported
    for layout, corner in (("table", "item_no"), ("requisition", "REPLEN"), ("orders", "Vendor")):
        assert replen("proposals", "--to", target, "--layout", layout) == 0
        assert load_workbook(target).active["A1"].value == corner
    for words in (["proposals"], ["proposals", "--to", tmp_path / "a.csv"], ["items", "--to", target]):
        assert replen(*words, "--layout", "orders") == 2
        assert "only for proposals in an Excel file" in capsys.readouterr().err
    assert sheets(target) == exported
    assert not (tmp_path / "a.csv").exists()
