"""A small chain for tests of the store, and ways to look at its files and to damage them."""

from contextlib import closing
from pathlib import Path

from replen_actors.base.storage import Storage
from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.store.catalog import Catalog
from tests.support import in_process

WORK_DATE = "2026-09-18"
_ITEMS = [f"I{number}" for number in range(8)]


def write_input(path, settings=""):
    """Eight items that each need an order. The ledger is in two files."""
    header = "item_no,location_code,posting_date,entry_type,quantity\n"
    bought = [f"{item},S1,2026-08-01,Purchase,{17 * (number + 3) + 1}\n" for number, item in enumerate(_ITEMS)]
    sold = [f"{item},S1,2026-09-{day:02},Sale,-{n + 3}\n" for n, item in enumerate(_ITEMS) for day in range(1, 18)]
    lines = [f"{item},S1,5,2026-09-19\n" for item in _ITEMS]
    files = {
        "input/item_ledger_entries/bought.csv": header + "".join(bought),
        "input/item_ledger_entries/sold.csv": header + "".join(sold),
        "input/purchase_lines.csv": "item_no,location_code,outstanding_quantity,expected_receipt_date\n"
        + "".join(lines),
        "input/items.csv": "item_no,vendor_no\n" + "".join(f"{item},V1\n" for item in _ITEMS),
        "replen.toml": f"{settings}\ndefaults.calculation_type = 'average_usage'\ndefaults.stock_cover_days = 14\n",
    }
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)


def night(path, **options):
    run = in_process.run(path, work_date=WORK_DATE, **options)
    assert (run["status"], run["error"]) == ("finished", None)
    return run


def orders(path, run_id=None):
    rows = open_table(Folder.open(path), "proposals", "", "", run_id).read_all().to_pylist()
    assert rows
    return rows


def current_files(path):
    """The data files and indexes of the current tables, in an order that does not depend on their random names."""
    folder = Folder.open(path)
    with closing(Database(folder.database_url)) as database:
        tables = Catalog(database, Storage(folder.store)).current()
    names = [name for manifest in tables.values() for file in manifest.files for name in (file.path, file.index_path)]
    return [file for name in names if (file := Path(folder.store, name)).exists()]


def flip(file, bit):
    with file.open("r+b") as opened:
        opened.seek(bit // 8)
        (byte,) = opened.read(1)
        opened.seek(bit // 8)
        opened.write(bytes([byte ^ (1 << bit % 8)]))
