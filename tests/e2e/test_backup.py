"""Backups and repairs beside a running service."""

from tests.support.processes import Folder
from tests.support.small_store import WORK_DATE, current_files, flip, write_input


def test_a_served_store_is_repaired_backed_up_and_restored_elsewhere(served_on_both, tmp_path):
    served = served_on_both
    write_input(served.path, (served.path / "replen.toml").read_text())
    run = ("run", "--work-date", WORK_DATE, "--allow-shrink")
    first = served.json(*run)["run_id"]
    expected = served.replen("export", "proposals", "--run", first).stdout

    ledger = next(file for file in current_files(served.path) if file.parent.name == "item_ledger_entries")
    flip(ledger, ledger.stat().st_size * 8 - 100)  # in the footer, which the warm linked jobs have read before
    repaired = served.json(*run)
    assert any(str(ledger) in warning for warning in repaired["warnings"])

    served.replen(*run, "--detach")
    served.replen("backup", tmp_path / "backup")
    assert "The service is up" in served.replen("restore", tmp_path / "backup", "--replace", status=2).stderr
    with Folder(tmp_path / "other") as other:
        other.replen("restore", tmp_path / "backup")
        assert other.replen("export", "proposals", "--run", repaired["run_id"]).stdout == expected
    served.replen("status", "--watch")
