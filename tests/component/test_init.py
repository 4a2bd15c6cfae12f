"""`replen init` starts a folder that orders by a service level, and asks for the lead time."""

import os
import pty
import subprocess
import sys

import pytest

from cluster.cli import main
from replen_actors.settings.folder import Folder

INIT = [sys.executable, "-m", "cluster", "init", "--dir"]


def terms(path):
    defaults = Folder.open(path).settings.defaults
    return defaults.calculation_type, defaults.service_level_percent, defaults.lead_time_days


def test_the_lead_time_is_an_option(tmp_path, capsys):
    assert main(["init", "--dir", str(tmp_path), "--lead-time-days", "4"]) == 0
    assert terms(tmp_path) == ("forecast", 95, 4)
    assert "Set lead_time_days" not in capsys.readouterr().out
    assert main(["init", "--dir", str(tmp_path), "--lead-time-days", "5"]) == 2
    assert terms(tmp_path) == ("forecast", 95, 4)


@pytest.mark.parametrize("days", ["-1", "2.5", "a week", "9999"])
def test_a_bad_lead_time_writes_nothing(tmp_path, capsys, days):
    assert main(["init", "--dir", str(tmp_path), f"--lead-time-days={days}"]) == 2
    assert "a whole number of days" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_without_a_terminal_it_says_what_to_set_and_does_not_wait(tmp_path):
    with subprocess.Popen([*INIT, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.wait(120) == 0
        assert "Set lead_time_days under [defaults]" in process.stdout.read()
    assert terms(tmp_path) == ("forecast", 95, None)


@pytest.mark.parametrize(("typed", "days"), [("soon\n6 days\n", 6), ("\n", None), ("\x04", None)])
def test_on_a_terminal_it_asks(tmp_path, typed, days):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "r+b", 0) as screen, open(terminal, "r+b", 0):
        with subprocess.Popen([*INIT, tmp_path], stdin=terminal, stdout=terminal, stderr=terminal) as process:
            shown = b""
            while b"How many days" not in shown:
                shown += screen.read(4096)
            os.write(keyboard, typed.encode())
            while b"replen run" not in shown:
                shown += screen.read(4096)
        assert process.returncode == 0
    assert terms(tmp_path) == ("forecast", 95, days)
