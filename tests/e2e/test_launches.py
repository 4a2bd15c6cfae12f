"""The four launch modes, their limits, and journals, through the service."""

import pytest

from tests.e2e.test_service import DAY, write_ledger
from tests.support.processes import wait_for

WAITING = """
import pathlib, time

def wait(items):
    pathlib.Path(f"began-{items[0]}").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.05)
"""


def test_all_launch_modes_give_the_same_tables(served_on_both):
    served = served_on_both
    user = served.sign_in()[0]["name"]
    write_ledger(served)
    modes = ["tier", "session", "listener", "web_service"]
    linked = f"[{{ id = 'a', user = '{user}' }}, {{ id = 'b' }}]"
    jobs = "".join(f"[jobs.{mode}]\nlaunch = '{mode}'\nlinked_jobs = {linked}\n" for mode in modes)
    served.settings(f"{jobs}[jobs.all]\nkind = 'journal'\njobs = {modes}")
    run = served.json("run", "all", "--work-date", DAY, "--allow-shrink")
    assert [(step["job"], step["status"]) for step in run["steps"]] == [(mode, "finished") for mode in modes]
    assert [each["user"] for each in run["linked_jobs"]] == [None] * 4 + [user, "replen"] * 2
    tables = {served.replen("export", "item_quantities", "--run", step["run_id"]).stdout for step in run["steps"]}
    assert len(tables) == 1 and tables.pop().count("\n") == 21
    assert served.json("status")["run_id"] == run["run_id"]


def start_twelve(served, keys):
    (served.input / "items.csv").write_text("\n".join(["item_no", *(f"I{n:02}" for n in range(12))]))
    (served.path / "waiting.py").write_text(WAITING)
    for file in [*served.path.glob("began-*"), served.path / "go"]:
        file.unlink(missing_ok=True)
    served.settings(f"[jobs.w]\nkind = 'python'\ncall = 'waiting:wait'\ncpus = 0\nlinked_jobs = 12\n{keys}")
    return served.json("run", "w", "--detach", "--allow-shrink")["run_id"]


@pytest.mark.parametrize(("launch", "limit"), [("web_service", 5), ("session", 10)])
def test_twelve_linked_jobs_reach_their_limit_and_no_more(served, launch, limit):
    run_id = start_twelve(served, f"launch = '{launch}'")
    wait_for(lambda: len(list(served.path.glob("began-*"))) >= limit)

    def statuses():
        return sorted(each["status"] for each in served.json("status", run_id)["linked_jobs"])

    wait_for(lambda: statuses() == ["running"] * limit + ["waiting"] * (12 - limit))
    assert len(list(served.path.glob("began-*"))) == limit
    (served.path / "go").touch()
    assert served.json("status", run_id, "--watch")["status"] == "finished"
    assert len(list(served.path.glob("began-*"))) == 12
    assert served.json("queue", "list") == {"entries": []}


def test_only_its_own_user_starts_a_held_entry_and_twice_runs_it_once(served):
    (user, own), (_, other) = served.sign_in(), served.sign_in()
    (served.path / "count.py").write_text("def once():\n    open('count', 'a').write('x')")
    served.settings(
        f"[users.{user['name']}]\nlisten = {{ start = 2199-01-01 }}\n"
        f"[jobs.c]\nkind = 'python'\ncall = 'count:once'\nlaunch = 'listener'\nuser = '{user['name']}'"
    )
    run_id = served.json("run", "c", "--detach")["run_id"]
    (entry,) = wait_for(lambda: [e for e in other.get("/api/v1/queue").json()["entries"] if e["linked_job"]])
    assert (entry["status"], entry["user"]) == ("on_hold", user["name"])
    assert entry["entry_id"] in served.replen("queue", "list").stdout
    start = f"/api/v1/queue/{entry['entry_id']}/start"
    assert [client.post(start).status_code for client in (other, own, own)] == [403, 202, 202]
    assert served.json("status", run_id, "--watch")["status"] == "finished"
    assert (own.post(start).json()["status"], (served.path / "count").read_text()) == ("finished", "x")


def test_the_queue_commands(served):
    write_ledger(served)
    run_id = served.json("run", "--detach", "--start-at", "2199-01-01T02:00", "--priority", "low")["run_id"]
    assert served.json("queue", "hold", run_id)["status"] == "on_hold"
    assert served.json("queue", "priority", run_id, "high")["priority"] == "high"
    assert "2199-01-01 02:00" in served.replen("queue", "release", run_id).stdout
    assert served.json("cancel", run_id)["status"] == "cancelled"
    assert "no run" in served.replen("queue", "hold", run_id, status=2).stderr


def test_a_user_may_only_have_configured_addresses_notified(served):
    answer = served.sign_in()[1].post("/api/v1/jobs/nightly/runs", json={"notify": ["json://127.0.0.1:1"]})
    assert (answer.status_code, answer.json()["detail"][:7]) == (400, "notify:")


def test_a_command_without_the_service_runs_a_journal_with_the_start_endpoint(folder):
    write_ledger(folder)
    folder.settings(
        "[jobs.nightly]\nlaunch = 'web_service'\nlinked_jobs = 1\n[jobs.j]\nkind = 'journal'\njobs = ['nightly']"
    )
    run = folder.json("run", "j", "--work-date", DAY)
    assert (run["summary"]["skus"], run["linked_jobs"][0]["user"]) == (20, "replen")
    wait_for(lambda: not folder.processes())
