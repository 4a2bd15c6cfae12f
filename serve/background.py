"""What the service does of its own accord: start runs, keep schedules, notify, and serve activities."""

import logging
import threading
import time
from collections.abc import Callable

from replen_actors.actors.dispatcher import POLL_SEC, Dispatcher
from replen_actors.base.logs import log_to
from replen_actors.errors import ReplenError
from replen_actors.explanations.warm_up import warm_up
from replen_actors.notifications.sending import send_due
from replen_actors.queue.schedules import queue_due
from serve.state import Service

logger = logging.getLogger(__name__)


def start(service: Service, dispatcher: Dispatcher) -> None:
    """Start a thread for each of these duties. They run for as long as the replica lives."""
    log_to(service.config.path, is_service=True)

    def keep_schedules() -> None:
        if queue_due(service.database, service.last_good_folder(), time.time()):
            dispatcher.wake.set()

    def notify() -> None:
        send_due(service.database, service.last_good_folder(), time.time())

    def serve_activities() -> None:
        service.activities.step(service.last_good_folder())

    threading.Thread(target=warm_up, name="warm-up", daemon=True).start()
    _repeat("dispatcher", dispatcher.step, POLL_SEC, dispatcher.wake)
    _repeat("scheduler", keep_schedules, 1, threading.Event())
    _repeat("notifier", notify, 1, threading.Event())
    _repeat("activities", serve_activities, POLL_SEC, service.activities.wake)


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
