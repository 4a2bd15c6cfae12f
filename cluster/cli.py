"""The `replen` command: its arguments, and how errors become exit statuses."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from replen_actors.errors import InputError, ReplenError

_PRIORITIES = ("high", "normal", "low")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="replen", description="Nightly replenishment figures in seconds, on Ray.")
    folder_help = "the folder to work on (default: $REPLEN_DIR, else the current one)"
    parser.add_argument("--dir", type=Path, default=os.environ.get("REPLEN_DIR") or None, help=folder_help)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def subparser(group: Any, name: str, about: str) -> argparse.ArgumentParser:
        own = group.add_parser(name, help=about, description=about)
        own.add_argument("--dir", type=Path, default=argparse.SUPPRESS, help=folder_help)
        return own

    def command(name: str, module: str, about: str, json: bool = False, group: Any = commands) -> Any:
        own = subparser(group, name, about)
        own.set_defaults(call=(module, name))
        if json:
            own.add_argument("--json", action="store_true", help="print the result as JSON")
        return own

    command("demo", "starting", "write a sample chain to ./replen-demo, run it and show the result")
    init = command("init", "starting", "write a commented replen.toml and say which files input/ takes")
    init.add_argument("--from", dest="source", choices=("business-central", "sql"), help="pull from the ERP instead")
    init.add_argument("--lead-time-days", metavar="N", help="from an order to its delivery (default: ask)")
    command("check", "checking", "read settings and input without Ray, and say what is wrong")

    run = command("run", "running", "run a job and wait for it", json=True)
    run.add_argument("job", nargs="?", default="nightly", help="default: nightly")
    run.add_argument("--work-date", metavar="YYYY-MM-DD", help="the day to calculate (default: today)")
    run.add_argument("--items", metavar="FILTER", help="only these items, as in 1000..1999|2500")
    run.add_argument("--workers", type=int, metavar="N", help="the number of linked jobs")
    run.add_argument("--arg", action="append", default=[], metavar="NAME=VALUE", help="set one of the job's args")
    run.add_argument("--allow-shrink", action="store_true", help="accept input that looks like an accident")
    run.add_argument("--dry-run", action="store_true", help="only count what subjobs would add, update and delete")
    run.add_argument("--reconcile", action="store_true", help="have subjobs compare all rows, and mend the differences")
    run.add_argument("--start-at", metavar="TIME", help="not before this time, as in 2027-01-31T02:00")
    run.add_argument("--priority", choices=_PRIORITIES)
    run.add_argument("--group", help="in place of the job's own")
    run.add_argument("--notify", action="append", default=[], metavar="URL", help="tell this Apprise address the end")
    run.add_argument("--detach", action="store_true", help="queue the run with the service, and do not wait")

    backtest = command("backtest", "backtesting", "replay past nights, to compare ways of ordering", json=True)
    backtest.add_argument("--from", dest="first", metavar="YYYY-MM-DD", help="default: 13 weeks before the last day")
    backtest.add_argument("--to", dest="last", metavar="YYYY-MM-DD", help="default: the last whole day of sales")
    backtest.add_argument("--items", default="", metavar="FILTER", help="only these items")
    backtest.add_argument("--locations", default="", metavar="FILTER", help="count only these locations")
    set_help = "try another value in [defaults], as in lead_time_days=3"
    backtest.add_argument("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help=set_help)
    backtest.add_argument("--workers", type=int, metavar="N", help="the number of linked jobs")
    backtest.add_argument("--to-file", type=Path, metavar="FILE", help="also write the report as an .html page")

    status = command("status", "running", "show one run", json=True)
    status.add_argument("run", nargs="?", help="default: the latest")
    status.add_argument("--watch", action="store_true", help="follow the run until it ends")

    history = command("history", "running", "list past runs and their statistics", json=True)
    history.add_argument("job", nargs="?", help="default: all jobs")
    history.add_argument("--limit", type=int, default=50, metavar="N", help="how many runs to list (default: 50)")
    command("cancel", "running", "cancel a run", json=True).add_argument("run")

    export = command("export", "exporting", "write a table as CSV on standard output, or to a file")
    export.add_argument("table", help="proposals, forecasts, item_quantities, out_of_stock, or an input table")
    export.add_argument("--to", type=Path, metavar="FILE", help="an .xlsx, .csv, .tsv, .parquet, .json or .jsonl file")
    export.add_argument("--items", default="", metavar="FILTER")
    export.add_argument("--locations", default="", metavar="FILTER")
    export.add_argument("--run", help="the table as this run left it")
    export.add_argument("--layout", choices=("orders", "requisition", "table"), help="of proposals in an .xlsx file")

    explain = command("explain", "explaining", "show the arithmetic behind one SKU's numbers", json=True)
    explain.add_argument("item")
    explain.add_argument("location")
    explain.add_argument("--variant", default="")

    compare = command("compare", "exporting", "set LS Central's Replen. Item Quantity beside ours")
    compare.add_argument("file", type=Path, help="its export, in any form that input/ takes")
    compare.add_argument("--to", type=Path, metavar="FILE", help="also write every difference to this file")
    compare.add_argument("--run", help="compare with the figures of this run")

    up = command("up", "serving", "start the service, and return once it is ready", json=True)
    up.add_argument("--host", default="127.0.0.1", help="of the API; any other is open to the network, without TLS")
    up.add_argument("--port", type=int, help="of the API (default: 8000, or any free one)")
    up.add_argument("--dashboard-port", type=int, help="of the Ray dashboard (default: 8265, or any free one)")
    up.add_argument("--foreground", action="store_true", help="stay in this process, for systemd and containers")
    command("down", "serving", "stop this folder's service")

    backup = command("backup", "backing_up", "copy the store and the state database, even while the service runs")
    backup.add_argument("to", type=Path, metavar="BACKUP", help="a new or empty folder")
    restore = command("restore", "backing_up", "check a backup, and make it this folder's store and state database")
    restore.add_argument("source", type=Path, metavar="BACKUP", help="a folder that `replen backup` made")
    restore.add_argument("--replace", action="store_true", help="give up what the store and the database hold now")
    restore.add_argument("--dry-run", action="store_true", help="only check that the backup is whole and sound")

    queue = subparser(commands, "queue", "see and change what waits to run")
    actions = queue.add_subparsers(metavar="ACTION", required=True)
    command("list", "queueing", "list the entries in the order of their turns", json=True, group=actions)
    command("hold", "queueing", "keep an entry from starting", json=True, group=actions).add_argument("entry")
    command("release", "queueing", "let a held entry start", json=True, group=actions).add_argument("entry")
    priority = command("priority", "queueing", "change an entry's priority", json=True, group=actions)
    priority.add_argument("entry")
    priority.add_argument("priority", choices=_PRIORITIES)
    triggers = command("triggers", "replicating", "print the SQL that keeps a subjob's change log")
    triggers.add_argument("subjob")
    command("schedules", "scheduling", "list the schedules and their next times", json=True)
    command("activities", "activities", "count the activities, and list the last that failed", json=True)

    actions = subparser(commands, "users", "manage the job queue users").add_subparsers(metavar="ACTION", required=True)
    add = command("add", "users", "add a user, and show its credentials once", json=True, group=actions)
    add.add_argument("name")
    add.add_argument("--description", default="")
    add.add_argument("--notify", metavar="URL", help="an Apprise address that hears how the user's runs end")
    command("list", "users", "list the users", json=True, group=actions)
    command("remove", "users", "remove a user, and lock it out at once", group=actions).add_argument("name")
    test = command("test", "users", "get a token, and call the service with it", json=True, group=actions)
    test.add_argument("name", nargs="?", help="default: all users")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(arguments)
    module, name = args.call
    args.folder = args.dir or Path()
    try:
        status: int | None = getattr(import_module(f"cluster.commands.{module}"), name)(args)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:  # as with `replen export … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ReplenError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
