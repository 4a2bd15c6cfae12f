import os
import random
from contextlib import suppress
from datetime import date, timedelta

import psutil
import pytest

import replen_actors
from tests.support.processes import wait_for
from tests.support.published import RESULTS, published

TODAY = date(2026, 9, 18)
LEDGER = "item_ledger_entries"
HEADER = "entry_no,item_no,location_code,posting_date,entry_type,quantity\n"


def entries(numbers, quantity=None):
    """The same number is always the same entry, so files may overlap."""
    lines = (
        f"{n},I{n % 7},S{n % 2},{TODAY - timedelta(n % 30)},{n % 3 % 2},{quantity or n % 9 - 4}\n" for n in numbers
    )
    return HEADER + "".join(lines)


def put(folder, name, text):
    path = folder.input / LEDGER / f"{name}.csv"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def run(folder, *args, status=0):
    return folder.json("run", "--work-date", TODAY, *args, status=status)


def load(folder, *args):
    """The names of the files read. The results must be those of a calculation from scratch."""
    done = run(folder, *args)
    inputs = {path.stem: path for path in folder.input.iterdir()}
    expected = replen_actors.calculate(work_date=TODAY, **inputs)
    for name in RESULTS:
        assert published(folder, name) == expected.arrow[name].to_pylist()
    return sorted(name.removeprefix(f"{LEDGER}/").removesuffix(".csv") for name in done["summary"]["files_read"])


def table_files(folder):
    return sorted(path for path in folder.store.glob("*/**/*") if path.suffix in (".parquet", ".json", ".arrow"))


def test_only_new_and_changed_files_are_read(served):
    put(served, "a", entries(range(100)))
    assert load(served, "--allow-shrink") == ["a"]
    assert load(served) == []
    path = put(served, "b", entries(range(100, 105), quantity=1))
    (served.input / "Item List.csv").write_text("item_no,blocked\nI1,no\n")
    assert run(served)["summary"]["files_read"] == [f"{LEDGER}/b.csv", "Item List.csv"]

    (served.input / "Item List.csv").unlink()
    before = path.stat()
    put(served, "b", entries(range(100, 105), quantity=2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert load(served, "--allow-shrink") == ["b"]
    assert published(served, "items") == []


def replace_while_open(folder, command, path, replacement):
    """Whether the file was caught open. Its reader is paused meanwhile, so that the load cannot end first."""

    def holds(process):
        return any(each.path == str(path) for each in process.open_files())

    while command.poll() is None:
        for process in folder.processes():
            with suppress(psutil.Error):
                if holds(process):
                    process.suspend()
                    try:
                        if holds(process):
                            return replacement.replace(path)
                    finally:
                        process.resume()
    return False


def test_a_file_replaced_during_a_load_is_read_again(served, tmp_path):
    replacement = tmp_path / "new.csv"
    replacement.write_text(entries(range(100), quantity=2))

    def try_to_catch():
        # Blank lines keep the reader busy and add no rows.
        path = put(served, "a", entries(range(100), quantity=1) + "\n" * 3_000_000)
        command = served.start("run", "--work-date", TODAY, "--allow-shrink")
        caught = replace_while_open(served, command, path, replacement)
        output = command.communicate()
        assert command.returncode == 0, output
        return caught

    wait_for(try_to_catch, 120)
    assert {row["quantity"] for row in published(served, LEDGER)} == {2}


@pytest.mark.parametrize("removed", ["a", "b"])
def test_overlapping_files_count_once_and_either_may_go(served, removed):
    paths = {"a": put(served, "a", entries(range(60)))}
    if removed == "a":
        load(served, "--allow-shrink")
    paths["b"] = put(served, "b", entries(range(40, 100)))
    load(served, "--allow-shrink")
    assert len(published(served, LEDGER)) == 100
    paths[removed].unlink()
    load(served, "--allow-shrink")
    assert len(published(served, LEDGER)) == 60


@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_changes_equals_a_calculation_from_scratch(served, seed):
    dice, paths = random.Random(seed), {}
    for _ in range(6):
        for name in dice.sample("abcdef", dice.randint(1, 2)):
            if name in paths and len(paths) > 1 and dice.random() < 0.5:
                paths.pop(name).unlink()
            else:
                start = dice.randrange(80)
                numbers = dice.choices(range(start, start + dice.choice([3, 20, 90])), k=dice.choice([2, 15, 120]))
                paths[name] = put(served, name, entries(numbers))
        load(served, "--allow-shrink")
        numbers = {int(line.split(",")[0]) for path in paths.values() for line in path.read_text().splitlines()[1:]}
        assert sorted(row["entry_no"] for row in published(served, LEDGER)) == sorted(numbers)


def test_a_refused_load_leaves_the_tables_as_they_were(served):
    put(served, "a", entries(range(100)))
    load(served, "--allow-shrink")
    files, results = table_files(served), published(served, "item_quantities")
    cases = [
        ("b", entries([200]) + "201,I1,S1,soon,Sale,1\n", "b.csv, row 3, column posting_date: cannot use 'soon'"),
        ("b", entries([200, 5], quantity=77), "both have entry_no 5, but differ in column quantity"),
        ("b", "item_no\nI1\n", "missing column"),
        ("a", entries(range(89)), "from 100 to 89 entries"),
        ("a", HEADER, "The ledger is empty"),
    ]
    (served.input / "items.csv").write_text("item_no\nI1\n")
    for name, text, expected in cases:
        path = put(served, name, text)
        assert expected in run(served, status=2)["error"]
        path.unlink()
    assert f"no file or folder named {LEDGER}" in run(served, status=2)["error"]
    # Checked last, as a linked job that is ended mid-write may leave a stray file for the next run's clean-up.
    assert table_files(served) == files
    assert published(served, "item_quantities") == results
    put(served, "a", entries(range(90)))
    assert load(served) == ["a", "items"]
