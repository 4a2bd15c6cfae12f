import json
import subprocess
import sys

from tests.support import in_process

STATUS = "import sys; from cluster.cli import main; main(['status', '--json']); print('sqlalchemy' in sys.modules)"


def test_status_needs_no_database_library_until_something_changes(tmp_path):
    def status():
        shown = subprocess.check_output([sys.executable, "-c", STATUS], cwd=tmp_path, text=True)
        run, _, has_imported = shown.strip().rpartition("\n")
        return json.loads(run), has_imported == "True"

    (tmp_path / "replen.toml").write_text("[jobs.ping]\nkind = 'python'\ncall = 'os:getpid'")
    for _ in range(2):
        run = in_process.run(tmp_path, "ping")
        assert [status(), status()] == [(run, True), (run, False)]
