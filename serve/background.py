"""What the service does of its own accord: start runs, keep schedules, notify, and serve activities."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from replen_actors.actors.dispatcher import POLL_SEC, Dispatcher
from replen_actors.base.home import home_of
from replen_actors.errors import ReplenError
from replen_actors.explanations.warm_up import warm_up
from replen_actors.notifications.sending import send_due
from replen_actors.queue.schedules import queue_due
from serve.state import Service

logger = logging.getLogger("ray.serve")


def start(service: Service, dispatcher: Dispatcher) -> None:
    _keep_warnings(home_of(service.config.path) / "service.log")

    def keep_schedules() -> None:
        if queue_due(service.database, service.last_good_folder(), time.time()):
            dispatcher.wake.set()

    def notify() -> None:
        send_due(service.database, service.last_good_folder(), time.time())

    threading.Thread(target=warm_up, name="warm-up", daemon=True).start()
    _repeat("dispatcher", dispatcher.step, POLL_SEC, dispatcher.wake)
    _repeat("scheduler", keep_schedules, 1, threading.Event())
    _repeat("notifier", notify, 1, threading.Event())
    _repeat(
        "activities", lambda: service.activities.step(service.last_good_folder()), POLL_SEC, service.activities.wake
    )


def _keep_warnings(path: Path) -> None:
    """Ray's own log files are removed with the service."""
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setLevel(logging.WARNING)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)


def _repeat(name: str, step: Callable[[], None], every_sec: float, wake: threading.Event) -> None:
    def loop() -> None:
        said = None
        while True:
            try:
                step()
                said = None
            except Exception as error:  # one bad step must not stop it for good
                if said != (said := str(error)):
                    logger.warning("The %s tries again: %s", name, error, exc_info=not isinstance(error, ReplenError))
            wake.wait(every_sec)
            wake.clear()

    threading.Thread(target=loop, name=name, daemon=True).start()
