"""End this process when its Ray is lost. A call to a lost Ray may wait for ever, so raising an error would not do."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from cluster.runtime import scratch

CHECK_SEC = 5
"""How long a check waits for an answer."""
_TICK_SEC = 1
_ROUND_SEC = 2
_FROZEN_TICKS = 10
_SILENT_TICKS = 45
"""This leaves Ray the time to replace an actor, and still ends the process within a minute."""
_STARTING_TICKS = 300


class Watchdog:
    """Watches Ray from two threads, and exits with status 1 if it is lost for good.

    One thread goes round the checks, any of which may hang. The other never calls Ray, and decides. It counts its own
    ticks and reads no clock, so a machine that was suspended does not seem to have fallen silent.
    """

    def __init__(self, own_folder: Path | None = None, ended: Callable[[], list[str]] = list) -> None:
        """For a Ray that this process started, `ended` names those of its processes that nothing would replace."""
        self._own_folder, self._ended = own_folder, ended
        self._checks: dict[str, Callable[[], object]] = {}
        self._when_well: Callable[[float], None] = lambda began: None
        self._awaited = "Ray"
        self._silent_ticks = 0
        self._is_starting, self._starting_ticks = False, 0
        self._frozen_ticks: Counter[psutil.Process] = Counter()
        self._is_stopping, self._over = False, threading.Event()
        self._checking = threading.Lock()

    def start(self, checks: dict[str, Callable[[], object]]) -> None:
        """Each check is named for what it asks, and raises if there is no answer."""
        self._checks = checks
        for loop in (self._check_again_and_again, self._decide):
            threading.Thread(target=loop, name="watchdog", daemon=True).start()

    def expect_service(self) -> None:
        """Limit the time from now until `watch_service`."""
        self._is_starting = True

    def watch_service(self, check: Callable[[], object], when_well: Callable[[float], None]) -> None:
        """`when_well` is told when each round of checks began, if it found nothing wrong."""
        self._checks = self._checks | {"Ray Serve": check}
        self._when_well, self._is_starting = when_well, False

    def expect_shutdown(self) -> None:
        """From now on processes are meant to end, and only a shutdown that hangs is a fault."""
        with self._checking:  # a check must not call Ray while it shuts down
            self._is_stopping, self._silent_ticks = True, 0

    def stop(self) -> None:
        self._over.set()

    def _check_again_and_again(self) -> None:
        while True:
            began, when_well = time.time(), self._when_well
            with self._checking, suppress(Exception):  # whatever went wrong, the round does not count
                if self._is_stopping:
                    return
                for name, check in self._checks.items():
                    self._awaited = name
                    check()
                self._silent_ticks = 0
                if not self._ended() and not self._frozen():
                    when_well(began)
            time.sleep(_ROUND_SEC)

    def _decide(self) -> None:
        while not self._over.wait(_TICK_SEC):
            self._kill_long_frozen()
            self._silent_ticks += 1
            if not self._is_stopping and (ended := self._ended()):
                self._give_up(f"Ray has lost its {' and '.join(ended)}")
            if self._silent_ticks > _SILENT_TICKS:
                what = "Ray" if self._is_stopping else self._awaited
                self._give_up(f"{what} has not answered for {_SILENT_TICKS * _TICK_SEC} s")
            self._starting_ticks += self._is_starting
            if self._starting_ticks > _STARTING_TICKS:
                self._give_up(f"The API was not ready after {_STARTING_TICKS * _TICK_SEC} s")

    def _frozen(self) -> list[psutil.Process]:
        """The processes of our own Ray that a signal has stopped."""
        if not self._own_folder:
            return []
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.status() == psutil.STATUS_STOPPED and scratch.belongs_to(process, self._own_folder):
                    found.append(process)
        return found

    def _kill_long_frozen(self) -> None:
        """Ray takes minutes to give up on a frozen process, but notices a dead one at once."""
        self._frozen_ticks = Counter({process: self._frozen_ticks[process] + 1 for process in self._frozen()})
        for process, ticks in self._frozen_ticks.items():
            if ticks >= _FROZEN_TICKS:
                with suppress(psutil.Error):
                    process.kill()

    def _give_up(self, why: str) -> None:
        try:
            with suppress(OSError):
                os.write(2, f"Error: {why}, so Replen stops. No published result is lost. Start it again.\n".encode())
            if self._own_folder:
                scratch.remove(self._own_folder)
        finally:
            os._exit(1)
