import json
import subprocess
import sys
from contextlib import closing

from cluster.quick_status import read_quickly
from replen_actors.queue import manager
from replen_actors.settings.activities import RECALCULATE
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.database import Database
from replen_actors.state.run_reader import IS_LISTED
from tests.support import in_process

STATUS = "import sys; from cluster.cli import main; main(['status', '--json']); print('sqlalchemy' in sys.modules)"


def test_status_needs_no_database_library(tmp_path):
    def status():
        shown = subprocess.check_output([sys.executable, "-c", STATUS], cwd=tmp_path, text=True)
        run, _, has_imported = shown.strip().rpartition("\n")
        return json.loads(run), has_imported == "True"

    (tmp_path / "replen.toml").write_text("[jobs.ping]\nkind = 'python'\ncall = 'os:getpid'")
    for _ in range(2):
        run = in_process.run(tmp_path, "ping")
        assert [status(), status()] == [(run, False), (run, False)]


def test_a_journal_in_a_moved_store_is_read_quickly(tmp_path):
    settings = "store = 'a b%'\njobs.ping = { kind = 'python', call = 'os:getpid' }\n"
    (tmp_path / "replen.toml").write_text(settings + "jobs.both = { kind = 'journal', jobs = ['ping', 'ping'] }")
    run = in_process.run(tmp_path, "both")
    assert read_quickly(tmp_path, None) == read_quickly(tmp_path, run["run_id"]) == run
    assert f"'{RECALCULATE}'" in IS_LISTED


def test_the_quick_read_gives_way_when_it_cannot_be_sure(tmp_path):
    assert read_quickly(tmp_path, None) is None and not any(tmp_path.iterdir())
    settings = "jobs.ping = { kind = 'python', call = 'os:getpid' }\n"
    (tmp_path / "replen.toml").write_text(settings)
    in_process.run(tmp_path, "ping")
    for other in ("database = 'sqlite:////elsewhere.db'", "store = '${STORE}'", "store = 3", "store ="):
        (tmp_path / "replen.toml").write_text(settings + other)
        assert read_quickly(tmp_path, None) is None
    (tmp_path / "replen.toml").write_text(settings)
    folder = Folder.open(tmp_path)
    with closing(Database(folder.database_url)) as database:
        manager.enqueue(database, folder, "ping", RunOptions(), 0, manager.new_owner())
    assert read_quickly(tmp_path, None) is None  # its command may have been killed
