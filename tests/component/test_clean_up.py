"""What a stream of runs of a few items leaves in the store."""

import json
from dataclasses import asdict
from datetime import datetime

import pyarrow as pa
import sqlalchemy as sa
from deltalake import DeltaTable

from replen_actors.base.storage import Storage
from replen_actors.engine.after_run import tidy_up
from replen_actors.engine.context import Context
from replen_actors.queue import leasing, manager
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.outcome import Outcome
from replen_actors.state.schema import publications, runs
from replen_actors.store import clean_up
from replen_actors.store.catalog import Catalog
from replen_actors.store.manifest import DataFile, Manifest
from tests.support.folders import with_text

TABLE, NOW = "out_of_stock", 1e9
JOBS = "[jobs.recalculate]\n[jobs.odd]\nkind = 'python'\ncall = 'm:f'\nargs = { name = '' }"


def test_superseded_partial_publications_go_but_whole_and_pinned_ones_stay(database, tmp_path, monkeypatch):
    monkeypatch.setattr(clean_up, "KEEP_PARTIAL", 3)
    monkeypatch.setattr(clean_up, "KEEP_RECALCULATIONS", 5)
    folder, owner = with_text(tmp_path, JOBS), manager.new_owner()
    catalog = Catalog(database, Storage(folder.store))

    def publish(number, job, items):
        now = NOW + number
        manager.enqueue(database, folder, job, RunOptions(items=items), now, owner)
        (claim,) = leasing.claim(database, tmp_path, owner, False, now)
        lease, file = claim.lease_in(database), DataFile(TABLE, f"part-{number:032}.parquet", 1, 1, "A", "A")
        catalog.recover(lease)
        with catalog.store.create(file.path) as sink:
            sink.write(b"x")
        catalog.publish(lease, {TABLE: Manifest(((file,),))}, now)
        tidy_up(Context(claim, lease, catalog, (), lambda: now, summary={"tables": [TABLE]}))
        lease.finish(Outcome("finished"), {}, [], now)

    def files_of(delta):
        return pa.table(delta.get_add_actions())["path"].to_pylist()

    odd = RunOptions(args={"name": "\udcff"}, start_at=datetime(2199, 1, 1))  # PostgreSQL cannot look into this JSON
    manager.enqueue(database, folder, "odd", odd, NOW)
    publish(0, "nightly", "")
    outside = DeltaTable(f"{folder.store}/{TABLE}")
    for number in range(1, 70):
        publish(number, "recalculate", "A")
        if number == 2:
            catalog.pin(TABLE, NOW)

    stored = catalog.store.list(TABLE)
    kept = {int(name[5:-8]) for name in stored if name.startswith("part-")}
    assert {0, 2, 67, 68, 69} <= kept and len(kept) <= 8
    assert sum(name.endswith(".json") for name in stored) < 30
    with database.read() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(runs)) < 13
        versions = [each[TABLE] for each in connection.scalars(sa.select(publications.c.versions))]
    read = {name for version in versions for name in files_of(DeltaTable(f"{folder.store}/{TABLE}", version))}
    assert read == {f"part-{number:032}.parquet" for number in kept}
    outside.update_incremental()  # across the gap in the log, as a master that has long been idle does
    assert files_of(outside) == [f"part-{69:032}.parquet"]


def test_files_that_a_finished_chunk_names_stay(database, tmp_path):
    folder, owner = with_text(tmp_path, JOBS), manager.new_owner()
    catalog = Catalog(database, Storage(folder.store))
    manager.enqueue(database, folder, "nightly", RunOptions(), NOW, owner)
    (claim,) = leasing.claim(database, tmp_path, owner, False, NOW)
    catalog.recover(lease := claim.lease_in(database))
    named, stray = (DataFile(TABLE, f"part-{number:032}.parquet", 1, 1, "A", "A") for number in (1, 2))
    scratch = f"{TABLE}/part-{3:032}.arrow"
    for path in (named.path, named.index_path, stray.path, scratch):
        with catalog.store.create(path) as sink:
            sink.write(b"x")
    lease.record_chunks({"one": json.dumps({"files": [asdict(named)]}), "two": json.dumps(scratch), "three": "null"})
    clean_up.tidy(lease, catalog.store, 7, NOW)
    assert {f"{TABLE}/{name}" for name in catalog.store.list(TABLE)} == {named.path, named.index_path, scratch}
