"""`replen demo` and `replen init`."""

import re
import shlex
import sys
import tomllib
from argparse import Namespace
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path

from cluster import display
from replen_actors.errors import InputError

_DEMO_MARK = ".replen-demo"
_BACKTEST_DAYS = 28
_COVER_OF_THE_AVERAGE = "stock_cover_days=7"
"""The demo orders by a service level, but the average that it is compared with needs a cover."""
_NO_LEAD_TIME = """\
Set lead_time_days under [defaults] in {settings}: the days from an order to its delivery.
Until you do, orders are taken to arrive at once, and are too small.
"""
_SERVICE_STEPS = """\
1. In Entra ID, register an application with a client secret. Give it Business Central's application
   permission API.ReadWrite.All, and grant consent.
2. In Business Central, enable its client id on the page Microsoft Entra Applications, with permission
   to read the tables below.
3. On the page Web Services, publish:
{pages}
4. Set these environment variables:
     BC_TENANT         the tenant's id
     BC_ENVIRONMENT    such as Production
     BC_COMPANY        the company's name
     BC_CLIENT_ID      the application's id
     BC_CLIENT_SECRET  its secret"""
_SQL_STEPS = """\
1. Set these environment variables, each to an SQLAlchemy URL such as postgresql+psycopg://user:password@host/name:
     ERP_DATABASE_URL      Business Central's database, which is only read
     RESULTS_DATABASE_URL  where the first push creates replen_item_quantities, replen_out_of_stock
                           and replen_proposals
2. If the database has several companies, set `company` under [connections.erp].
3. Install Replen with the database's driver: the extra `postgresql` or `sqlserver`, as in
   `pip install ".[postgresql]"`."""


def init(args: Namespace) -> None:
    from replen_actors.tables.inputs import LEDGER, TABLES

    if args.source:
        return _init_from(args.source, args.folder, args.lead_time_days)
    settings, advice = args.folder / "replen.toml", ""
    if not settings.exists():
        advice = _write_settings(settings, "files", args.lead_time_days)
    elif args.lead_time_days is None:
        print(f"Kept {settings} as it is.")
    else:
        raise InputError(f"{settings} exists, and was kept as it is. Set lead_time_days there, under [defaults].")
    (args.folder / "input").mkdir(exist_ok=True)
    print(f"\nPut each table in {args.folder / 'input'} as a file (CSV, Excel, Parquet, JSON) or folder of its name.")
    print(f"Only {LEDGER.name} is required, or else sales_history and stock_on_hand. Columns marked ? are optional.\n")
    for name, table in TABLES.items():
        print(f"{name}\n    {', '.join(column.name + '?' * (not column.required) for column in table.columns)}")
    print(f"\n{advice}Then `replen check`, and `replen run`.")


def _template(name: str) -> str:
    return files("cluster").joinpath(f"templates/{name}.toml").read_text()


def _write_settings(settings: Path, template: str, lead_time: str | None) -> str:
    """Returns lines that say what is still to be set, if anything is."""
    text = _template(template)
    days = _ask_for_lead_time() if lead_time is None else _as_days(lead_time)
    if days is not None:
        text = re.sub(r"(?m)^# lead_time_days = .*", f"lead_time_days = {days}", text)
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(text)
    print(f"Wrote {settings}, with a service level of 95%.")
    return _NO_LEAD_TIME.format(settings=settings) if days is None else ""


def _ask_for_lead_time() -> int | None:
    """None without a terminal, or if the answer is left blank."""
    while sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        try:
            answer = input("How many days does an order usually take to arrive? (Enter to set it later) ").strip()
            return _as_days(answer) if answer else None
        except InputError as error:
            print(error)
        except EOFError:
            print()
            break
    return None


def _as_days(text: str) -> int:
    from replen_actors.planning.demand.periods import MAX_AHEAD_DAYS

    number = re.fullmatch(r"(\d{1,5}) *(d|days?)?", text.strip().lower())
    if not number or int(number[1]) > MAX_AHEAD_DAYS:
        raise InputError(f"The lead time is a whole number of days from 0 to {MAX_AHEAD_DAYS}, and not '{text}'.")
    return int(number[1])


def _init_from(source: str, folder: Path, lead_time: str | None) -> None:
    settings = folder / "replen.toml"
    if settings.exists():
        raise InputError(
            f"{settings} exists, and was kept as it is. Give a new folder with --dir, and copy from there."
        )
    advice = _write_settings(settings, source, lead_time)
    steps = _SQL_STEPS if source == "sql" else _SERVICE_STEPS.format(pages=_pages_to_publish(_template(source)))
    print(f"\n{steps}\n\n{advice}", end="")
    print("Then `replen run pull --dry-run` tries the connection, and `replen run night` pulls, calculates and pushes.")


def _pages_to_publish(text: str) -> str:
    from replen_actors.replication.connectors.odata.metadata import PAGES

    pulls = [each for each in tomllib.loads(text)["subjobs"].values() if each["to"].get("table") in PAGES]
    rows = [("Page", "", "Service name"), *((*PAGES[each["to"]["table"]], each["from"]["table"]) for each in pulls)]
    return "\n".join(f"     {number:<6}{caption:<24}{name}" for number, caption, name in rows)


def demo(args: Namespace) -> int:
    from cluster.cli import main
    from cluster.demo import write_demo

    folder = args.dir or Path("replen-demo")
    if folder.exists() and any(folder.iterdir()) and not (folder / _DEMO_MARK).exists():
        raise InputError(f"{folder} already holds other files. Give the demo a new folder with --dir.")
    write_demo(folder, today := date.today())
    (folder / _DEMO_MARK).touch()
    print(f"Wrote a sample chain to {folder / 'input'}.", flush=True)
    if status := main(["run", "--dir", str(folder), "--allow-shrink"]):
        return status
    _show_results(folder)
    _show_backtest(folder, today)
    return 0


def _show_backtest(path: Path, today: date) -> None:
    """It runs in this process, as the chain is too small to be worth starting Ray again."""
    from cluster.commands.backtesting import print_report
    from replen_actors.planning.backtest.plan import backtest_in_memory
    from replen_actors.settings.backtest import BacktestOptions
    from replen_actors.settings.folder import Folder

    print("\nThe chain has ordered by its average sales until now. Would the forecast have done better?", flush=True)
    tables = {file.stem: file for file in (path / "input").glob("*.csv")}
    chosen = {"from": (today - timedelta(_BACKTEST_DAYS)).isoformat(), "set": _COVER_OF_THE_AVERAGE}
    print_report(backtest_in_memory(tables, Folder.open(path).settings, BacktestOptions.model_validate(chosen), today))


def _show_results(path: Path) -> None:
    from replen_actors.exports.published import open_table
    from replen_actors.settings.folder import Folder

    def rows(table: str) -> list[dict]:
        return open_table(Folder.open(path), table, "", "", None).read_all().to_pylist()

    def named(row: dict) -> tuple[str, str, str]:
        return row["item_no"], f"{names[row['item_no']]} {row['variant_code']}", row["location_code"]

    names = {item["item_no"]: item["description"] for item in rows("items")}
    empty = sorted((sku for sku in rows("item_quantities") if sku["inventory"] <= 0), key=lambda it: -it["daily_sales"])
    print("\nThe fastest sellers that are out of stock:")
    fastest = [(*named(sku), f"{sku['daily_sales']:.1f}") for sku in empty[:5]]
    display.print_table([("Item", "", "Location", "Sells per day"), *fastest])

    proposals = sorted(rows("proposals"), key=lambda row: -(row["cost"] or 0))
    top = [row for kind in ("purchase", "transfer") for row in [it for it in proposals if it["kind"] == kind][:4]]
    print("\nThe largest proposals:")
    lines: list[tuple] = [("Item", "", "Location", "Order", "Quantity", "Cost", "Due")]
    for row in top:
        order, quantity = f"{row['kind']} from {row['source']}", f"{row['quantity'].normalize():f}"
        lines.append((*named(row), order, quantity, f"{row['cost']:,.2f}", row["due_date"]))
    display.print_table(lines)

    shared = sorted((row for row in proposals if 0 < row["quantity"] < row["need"]), key=lambda row: -row["need"])
    steps = [
        *((["explain", *_sku_arguments(row)], "why that much") for row in (shared or top)[:1]),
        (["export", "proposals", "--to", "orders.xlsx"], "a sheet for each vendor and warehouse"),
        (["backtest", "--to-file", "backtest.html"], "the test below over 13 weeks, with a chart"),
        (["up"], "the console, and a run every night"),
    ]
    print("\nTry next:")
    display.print_table([(shlex.join(["replen", *words, "--dir", str(path)]), f"# {why}") for words, why in steps])


def _sku_arguments(row: dict) -> list[str]:
    return [row["item_no"], row["location_code"], *(["--variant", row["variant_code"]] if row["variant_code"] else [])]
