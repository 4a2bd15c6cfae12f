"""Turn Ctrl-C, SIGTERM and SIGHUP into a flag, so that a command can end in good order."""

import signal
import time


class Interrupt:
    """Catches the signals from the moment it is made. `happened` says whether one has arrived."""

    def __init__(self) -> None:
        self.happened = False
        self.catch()

    def catch(self) -> None:
        """Call again after Ray has started, as it replaces the handler of SIGTERM."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it
                signal.signal(number, self._note)

    def wait(self) -> None:
        while not self.happened:
            time.sleep(0.1)

    def _note(self, *_: object) -> None:
        self.happened = True
