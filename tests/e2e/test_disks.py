"""The store on a disk that is nearly full, or read-only."""

import errno
import os
import shutil
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest

from replen_actors.base.storage import Storage
from replen_actors.errors import DiskFull
from replen_actors.ingest.cleaning import clean_rows
from replen_actors.store.files import write_file
from replen_actors.tables.inputs import TABLES
from tests.support import in_process
from tests.support.processes import wait_for
from tests.support.small_store import WORK_DATE, night, orders, write_input


@pytest.fixture
def small_disk(folder):
    folder.store.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder.store], capture_output=True)
    if mounted.returncode and not os.environ.get("CI"):
        pytest.skip(f"mounting a tmpfs is not allowed here: {mounted.stderr.decode().strip()}")
    assert mounted.returncode == 0, mounted.stderr
    yield
    subprocess.run(["umount", "--lazy", folder.store], check=True)


def leave_free(folder, room):
    filler = folder.store / "filler"
    with filler.open("ab", buffering=0) as sink, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        while True:
            sink.write(bytes(1 << 16))
    os.truncate(filler, filler.stat().st_size - room)
    return filler


def test_a_full_disk_fails_clearly_and_keeps_the_last_results(folder, small_disk):
    write_input(folder.path)
    night(folder.path)
    expected = orders(folder.path)
    for room in (0, 150_000):
        filler = leave_free(folder, room)
        assert "disk is full" in folder.replen("run", "--work-date", WORK_DATE, status=1).stderr
    leave_free(folder, 2_000_000)
    assert "disk is full" in in_process.run(folder.path, work_date=WORK_DATE)["error"]
    filler.unlink()
    assert orders(folder.path) == expected
    night(folder.path)


def test_a_disk_that_fills_up_during_a_run_ends_it_without_retries_and_gets_its_space_back(folder, small_disk):
    write_input(folder.path)
    tasks = []

    def fill_before_the_third(task):
        tasks.append(task)
        if len(tasks) == 3:
            leave_free(folder, 2_000_000)

    run = in_process.run(folder.path, before=fill_before_the_third, work_date=WORK_DATE)
    assert (run["cause"], len(tasks)) == ("disk_full", 3)
    assert [file.name for file in folder.store.rglob("part-*")] == []


def test_a_file_that_does_not_fit_is_removed(folder, small_disk):
    rows = clean_rows(TABLES["items"], pa.table({"item_no": [f"{n:020}" for n in range(700_000)]}), "items.csv", 2)
    with pytest.raises(DiskFull):
        write_file(Storage(str(folder.store)), "items", rows)
    assert list(folder.store.rglob("part-*")) == []


@pytest.mark.slow
def test_the_service_ends_a_queued_run_on_a_full_disk_and_carries_on_afterwards(folder, small_disk):
    write_input(folder.path)
    folder.up()
    folder.replen("run", "--work-date", WORK_DATE)
    soon = (datetime.now() + timedelta(seconds=4)).isoformat(timespec="seconds")
    queued = folder.json("run", "--work-date", WORK_DATE, "--start-at", soon, "--detach")["run_id"]
    filler = leave_free(folder, 0)
    assert "disk is full" in wait_for(lambda: folder.json("status", queued, status=None)["error"])
    leave_free(folder, 150_000)
    assert "disk is full" in folder.replen("run", "--work-date", WORK_DATE, status=1).stderr
    filler.unlink()
    folder.replen("run", "--work-date", WORK_DATE)


@pytest.mark.parametrize("release", ["this", "0.1.0"])
def test_a_read_only_store_can_be_read_and_backed_up_but_not_run(folder, small_disk, tmp_path, release):
    if release == "this":
        write_input(folder.path)
        night(folder.path)
    else:
        shutil.unpack_archive(Path(__file__).parents[1] / "support/stored/0.1.0.zip", folder.path)
    subprocess.run(["mount", "-o", "remount,ro", folder.store], check=True)

    item, _, location = folder.replen("export", "proposals").stdout.splitlines()[1].replace('"', "").split(",")[:3]
    assert folder.json("explain", item, location)
    assert folder.json("status") and folder.json("history")
    folder.replen("queue", "list")
    folder.replen("backup", tmp_path / "backup")
    assert "is read-only" in folder.replen("run", status=2).stderr
