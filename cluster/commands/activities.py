"""The command that shows how activities stand."""

import json
from argparse import Namespace

from cluster.display import print_table

_FAILED_SHOWN = 10


def activities(args: Namespace) -> None:
    from replen_actors.jobs.activities import views
    from replen_actors.settings.folder import Folder
    from replen_actors.state.database import Database

    folder = Folder.without_secrets(args.folder)
    database = Database.existing(folder)
    by_kind, failed = views.counts_by_kind(database), views.failed(database, _FAILED_SHOWN)
    held_up = views.held_up(database) | views.undefined(by_kind, folder.settings.activities)
    if args.json:
        shown = {"counts": views.counts(database), "kinds": by_kind, "held_up": held_up, "failed": failed}
        return print(json.dumps(shown, indent=2))
    if not by_kind:
        return print("There are no activities. POST /api/v1/activities queues them.")
    rows = [(kind, *(f"{number:,}" for number in numbers.values())) for kind, numbers in by_kind.items()]
    print_table([("Kind", *(status.capitalize() for status in views.STATUSES)), *rows])
    for kind, why in held_up.items():
        print(f"\n{kind} cannot start. {_line(why)}")
    if failed:
        print("\nThe last that failed:")
        rows = [(str(each["id"]), each["kind"], _line(each["key"] or ""), _line(each["error"])) for each in failed]
        print_table([("Id", "Kind", "Key", "Error"), *rows])


def _line(text: str) -> str:
    """Blank out control characters. The API's callers choose this text, and must not steer the terminal with it."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:300])
