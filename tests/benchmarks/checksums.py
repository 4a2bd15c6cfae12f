"""Measure the share of a run's CPU time that goes into checksums, without Ray.

python -m tests.benchmarks.checksums
"""

import shutil
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from replen_actors.store import checksums, index, parquet, staging
from tests.benchmarks.ledgers import Shape, write_ledger
from tests.support import in_process

spent = [0.0]


def timed(function):
    def call(*args):
        began = time.thread_time()
        try:
            return function(*args)
        finally:
            spent[0] += time.thread_time() - began

    return call


@contextmanager
def open_checked(*args):
    with ExitStack() as stack:
        yield timed(stack.enter_context)(checksums.open_checked(*args))


def main():
    parquet.open_checked = staging.open_checked = open_checked
    index.xxh3_64_digest = timed(index.xxh3_64_digest)
    checksums.SectionWriter.write = timed(checksums.SectionWriter.write)  # this counts the writing as well
    with tempfile.TemporaryDirectory() as scratch:
        history, nights = write_ledger(Path(scratch, "ledger"), Shape(nights=4))
        (ledger := Path(scratch, "chain/input/item_ledger_entries")).mkdir(parents=True)
        shutil.move(history, ledger)
        for number, (file, work_date) in enumerate(nights):
            shutil.move(file, ledger)
            spent[0], began = 0, time.process_time()
            run = in_process.run(ledger.parents[1], work_date=work_date)
            assert run["status"] == "finished", run["error"]
            total, name = time.process_time() - began, "night" if number else "first run"
            entries = run["summary"]["entries"]
            print(f"{name}, {entries:,} entries: {spent[0]:.3f} s of {total:.2f} s ({spent[0] / total:.1%})")


if __name__ == "__main__":
    main()
