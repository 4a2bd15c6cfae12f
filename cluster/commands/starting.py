"""`replen demo` and `replen init`."""

import shlex
from argparse import Namespace
from datetime import date
from importlib.resources import files
from pathlib import Path

from cluster import display
from replen_actors.errors import InputError

_DEMO_MARK = ".replen-demo"


def init(args: Namespace) -> None:
    from replen_actors.inputs.tables import LEDGER, TABLES

    (args.folder / "input").mkdir(parents=True, exist_ok=True)
    settings = args.folder / "replen.toml"
    if settings.exists():
        print(f"Kept {settings} as it is.")
    else:
        settings.write_text(files("cluster").joinpath("template.toml").read_text())
        print(f"Wrote {settings}.")
    print(f"\nPut each table in {args.folder / 'input'} as a file (CSV, Excel, Parquet, JSON) or folder of its name.")
    print(f"Only {LEDGER.name} is required. Columns marked ? are optional.\n")
    for name, table in TABLES.items():
        print(f"{name}\n    {', '.join(column.name + '?' * (not column.required) for column in table.columns)}")
    print("\nThen `replen check`, and `replen run`.")


def demo(args: Namespace) -> int:
    from cluster.cli import main
    from cluster.demo import write_demo

    folder = args.dir or Path("replen-demo")
    if folder.exists() and any(folder.iterdir()) and not (folder / _DEMO_MARK).exists():
        raise InputError(f"{folder} already holds other files. Give the demo a new folder with --dir.")
    write_demo(folder, date.today())
    (folder / _DEMO_MARK).touch()
    print(f"Wrote a sample chain to {folder / 'input'}.", flush=True)
    if status := main(["run", "--dir", str(folder), "--allow-shrink"]):
        return status
    _show_empty_shelves(folder)
    print(f"\nFor all the figures: replen export item_quantities --dir {shlex.quote(str(folder))}")
    return 0


def _show_empty_shelves(path: Path) -> None:
    from replen_actors.jobs.published import open_table
    from replen_actors.settings.folder import Folder

    def rows(table: str) -> list[dict]:
        return open_table(Folder.open(path), table, "", "", None).read_all().to_pylist()

    names = {item["item_no"]: item["description"] for item in rows("items")}
    empty = sorted(
        (sku for sku in rows("item_quantities") if sku["inventory"] <= 0), key=lambda sku: -sku["daily_sales"]
    )
    print("\nThe fastest sellers that are out of stock:")
    display.print_table(
        [("Item", "", "Location", "Sells per day", "Expected")]
        + [
            (
                sku["item_no"],
                f"{names[sku['item_no']]} {sku['variant_code']}",
                sku["location_code"],
                f"{sku['daily_sales']:.1f}",
                f"{sku['effective_inventory'] - sku['inventory']:.0f}",
            )
            for sku in empty[:8]
        ]
    )
