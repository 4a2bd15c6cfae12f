"""What `replen init --from` writes gives the figures that the same chain gives from files."""

import csv
import re
from datetime import date
from decimal import Decimal

import pytest
import sqlalchemy as sa

from cluster.cli import main
from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from tests.support import erp, exports, in_process
from tests.support.odata_server import COMPANY, ODataServer

PAGES = {
    erp.LEDGER: "ReplenItemLedgerEntries",
    "Purchase Line": "ReplenPurchaseLines",
    "Sales Line": "ReplenSalesLines",
    "Transfer Line": "ReplenTransferLines",
    "Assembly Header": "ReplenAssemblyOrders",
    "Assembly Line": "ReplenAssemblyLines",
    "Item": "ReplenItems",
    "Item Unit of Measure": "ReplenItemUnitsOfMeasure",
    "Location": "ReplenLocations",
}
IN_BASE_UNITS = ("Outstanding Qty. (Base)", "Remaining Quantity (Base)", "Qty. per Unit of Measure")
RESULTS = ("item_quantities", "out_of_stock", "proposals")
COVER = "[defaults]\ncalculation_type = 'average_usage'\nstock_cover_days = 5000\n"


def chain():
    def line(number, boxes, quantity="Outstanding Quantity", base="Outstanding Qty. (Base)", **rest):
        own = {"Document Type": "Order", "Document No.": "D1", "Line No.": number, "Type": "Item", "No.": "0070"}
        own |= {"Variant Code": "", "Location Code": "KØGE", "Unit of Measure Code": "BOX"}
        return own | {quantity: boxes, base: boxes * 12} | rest

    remaining = {"quantity": "Remaining Quantity", "base": "Remaining Quantity (Base)"}
    header = {k: v for k, v in line(0, 5, **remaining).items() if k not in ("Document No.", "Line No.", "Type")}
    tables = erp.keyed(exports.CHAIN)
    transfer = {"Document No.": "T1", "Line No.": 1, "Outstanding Quantity": 1, "Derived From Line No.": 0}
    return tables | {
        "Purchase Line": [line(1, 2), line(2, 0), line(3, 1, Type="G/L Account")],
        "Sales Line": [line(1, 3), line(2, 9, **{"Document Type": "Quote"})],
        "Transfer Line": [
            tables["Transfer Line"][0] | transfer,
            tables["Transfer Line"][0] | transfer | {"Line No.": 2, "Derived From Line No.": 1},
        ],
        "Assembly Header": [header | {"No.": "A1", "Item No.": "0070"}],
        "Assembly Line": [line(1, 4, **remaining), line(2, 1, **remaining, Type="Resource")],
        "Item Unit of Measure": [{"Item No.": "0070", "Code": "BOX", "Qty. per Unit of Measure": 12}],
    }


SALE = dict(zip(exports.CHAIN[erp.LEDGER][0], (6, "0070", "", "KØGE", date(2026, 9, 16), "Sale", -7), strict=True))


def succeed(path, job):
    run = in_process.run(path, job, work_date=exports.WORK_DATE)
    assert not run["error"]


def from_files(path, tables):
    (path / "input").mkdir(parents=True, exist_ok=True)
    for table, rows in tables.items():
        (path / "input" / f"{table}.csv").write_text(exports.as_csv([rows[0], *(row.values() for row in rows)]))
    (path / "replen.toml").write_text(COVER)
    succeed(path, "nightly")
    results = {name: open_table(Folder.open(path), name, "", "", None).read_all().to_pylist() for name in RESULTS}
    assert all(results.values())
    assert results["item_quantities"][0]["qty_on_assembly_component"] == 48
    return {name: spelled(rows) for name, rows in results.items()}


def spelled(rows):
    def text(value):
        return f"{value.normalize():f}" if isinstance(value, Decimal) else "" if value is None else str(value)

    return sorted(sorted((name, text(value)) for name, value in row.items()) for row in rows)


def init(path, source, capsys, monkeypatch, **variables):
    assert main(["init", "--from", source, "--dir", str(path)]) == 0
    steps = capsys.readouterr().out
    assert "Set lead_time_days" in steps
    settings = path / "replen.toml"
    settings.write_text(re.sub(r"(?ms)^\[defaults\]$.*?^$", COVER, settings.read_text()))
    for name, value in variables.items():
        assert name in steps
        monkeypatch.setenv(name, value)
    return steps


def test_a_night_from_business_central(tmp_path, capsys, monkeypatch):
    path, tables = tmp_path / "new", chain()
    with ODataServer(page_rows=2) as server:
        own = {f"BC_{key.upper()}": server.connection[key] for key in ("tenant", "client_id", "client_secret")}
        steps = init(
            path, "business-central", capsys, monkeypatch, **own, BC_COMPANY=COMPANY, BC_ENVIRONMENT="Production"
        )
        text = (path / "replen.toml").read_text().replace("https://api.businesscentral.dynamics.com", server.root)
        (path / "replen.toml").write_text(f'{text}\n[entra]\nauthority = "{server.root}"\n')
        for table, name in PAGES.items():
            assert name in steps
            is_in_own_units = table.endswith(("Line", "Header")) and table != "Transfer Line"
            server.publish_standard(name, table, tables[table], without=IN_BASE_UNITS if is_in_own_units else ())
        for _ in range(2):
            server.faults = [None, "expire", None, None, "cut"]
            succeed(path, "night")
            for name, expected in from_files(tmp_path / "files", tables).items():
                assert spelled(csv.DictReader((path / "results" / f"{name}.csv").read_text().splitlines())) == expected
            tables[erp.LEDGER] = [*erp.keyed(exports.CHAIN)[erp.LEDGER], SALE]
            del tables["Sales Line"][0]
            server.publish_standard(PAGES[erp.LEDGER], erp.LEDGER, tables[erp.LEDGER])
            server.publish_standard(PAGES["Sales Line"], "Sales Line", tables["Sales Line"], IN_BASE_UNITS)


def test_a_night_from_sql(tmp_path, capsys, monkeypatch, new_postgresql_url):
    path, tables, source, results = tmp_path / "new", chain(), erp.Erp(new_postgresql_url()), new_postgresql_url()
    init(path, "sql", capsys, monkeypatch, ERP_DATABASE_URL=source.url, RESULTS_DATABASE_URL=results)
    for table, rows in tables.items():
        source.add(table, *rows)

    def compare():
        succeed(path, "night")
        with sa.create_engine(results, poolclass=sa.NullPool).connect() as connection:
            for name, expected in from_files(tmp_path / "files", tables).items():
                assert spelled(connection.execute(sa.text(f"SELECT * FROM replen_{name}")).mappings()) == expected

    compare()
    source.add(erp.LEDGER, SALE)
    source.delete("Sales Line", line_no=1)
    tables[erp.LEDGER].append(SALE)
    del tables["Sales Line"][0]
    compare()


@pytest.mark.parametrize("source", ["business-central", "sql"])
def test_commented_settings_are_valid_and_existing_ones_are_kept(tmp_path, capsys, monkeypatch, source):
    init(tmp_path, source, capsys, monkeypatch)
    text = re.sub(r"(?m)^# ", "", (tmp_path / "replen.toml").read_text())
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "sqlite:///x" if "DATABASE" in name else "json://localhost" if "URL" in name else "x")
    (tmp_path / "replen.toml").write_text(text)
    night = Folder.open(tmp_path).settings.jobs["night"]
    assert night.schedule
    assert night.notify
    assert main(["init", "--from", source, "--dir", str(tmp_path)]) != 0
    assert (tmp_path / "replen.toml").read_text() == text
