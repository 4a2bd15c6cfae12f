"""Commands that start and stop the service."""

import json
import os
import signal
import sys
import time
from argparse import Namespace
from contextlib import suppress
from typing import Any

from cluster.client import ServiceFiles
from replen_actors.errors import ReplenError
from serve.addresses import LOOPBACK, exposure

_STOP_SEC = 60


def up(args: Namespace) -> None:
    from cluster.runtime.service import serve_forever, start_in_background
    from replen_actors.auth.tokens import LIFE_SEC, LINK, sign_in_link

    def announce(found: dict[str, Any]) -> None:
        shown = {name: found.get(name) for name in ("url", "console_url", "dashboard_url", "pid")}
        if args.foreground and not args.json and not sys.stdout.isatty():  # this is a log, which others may read
            console = f"{shown['url']}/console (`replen up` in a terminal prints a sign-in link)"
        else:
            minutes = LIFE_SEC[LINK] // 60
            shown["console_url"] = sign_in_link(args.folder, str(shown["url"]), time.time())
            console = f"{shown['console_url']}\n{'':17}This link signs you in once, within the next {minutes} minutes."
        lines = (
            f"The service is up.\n  Console        {console}\n"
            f"  API            {shown['url']}\n  Ray dashboard  {shown['dashboard_url']}"
        )
        if warning := exposure(found.get("host", LOOPBACK)):
            print(f"Warning: {warning}", file=sys.stderr)
        print(json.dumps(shown) if args.json else lines, flush=True)

    if args.foreground:
        serve_forever(args.folder, args.host, args.port, args.dashboard_port, announce)
    else:
        announce(start_in_background(args.folder, args.host, args.port, args.dashboard_port))


def down(args: Namespace) -> None:
    files = ServiceFiles(args.folder)
    if (pid := files.owner()) is None:
        return print("The service is not up.")
    os.kill(pid, signal.SIGTERM)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)  # a frozen process would not act on it
    deadline = time.monotonic() + _STOP_SEC
    while files.owner() == pid:
        if time.monotonic() > deadline:
            raise ReplenError(f"The service (process {pid}) has not stopped after {_STOP_SEC} s. See {files.log}.")
        time.sleep(0.05)
    return print("The service is down.")
