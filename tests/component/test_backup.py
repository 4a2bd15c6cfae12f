"""`replen backup` and `replen restore`, with each kind of state database."""

import json
import shutil
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from deltalake import DeltaTable

import replen_actors
from cluster.cli import main
from replen_actors.auth import users
from replen_actors.backup import making
from replen_actors.queue import leasing, manager
from replen_actors.queue.runs import get_run
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.database import Database
from replen_actors.store import delta
from tests.support import in_process
from tests.support.small_store import WORK_DATE, current_files, flip, night, orders, write_input

JOURNAL = 'jobs.all = { kind = "journal", jobs = ["nightly"] }\n'


@pytest.fixture
def chain(tmp_path):
    write_input(path := tmp_path / "chain")
    night(path)
    return path


@pytest.fixture
def replen(capsys):
    def command(folder, *args, status=0):
        code, printed = main(["--dir", str(folder), *map(str, args)]), capsys.readouterr()
        assert code == status, printed
        return printed.out + printed.err

    return command


def state_of(path):
    return closing(Database(Folder.open(path).database_url))


def everything_in(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file() and "-shm" not in file.name}


def order_more(path):
    settings = path / "replen.toml"
    settings.write_text(settings.read_text().replace("days = 14", "days = 15"))


@pytest.mark.parametrize("kinds", ["sqlite sqlite", "postgresql postgresql", "sqlite postgresql", "postgresql sqlite"])
def test_a_restored_folder_has_all_that_the_first_had_and_runs_on(kinds, tmp_path, request, replen):
    first, second = tmp_path / "first", tmp_path / "second"
    for path, kind in zip((first, second), kinds.split(), strict=True):
        url = request.getfixturevalue("new_postgresql_url")() if kind == "postgresql" else None
        write_input(path, JOURNAL + (f'database = "{url}"' if url else ""))
    earlier = in_process.run(first, "all", work_date=WORK_DATE)
    order_more(first)
    night(first)
    user = json.loads(replen(first, "users", "add", "planner", "--json"))

    replen(first, "backup", tmp_path / "backup")
    assert "is sound" in replen(second, "restore", tmp_path / "backup", "--dry-run")
    assert not (second / "store").exists()
    replen(second, "restore", tmp_path / "backup")

    assert orders(second) == orders(first) != orders(second, earlier["run_id"])
    assert len(pq.read_table(DeltaTable(second / "store/proposals").file_uris())) == 8
    assert replen_actors.explain("I1", "S1", dir=second) == replen_actors.explain("I1", "S1", dir=first)
    with state_of(second) as database:
        assert get_run(database, earlier["run_id"], time.time()) == earlier
        assert users.find_user(database, user["client_id"], user["client_secret"]) == "planner"
    assert night(second)["warnings"] == []
    assert orders(second) == orders(first, earlier["run_id"])

    assert "already holds data" in replen(second, "restore", tmp_path / "backup", status=2)
    replen(second, "restore", tmp_path / "backup", "--replace")
    assert orders(second) == orders(first)


def test_a_night_that_publishes_and_cleans_up_meanwhile_does_not_spoil_the_backup(
    tmp_path, database_url, monkeypatch, replen
):
    write_input(chain := tmp_path / "chain", f'keep_days = 0\ndatabase = "{database_url}"')
    night(chain)
    copy, before = making.checksum_of, current_files(chain)

    def run_then_copy(*args, **options):
        monkeypatch.undo()
        order_more(chain)
        night(chain)
        return copy(*args, **options)

    monkeypatch.setattr(making, "checksum_of", run_then_copy)
    assert "Warning" not in replen(chain, "backup", tmp_path / "backup")
    assert not all(file.exists() for file in before)
    write_input(other := tmp_path / "other")
    replen(other, "restore", tmp_path / "backup")
    assert orders(other) == orders(chain)


def test_a_snapshot_does_not_see_later_writes(database):
    count = sa.text("SELECT count(*) FROM identity")
    with database.snapshot() as snapshot:
        assert snapshot.scalar(count) == 1
        with database.write() as connection:
            connection.execute(sa.text("INSERT INTO identity VALUES ('other')"))
        assert snapshot.scalar(count) == 1


def test_a_backup_with_any_file_damaged_or_missing_is_refused_and_changes_nothing(chain, tmp_path, replen):
    replen(chain, "backup", backup := tmp_path / "backup")
    before, files = everything_in(chain), everything_in(backup)
    assert len(files) > 8
    for file, content in files.items():
        flip(file, len(content) * 4)
        assert str(backup) in replen(chain, "restore", backup, "--replace", status=2)
        file.unlink()
        assert file.name in replen(chain, "restore", backup, "--replace", status=2)
        file.write_bytes(content)
    assert everything_in(chain) == before


def test_a_backup_never_overwrites_and_never_holds_damaged_tables(chain, tmp_path, replen):
    assert "already in use" in replen(chain, "backup", tmp_path, status=2)
    assert "cannot be kept inside" in replen(chain, "backup", chain / "input/backup", status=2)
    flip(file := next((chain / "store/item_ledger_entries").glob("*.parquet")), 100)
    assert f"No backup was made. The stored file {file} " in replen(chain, "backup", tmp_path / "backup", status=1)
    assert everything_in(tmp_path / "backup") == {}
    night(chain)  # now only an earlier version has the damaged file
    assert f"Warning: The stored file {file} " in replen(chain, "backup", tmp_path / "backup")


def test_a_damaged_store_and_state_are_replaced_when_asked_and_the_old_state_is_kept(chain, tmp_path, replen):
    expected = orders(chain)
    replen(chain, "backup", tmp_path / "backup")
    for file in [*current_files(chain), chain / "store/replen.json"]:
        flip(file, 1)
    (chain / "store/state.db").write_bytes(b"no database" * 100)
    for ending in ("wal", "shm"):
        (chain / f"store/state.db-{ending}").unlink(missing_ok=True)
    replen(chain, "restore", tmp_path / "backup", status=2)
    replen(chain, "restore", tmp_path / "backup", "--replace")
    assert orders(chain) == expected
    assert night(chain)["warnings"] == []
    assert [file.read_bytes()[:11] for file in (chain / "store").glob("*.before-restore-*")] == [b"no database"]


def test_a_run_that_is_going_stops_a_restore_but_does_not_hold_up_the_restored_folder(chain, tmp_path, replen):
    with state_of(chain) as database:
        owner = manager.new_owner()
        run_id = manager.enqueue(database, Folder.open(chain), "nightly", RunOptions(), time.time(), owner)
        assert leasing.claim(database, chain, owner, False, time.time())
    replen(chain, "backup", tmp_path / "backup")
    assert f"Run {run_id} is going" in replen(chain, "restore", tmp_path / "backup", "--replace", status=2)
    write_input(other := tmp_path / "other")
    replen(other, "restore", tmp_path / "backup")
    night(other)


def test_the_store_of_release_0_1_0_is_backed_up_with_its_activities(tmp_path, new_postgresql_url, replen):
    shutil.unpack_archive(Path(__file__).parents[1] / "support/stored/0.1.0.zip", old := tmp_path / "old")
    replen(old, "backup", tmp_path / "backup")
    write_input(new := tmp_path / "new", f'database = "{new_postgresql_url()}"')
    replen(new, "restore", tmp_path / "backup")
    assert orders(new) == orders(old)
    with state_of(new) as database, database.write() as connection:
        highest = connection.scalar(sa.text("SELECT max(id) FROM activities"))
        assert connection.scalar(sa.text("SELECT nextval(pg_get_serial_sequence('activities', 'id'))")) > highest


@pytest.mark.parametrize("nights_elsewhere", [0, 4])
def test_a_live_process_commits_to_a_store_that_another_has_restored(chain, tmp_path, replen, nights_elsewhere):
    replen(chain, "backup", tmp_path / "backup")
    night(chain)
    night(chain)
    with patch.object(delta, "_handles", {}):  # another process has handles of its own
        replen(chain, "restore", tmp_path / "backup", "--replace")
        for _ in range(nights_elsewhere):
            night(chain)
    order_more(chain)
    night(chain)
    table = DeltaTable(chain / "store/proposals")
    assert table.version() == 2 + nights_elsewhere
    assert pq.read_table(table.file_uris())["quantity"].to_pylist() == [row["quantity"] for row in orders(chain)]
