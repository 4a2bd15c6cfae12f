"""`replen schedules`."""

import json
import time
from argparse import Namespace
from typing import Any

from cluster.client import ServiceFiles
from cluster.display import print_table
from replen_actors.errors import NotFound
from replen_actors.queue.schedules import upcoming
from replen_actors.settings.folder import FILE_NAME, Folder
from replen_actors.state.database import Database


def _row(each: dict[str, Any]) -> tuple[object, ...]:
    plan = ", ".join(f"{key} {value}" for key, value in each["schedule"].items())
    times = [moment[:19].replace("T", " ").removesuffix(":00") for moment in each["next"]]
    if each["overdue"]:
        times[0] += " (overdue)"
    return each["job"], plan, ", ".join(times) or "ended", "" if each["runs_left"] is None else each["runs_left"]


def schedules(args: Namespace) -> None:
    folder = Folder.without_secrets(args.folder)
    try:
        database = Database.existing(folder)
    except NotFound:
        database = None
    found, is_up = upcoming(database, folder, time.time()), ServiceFiles(folder.path).read() is not None
    if args.json:
        print(json.dumps({"service_up": is_up, "schedules": found}, indent=2))
    elif not found:
        print(f'No job in {FILE_NAME} has a schedule. One looks like: schedule = {{ cron = "0 2 * * *" }}')
    else:
        print_table([("Job", "Schedule", "Next", "Runs left"), *map(_row, found)])
        zone = folder.settings.time_zone or "this machine's time zone"
        service = "The service is up." if is_up else "The service is down, and nothing runs until `replen up`."
        print(f"Times are in {zone}. {service}")
