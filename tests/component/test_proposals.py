"""A run proposes the same as `calculate()`, however its items are split."""

import pytest

import replen_actors
from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from tests.support import in_process
from tests.support.chains import ordering_chain, to_arrow, write_chain


@pytest.mark.parametrize("seed", range(6))
def test_a_run_in_small_chunks_gives_what_calculate_does(tmp_path, seed):
    tables, settings, work_date = ordering_chain(seed)
    write_chain(tmp_path, tables, settings | {"jobs": {"nightly": {"chunk_rows": 1, "linked_jobs": 2}}}, "parquet")
    assert not in_process.run(tmp_path, work_date=work_date)["error"]
    inputs = {name: to_arrow(rows) for name, rows in tables.items()}
    for name, rows in replen_actors.calculate(work_date=work_date, settings=settings, **inputs).arrow.items():
        assert open_table(Folder.open(tmp_path), name, "", "", None).read_all().to_pylist() == rows.to_pylist()
