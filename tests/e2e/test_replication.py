"""Subjobs as Ray actors, with real kills."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import sqlalchemy as sa

import replen_actors
from tests.support.erp import LEDGER, Erp
from tests.support.processes import wait_for
from tests.support.servers import free_port

SETTINGS = """
connections.erp.url = '{erp}'
connections.shop.url = '{shop}'
jobs.pull = {{ kind = 'replicate', subjobs = ['ledger', 'copy'], max_attempts = {attempts} }}

[subjobs.ledger]
from = {{ connection = 'erp', table = 'Item Ledger Entry' }}
to = {{ table = 'item_ledger_entries' }}
counter = 'Entry No_'
counter_interval = 100

[subjobs.copy]
from = {{ connection = 'erp', table = 'Item Ledger Entry' }}
to = {{ connection = 'shop', table = 'copy' }}
counter = 'Entry No_'
counter_interval = 100
"""


@pytest.mark.slow
def test_killed_subjobs_and_masters_leave_each_row_once_and_show_no_secret(folder, new_postgresql_url):
    erp, shop = Erp(new_postgresql_url()), new_postgresql_url()
    erp.post(*range(1, 3001))
    folder.settings(SETTINGS.format(erp=erp.url, shop=shop, attempts=9))
    folder.up()
    api = folder.sign_in()[1]
    address = api.post("/api/v1/jobs/pull/runs").headers["Location"]
    victims, killed_at = ["master", "linked", "linked"], 0
    while (run := api.get(address, params={"wait": 0.05}).json())["status"] in ("ready", "waiting", "running"):
        counter = run["summary"].get("subjobs", {}).get("copy", {}).get("counter") or 0
        if victims and counter > killed_at + 100:
            killed_at, linked = counter, [each["pid"] for each in run["linked_jobs"]]
            for pid in filter(None, [run["master"]["pid"]] if victims.pop() == "master" else linked):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
    assert (run["status"], victims, len(run["takeovers"])) == ("finished", [], 1), run
    with sa.create_engine(shop, poolclass=sa.NullPool).connect() as connection:
        copied = connection.scalars(sa.text('SELECT "Entry No_" FROM copy ORDER BY 1')).all()
    assert copied == sorted(replen_actors.read("item_ledger_entries", folder.path)["entry_no"]) == list(range(1, 3001))
    assert folder.json("run", "--work-date", "2026-09-18")["summary"]["entries"] == 3000

    down = sa.make_url(erp.url).set(port=free_port()).render_as_string(hide_password=False)
    folder.settings(SETTINGS.format(erp=down, shop=shop, attempts=1))
    failed = folder.replen("run", "pull", status=1)
    assert "Subjob ledger: " in failed.stderr
    said = [
        failed.stderr,
        json.dumps(api.get("/api/v1/runs").json()),
        (folder.path / ".replen/service.log").read_text(),
    ]
    assert not any("sesame" in text for text in said)
    assert not any(b"sesame" in file.read_bytes() for file in folder.store.glob("state.db*"))


def test_a_run_that_loses_its_snapshot_goes_on_with_a_new_master(folder, new_postgresql_url):
    erp, shop = Erp(new_postgresql_url()), new_postgresql_url()
    erp.post(*range(1, 1001))
    folder.settings(SETTINGS.format(erp=erp.url, shop=shop, attempts=3))
    cut_off = sa.text("""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND state = 'idle in transaction' AND query LIKE 'SELECT pg_export%'
    """)
    with ThreadPoolExecutor(1) as beside, erp.engine.connect() as blocker, erp.engine.connect() as admin:
        blocker.exec_driver_sql(f'LOCK "{erp.name(LEDGER)}"')
        running = beside.submit(folder.json, "run", "pull")
        admin.execution_options(isolation_level="AUTOCOMMIT")
        wait_for(lambda: admin.scalar(cut_off))
        blocker.rollback()
    run = running.result()
    assert run["status"] == "finished"
    assert run["warnings"][0].endswith("held the source's snapshot was lost, so the run was resumed.")
    assert "master" not in run["warnings"][0]
    assert sorted(replen_actors.read("item_ledger_entries", folder.path)["entry_no"]) == list(range(1, 1001))
