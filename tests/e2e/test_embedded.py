"""The first commands that a new user types, with no service and no cluster."""

import ipaddress
import os
import signal
from contextlib import suppress

import psutil

from tests.support.processes import wait_for

HEADER = "item_no,location_code,posting_date,entry_type,quantity\n"


def test_the_demo_stays_on_loopback_and_leaves_nothing_running(folder):
    folder.input.rmdir()
    command, addresses = folder.start("demo"), set()

    def has_ended():
        for process in folder.processes():
            with suppress(psutil.Error):
                addresses.update(
                    end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end
                )
        return command.poll() is not None

    wait_for(has_ended, 240)
    output, errors = command.communicate()
    assert command.returncode == 0 and "Traceback" not in errors, errors
    assert "The fastest sellers that are out of stock" in output
    assert "Forecast at 95%" in output
    assert addresses and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses), (
        addresses
    )
    assert wait_for(lambda: not folder.processes(), 10)

    run = folder.json("status")
    assert run["status"] == "finished"
    assert run["linked_jobs"][0]["id"] in folder.replen("status", run["run_id"]).stdout
    assert len(folder.replen("export", "item_quantities").stdout.splitlines()) == run["summary"]["skus"] + 1
    assert "No problems found" in folder.replen("check").stdout


def test_ctrl_c_cancels_the_run_and_leaves_nothing_running(folder):
    (folder.path / "slow.py").write_text(
        "import time\ndef work():\n    open('started', 'w').close()\n    time.sleep(600)"
    )
    folder.settings("[jobs.slow]\nkind = 'python'\ncall = 'slow:work'")
    command = folder.start("run", "slow", start_new_session=True)
    wait_for(lambda: (folder.path / "started").exists() or command.poll() is not None)
    os.killpg(command.pid, signal.SIGINT)
    errors = command.communicate()[1]
    assert command.returncode != 0 and "Traceback" not in errors, errors
    assert wait_for(lambda: not folder.processes(), 10)
    assert folder.json("status")["status"] == "cancelled"


def test_the_demo_spares_a_folder_with_other_files(folder):
    folder.settings("keep_days = 3")
    assert "already holds other files" in folder.replen("demo", status=2).stderr
    assert (folder.path / "replen.toml").read_text() == "keep_days = 3"


def test_init_and_check_guide_a_new_user(folder):
    assert "item_ledger_entries" in folder.replen("init").stdout
    assert "The ledger is empty" in folder.replen("check", status=2).stderr
    folder.settings("keep_days = 3")
    assert "Kept" in folder.replen("init").stdout

    (folder.input / "Item Ledger Entry.csv").write_text(f"{HEADER}A,S1,2020-01-01,Sale,many\n")
    (folder.input / "items.csv").write_text("item_no,blocked\nA,yes\nA,no\n")
    (folder.input / "notes.txt").touch()
    errors = folder.replen("check", status=2).stderr
    assert "Item Ledger Entry.csv, row 2, column quantity: cannot use 'many'" in errors
    assert "differ in column blocked" in errors and "notes.txt was not read" in errors
    assert not folder.store.exists()


def test_status_and_export_before_any_run_say_so(folder):
    assert "replen run" in folder.replen("status", status=2).stderr
    assert "replen run" in folder.replen("export", "out_of_stock", status=2).stderr
    assert "Did you mean 'out_of_stock'?" in folder.replen("export", "out_of_stok", status=2).stderr
