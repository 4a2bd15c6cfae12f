"""One small chain, saved by each route out of Business Central."""

import csv
import gzip
import io
import json
import re
from datetime import date, datetime

from openpyxl import Workbook

WORK_DATE = date(2026, 9, 18)
ENTRY_TYPES = {"Purchase": 0, "Sale": 1, "Negative Adjmt.": 3}
OPTIONS = ENTRY_TYPES | {"Order": 1, "Item": 2, " ": 0, "Inventory": 0, "Service": 1}
NUMBERS = {"Item Ledger Entry": 32, "Purchase Line": 39, "Transfer Line": 5741, "Item": 27, "Location": 14}
CHAIN = {
    "Item Ledger Entry": [
        ["Entry No.", "Item No.", "Variant Code", "Location Code", "Posting Date", "Entry Type", "Quantity"],
        [1, "0070", "", "KØGE", date(2026, 8, 3), "Purchase", 1250],
        [2, "1100", "RED", "KØGE", date(2026, 8, 20), "Purchase", 2.125],
        [3, "1100", "RED", "KØGE", date(2026, 9, 2), "Sale", -2.125],
        [4, "0070", "", "KØGE", date(2026, 9, 14), "Negative Adjmt.", -0.5],
        [5, "FEE", "", "KØGE", date(2026, 9, 15), "Sale", -1],
    ],
    "Purchase Line": [
        [
            *("Document Type", "Document No.", "Line No.", "Type", "No.", "Variant Code", "Location Code"),
            *("Outstanding Qty. (Base)", "Expected Receipt Date", "Drop Shipment", "Description"),
        ],
        ["Order", "P1", 10000, " ", "", "", "", 0, None, False, 'A "note", \\ and more'],
        ["Order", "P1", 20000, "Item", "0070", "", "KØGE", 24, None, False, ""],
        ["Order", "P1", 30000, "Item", "1100", "RED", "KØGE", 3, date(2026, 9, 25), True, ""],
    ],
    "Transfer Line": [
        [
            *("Item No.", "Variant Code", "Transfer-from Code", "Transfer-to Code"),
            *("Outstanding Qty. (Base)", "Qty. in Transit (Base)"),
        ],
        ["1100", "RED", "KØGE", "MAIN", 1, 2],
    ],
    "Item": [["No.", "Type", "Base Unit of Measure"], ["0070", "Inventory", "PCS"], ["FEE", "Service", ""]],
    "Location": [["Code", "Name", "Use As In-Transit"], ["KØGE", "Køge; harbour", False]],
}


def as_csv(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue()


def save_workbook(path, sheets):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def converted(rows, cell):
    return [[cell(value) for value in row] for row in rows]


def clean(folder):
    for table, rows in CHAIN.items():
        (folder / f"{table}.csv").write_text(as_csv(rows), "utf-8")


def open_in_excel(folder):
    def cell(value):
        if isinstance(value, bool):
            return "Yes" if value else "No"
        return 1100 if value == "1100" else "14.09.2026" if value == date(2026, 9, 14) else value

    pages = ("Item Ledger Entries (1)", "Purchase Lines", "Transfer Lines", "Items", "Locations")
    for page, (header, *body) in zip(pages, CHAIN.values(), strict=True):
        body = converted(body[::-1], cell)
        if page == "Purchase Lines":  # in boxes of twelve
            header = [*(name.replace("Qty. (Base)", "Quantity") for name in header), "Unit of Measure Code"]
            body = [[*row[:7], row[7] / 12, *row[8:], "BOX"] for row in body]
        save_workbook(folder / f"{page}.xlsx", {"Sheet1": [[page], [], header, body[0], header, *body[1:]]})
    units = [["Item No.", "Code", "Qty. per Unit of Measure"], ["0070", "BOX", 12]]
    save_workbook(folder / "Item Units of Measure.xlsx", {"Sheet1": units})
    (folder / "~$Items.xlsx").write_bytes(b"\0lock")


def configuration_package(folder):
    def cell(value):
        return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)

    sheets = {
        f"Tabel {n}": [["PACK", "Tabel", str(n)], [], *converted(CHAIN[name], cell)] for name, n in NUMBERS.items()
    }
    save_workbook(folder / "Default18_09_2026.xlsx", sheets)


def sql(folder):
    def cell(value):
        if value is None or isinstance(value, date):
            return f"{value or date(1753, 1, 1)} 00:00:00.000"
        return f"{value:.20f}" if isinstance(value, float) else int(value) if isinstance(value, bool) else value

    for table, (header, *body) in CHAIN.items():
        rows = [[name.replace(".", "_") for name in header], *converted(body, lambda v: OPTIONS.get(v, cell(v)))]
        name = f"Shop Ltd_${table}$437dbf0e-84ff-417a-965d-ed2bb9650972.csv"
        (folder / name).write_text(as_csv(rows, ";"), "cp1252")


def odata(folder):
    def cell(value):
        if value is None or isinstance(value, date):
            return str(value or "0001-01-01")
        return {"Negative Adjmt.": "Negative_x0020_Adjmt_x002E_", " ": "_x0020_"}.get(value, value)

    for table, (header, *body) in CHAIN.items():
        names = [re.sub(r"\W+", "_", name).strip("_") for name in header]
        rows = [{"@odata.etag": "W/1"} | dict(zip(names, row, strict=True)) for row in converted(body, cell)]
        (pages := folder / table.replace(" ", "")).mkdir()
        (pages / "1.json").write_text(json.dumps({"value": rows[:1], "@odata.nextLink": "next"}))
        (pages / "2.json").write_text(json.dumps({"value": rows[1:]}))


def bc2adls(folder):
    def cell(value):
        return (
            f"{datetime.combine(value, datetime.min.time()):%Y-%m-%dT%H:%M:%SZ}" if isinstance(value, date) else value
        )

    for table, (header, *body) in CHAIN.items():
        names = [f"{re.sub(r'[^A-Za-z]', '', name)}-{number}" for number, name in enumerate(header, 1)]
        rows = [[*names, "$Company"], *([*row, "Shop"] for row in converted(body, cell))]
        (parts := folder / "data" / f"{table.replace(' ', '')}-{NUMBERS[table]}").mkdir(parents=True)
        text = as_csv(rows, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL)
        (parts / "part-0.csv.gz").write_bytes(gzip.compress(text.encode()))


ROUTES = [open_in_excel, configuration_package, sql, odata, bc2adls]
