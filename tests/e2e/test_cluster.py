"""`ray job submit` against real clusters: one of two nodes, and one whose Python lacks Replen."""

import json
import re
import shutil
import subprocess
import sysconfig
import venv
from decimal import Decimal
from pathlib import Path

import httpx
import pytest
from hatchling.builders.wheel import WheelBuilder

from replen_actors.actors.metrics import GAUGES
from tests.reference.figures import reference
from tests.support.chains import random_chain, write_chain
from tests.support.processes import wait_for
from tests.support.servers import RayCluster, assert_published, kill_tree, unavailable

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TABLES, SETTINGS, WORK_DATE = random_chain(3)
EXPECTED = reference(TABLES, SETTINGS, WORK_DATE)
OWN_MOUNTS = ["unshare", "--mount", "--map-root-user"]
ONE_ON_EACH_NODE = """
[jobs.nightly]
chunk_rows = 1
top_picking = false
linked_jobs = [{ id = "near", node_labels = { role = "head" } }, { id = "far", node_labels = { role = "worker" } }]
"""
USER_CODE = """
import pathlib, time

def fail():
    raise RuntimeError("the report is broken")

def linger():
    pathlib.Path("began").touch()
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    """A folder that is empty as the worker node sees it. None where mounts cannot be made."""
    works = shutil.which("unshare") and subprocess.run([*OWN_MOUNTS, "true"], capture_output=True).returncode == 0
    return tmp_path_factory.mktemp("hidden") if works else None


@pytest.fixture(scope="module")
def cluster(hidden):
    with RayCluster() as started:
        started.start_head()
        started.start_worker(hiding(hidden))
        yield started


def hiding(path):
    return [*OWN_MOUNTS, "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', path] if path else []


def write(folder, more=""):
    write_chain(folder.path, TABLES, SETTINGS)
    folder.settings((folder.path / "replen.toml").read_text() + more)


def submit(cluster, folder, *args, name, options=(), program=("replen",)):
    run = ["run", *args, "--dir", folder.path, "--work-date", WORK_DATE]
    return cluster.job("submit", "--submission-id", name, *options, "--", *program, *run)


def ask(cluster, path, port=None, **params):
    headers = {"Authorization": f"Bearer {cluster.token}"}
    url = f"http://127.0.0.1:{port or cluster.dashboard_port}{path}"
    return httpx.get(url, params=params, headers=headers, trust_env=False, timeout=60)


def listed(cluster, kind):
    return ask(cluster, f"/api/v0/{kind}", detail=True, limit=10_000).json()["data"]["result"]["result"]


def node_of(cluster, role):
    return next(n["node_id"] for n in listed(cluster, "nodes") if n["state"] == "ALIVE" and n["labels"]["role"] == role)


def finish(cluster, job, name, status=0):
    """The job's log, once it has ended with that exit status."""
    log = job.communicate()[0]
    assert ask(cluster, f"/api/jobs/{name}").json()["driver_exit_code"] == status, log
    assert (job.returncode == 0) == (status == 0), log
    assert "Traceback" not in log or name == "failing", log
    return log


def test_a_job_runs_on_both_nodes_and_the_dashboard_shows_it(cluster, folder):
    write(folder, ONE_ON_EACH_NODE)
    log = finish(cluster, submit(cluster, folder, name="both"), "both")
    assert_published(folder, EXPECTED)
    run = folder.json("status")
    assert re.search(r"(loading|calculating).*\d", log, re.IGNORECASE), log
    assert run["run_id"] in log
    nodes = {linked["id"]: linked["node"] for linked in run["linked_jobs"]}
    assert nodes == {"near": node_of(cluster, "head"), "far": node_of(cluster, "worker")}

    actors = {(actor["node_id"], actor["pid"]): actor for actor in listed(cluster, "actors")}
    master = actors[run["master"]["node"], run["master"]["pid"]]
    assert master["name"].startswith("master")
    assert f"Run {run['run_id']}: master" in ask(cluster, "/api/v0/logs/file", actor_id=master["actor_id"]).text
    for linked in run["linked_jobs"]:
        actor_id = actors[linked["node"], linked["pid"]]["actor_id"]
        assert f"Run {run['run_id']}: {linked['id']}" in ask(cluster, "/api/v0/logs/file", actor_id=actor_id).text


def test_stopping_the_job_cancels_the_run_whose_metrics_were_exported(cluster, folder):
    folder.settings('[jobs.slow]\nkind = "python"\ncall = "mine:linger"\nnode_labels = { role = "worker" }')
    (folder.path / "mine.py").write_text(USER_CODE)
    job = submit(cluster, folder, "slow", name="stopped")
    wait_for((folder.path / "began").exists)

    def all_exported():
        text = ask(cluster, "/metrics", cluster.metrics_port).text
        return all(re.search(rf'^ray_{name}{{.*job_name="slow".*linked_job="slow-1"', text, re.M) for name in GAUGES)

    wait_for(all_exported)
    pid = folder.json("status")["linked_jobs"][0]["pid"]
    assert cluster.job("stop", "--no-wait", "stopped").wait() == 0
    job.communicate()
    assert ask(cluster, "/api/jobs/stopped").json()["status"] == "STOPPED"
    assert folder.json("status")["status"] == "cancelled"
    wait_for(lambda: not Path(f"/proc/{pid}").exists())


def test_a_failed_run_exits_with_1(cluster, folder):
    folder.settings('[jobs.bad]\nkind = "python"\ncall = "mine:fail"\nmax_attempts = 1')
    (folder.path / "mine.py").write_text(USER_CODE)
    assert "the report is broken" in finish(cluster, submit(cluster, folder, "bad", name="failing"), "failing", 1)


def test_a_store_in_rays_temporary_copy_is_refused(cluster, folder):
    write(folder)
    job = cluster.job("submit", "--submission-id", "copy", "--working-dir", folder.path, "--", "replen", "run")
    assert "inside Ray's temporary copy" in finish(cluster, job, "copy", 2)


def test_a_node_that_cannot_see_the_store_is_named(cluster, folder, hidden):
    if not hidden:
        unavailable("`unshare --mount` is not allowed here.")
    write(folder, f'store = "{hidden}/store"\n{ONE_ON_EACH_NODE}')
    log = finish(cluster, submit(cluster, folder, name="blind"), "blind", 2)
    assert f"cannot see {hidden}/store" in log
    assert [linked["attempts"] for linked in folder.json("status")["linked_jobs"]] == [1, 1]


def test_losing_a_worker_node_changes_no_table(cluster, folder, hidden):
    # Each session fills a node, and has so many chunks of its own that it cannot be done in time.
    bought = {"variant_code": "", "location_code": "S1", "posting_date": WORK_DATE, "entry_type": "Purchase"}
    ledger = [bought | {"item_no": f"{n:03}", "quantity": Decimal(n % 7)} for n in range(100)]
    job_settings = {"launch": "session", "linked_jobs": 2, "chunk_rows": 1, "top_picking": False}
    write_chain(folder.path, tables := {"item_ledger_entries": ledger}, {"jobs": {"nightly": job_settings}})
    job = submit(cluster, folder, name="lost")
    wait_for(lambda: any(folder.store.glob("item_quantities/*.parquet")))
    kill_tree(cluster.nodes[-1])
    try:
        finish(cluster, job, "lost")
    finally:
        cluster.start_worker(hiding(hidden))
    assert_published(folder, reference(tables, {}, WORK_DATE))
    run = folder.json("status")
    assert "node was lost" in str(run["attempt_log"])

    # Checked on this longer run, as Ray loses the tasks of a job's last second.
    names = {actor["actor_id"]: actor["name"] for actor in listed(cluster, "actors")}
    tasks = "\n".join(f"{names.get(task['actor_id'])}: {task['name']}" for task in listed(cluster, "tasks"))
    assert re.search(rf"^(nightly-\d) of {run['run_id']} .*: \1 calculating \d+\.\.\d+$", tasks, re.M), tasks


@pytest.fixture(scope="module")
def stock_cluster(tmp_path_factory):
    """Its Python sees this one's packages, but not the editable install of Replen among them."""
    home = tmp_path_factory.mktemp("stock")
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    (next(home.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert subprocess.run([python, "-c", "import replen_actors"], cwd=home, capture_output=True).returncode == 1
    with RayCluster(python) as started:
        started.start_head()
        yield started


@pytest.mark.parametrize("way", ["working-dir", "wheel"])
def test_a_cluster_without_the_package_gets_it_from_the_job(stock_cluster, folder, tmp_path, way):
    write(folder)
    if way == "wheel":
        [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
        options = ["--runtime-env-json", json.dumps({"py_modules": [wheel]})]
    else:
        for package in ("cluster", "replen_actors", "serve"):
            shutil.copytree(ROOT / package, tmp_path / "source" / package)
        options = ["--working-dir", tmp_path / "source"]
    job = submit(stock_cluster, folder, name=way, options=options, program=("python", "-m", "cluster"))
    finish(stock_cluster, job, way)
    assert_published(folder, EXPECTED)
