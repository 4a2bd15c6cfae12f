"""The service is up or it is gone, whichever of Ray's processes is killed or frozen."""

import json
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.e2e.test_service import DAY, write_ledger
from tests.support import faults
from tests.support.processes import wait_for

pytestmark = pytest.mark.slow
HOW = pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])


def family(folder):
    """Ray's agents overwrite their environment, so `Folder.processes` finds only their parents."""
    found = set(folder.processes())
    for process in list(found):
        with suppress(psutil.NoSuchProcess):
            found.update(process.children())
    return found


def find(folder, name):
    for process in family(folder):
        with suppress(psutil.NoSuchProcess):
            if name in process.name():
                return process
    return None


def scratch_of(folder):
    return Path(find(folder, "raylet").environ()["HOME"])


def in_foreground(folder):
    service = folder.start("up", "--foreground", "--json")
    folder.service = json.loads(service.stdout.readline())
    return service


@HOW
@pytest.mark.parametrize("name", ["raylet", "gcs_server", "DashboardAgent", "RuntimeEnvAgent"])
def test_the_service_exits_without_a_process_that_nothing_replaces(folder, name, how):
    service = in_foreground(folder)
    scratch, started = scratch_of(folder), family(folder)
    find(folder, name).send_signal(how)
    waiting = [folder.start("status"), folder.start("run")]
    assert service.wait(60) == 1
    assert "Error: Ray" in service.stderr.read()
    for command in waiting:
        assert "Traceback" not in command.communicate(timeout=60)[1]
    wait_for(lambda: not any(map(faults.is_alive, started)), 10)
    assert not scratch.exists()


@HOW
def test_the_service_replaces_the_actors_of_serve(folder, how):
    write_ledger(folder)
    service = in_foreground(folder)
    for name in ("ProxyActor", "ServeController", "ServeReplica"):
        (lost := find(folder, name)).send_signal(how)
        assert folder.json("up")["pid"] == service.pid
        assert not faults.is_alive(lost)
        assert folder.json("run", "--work-date", DAY)["status"] == "finished"


def test_up_starts_a_new_service_in_place_of_one_that_is_lost(folder):
    write_ledger(folder)
    first = folder.up()
    find(folder, "raylet").kill()
    assert folder.up()["pid"] != first["pid"]
    assert folder.json("run", "--work-date", DAY)["status"] == "finished"


def test_the_next_start_tidies_up_after_a_killed_service(folder):
    write_ledger(folder)
    service = psutil.Process(folder.up()["pid"])
    scratch, left = scratch_of(folder), family(folder)
    held = folder.json("run", "--detach", "--start-at", "2100-01-01T00:00")
    for process in left:  # so that none of them can tidy up
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    service.kill()
    wait_for(lambda: not faults.is_alive(service))
    assert "replen up" in folder.replen("status", held["run_id"], "--watch", status=1).stderr
    folder.replen("run", "--work-date", DAY)
    assert not scratch.exists()
    wait_for(lambda: not any(map(faults.is_alive, left)), 10)


def test_a_run_without_the_service_ends_when_its_ray_is_lost(folder):
    faults.write_input(folder)
    with faults.hanging(folder.input / faults.LEDGER):
        command = folder.start("run", "--work-date", faults.TONIGHT)
        wait_for(lambda: find(folder, "ray::"))
        wait_for(lambda: folder.json("status")["status"] == "running")
        find(folder, "raylet").kill()
        assert command.wait(60) == 1
    assert folder.json("status")["cause"] == "interrupted"
