from datetime import date

from tests.support.processes import wait_for

ITEMS = [f"I{n:02}" for n in range(20)]
GATED = """
import os, pathlib, time

def work(items):
    pathlib.Path(f"marks/started-{items[0]}").write_text(str(os.getpid()))
    while not os.path.exists("marks/go"):
        time.sleep(0.02)
"""


def prepare(folder, code, job="", settings=""):
    """Returns an empty folder in which the function may leave marks."""
    rows = "".join(f"{item},S1,{date.today()},Purchase,1\n" for item in ITEMS)
    (folder.input / "item_ledger_entries.csv").write_text(
        f"item_no,location_code,posting_date,entry_type,quantity\n{rows}"
    )
    (folder.path / "mine.py").write_text(code)
    folder.settings(f"{settings}\n[jobs.mine]\nkind = 'python'\ncall = 'mine:work'\n{job}")
    marks = folder.path / "marks"
    marks.mkdir(exist_ok=True)
    for mark in marks.iterdir():
        mark.unlink()
    return marks


def test_parallel_calls_get_each_item_once_and_the_arguments(served):
    code = "def work(items, n):\n    for item in items:\n        open(f'marks/{item}', 'x').write(repr(n))"
    marks = prepare(served, code, "linked_jobs = 3\nargs = {n = 1}")
    done = served.json("run", "mine", "--arg", "n=7", "--items", "<>I03", "--allow-shrink")
    assert {mark.name: mark.read_text() for mark in marks.iterdir()} == {item: "7" for item in ITEMS if item != "I03"}
    assert sum(linked["items_done"] for linked in done["linked_jobs"]) == 19
    assert "must be of type int" in served.replen("run", "mine", "--arg", "n=x", status=2).stderr
    assert "no argument 'm'" in served.replen("run", "mine", "--arg", "m=1", status=2).stderr


def test_a_failing_function_is_tried_max_attempts_times(served):
    code = "def work():\n    with open('marks/calls', 'a') as file:\n        file.write('x')\n    raise KeyError('oh')"
    marks = prepare(served, code, "max_attempts = 2")
    done = served.json("run", "mine", status=1)
    assert done["status"] == "error" and "KeyError: 'oh'" in done["error"]
    assert (marks / "calls").read_text() == "xx"


def test_a_missing_function_is_a_mistake_in_the_settings(served):
    prepare(served, "")
    assert "Cannot load mine:work" in served.json("run", "mine", status=2)["error"]


def test_a_warm_tier_runs_the_edited_code(served):
    pids = set()
    for version in "12":
        marks = prepare(served, f"def work():\n    open('marks/{version}', 'x').close()")
        pids.add(served.json("run", "mine")["linked_jobs"][0]["pid"])
        assert [mark.name for mark in marks.iterdir()] == [version]
    assert len(pids) == 1


def held_at_once(folder, marks, count):
    """Run the gated job, and return the statuses of its linked jobs once `count` of them are at the gate."""
    command = folder.start("run", "mine", "--allow-shrink")
    try:
        wait_for(lambda: len(list(marks.iterdir())) >= count or command.poll() is not None)
        wait_for(lambda: statuses(folder).count("running") >= count or command.poll() is not None)
        seen = statuses(folder)
        assert len(list(marks.iterdir())) == count
    finally:
        (marks / "go").touch()
        output = command.communicate()
    assert command.returncode == 0, output
    assert set(statuses(folder)) == {"finished"}
    return seen


def statuses(folder):
    return [linked["status"] for linked in folder.json("status")["linked_jobs"]]


def test_sessions_without_cpus_reach_max_sessions_and_the_rest_wait_in_order(served):
    job = "launch = 'session'\ncpus = 0\nlinked_jobs = 5\ntop_picking = false"
    marks = prepare(served, GATED, job, "max_sessions = 3")
    assert [status == "running" for status in held_at_once(served, marks, 3)] == [True, True, True, False, False]


def test_linked_jobs_that_need_more_cpus_than_there_are_take_turns(served):
    marks = prepare(served, GATED, "cpus = 10_000\nlinked_jobs = 3\ntop_picking = false")
    assert held_at_once(served, marks, 1).count("running") == 1
    assert len(list(marks.glob("started-*"))) == len(ITEMS)
