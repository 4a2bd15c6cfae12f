"""The Arrow form of a data file, for staged rows that wait to be merged. It needs no encoding or decoding."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from replen_actors.base.arrays import CODE, coded, numbers, whole
from replen_actors.base.packing import unpack
from replen_actors.base.storage import Storage
from replen_actors.store.checksums import FOOTER, SectionWriter, open_checked
from replen_actors.store.manifest import DataFile, Selection

_BATCH_ROWS = 1 << 16


def write(sink: SectionWriter, packed: pa.Table, leading: str) -> None:
    """Each batch is a section. The first has no rows, so that the dictionaries before it are quick to check."""
    firsts = json.dumps(whole(packed[leading])[::_BATCH_ROWS].to_pylist())
    with pa.ipc.new_file(sink, packed.schema, metadata={"firsts": firsts}) as writer:
        batches = packed.to_batches(_BATCH_ROWS)
        for batch in (batches[0][:0], *batches):
            writer.write_batch(batch)
            sink.end_section()


def column_names(store: Storage, file: DataFile, leading: str) -> list[str]:
    with open_checked(store, file, [FOOTER]) as source:
        return list(pa.ipc.open_file(source).schema.names)


def read(
    store: Storage, file: DataFile, fields: Sequence[pa.Field], leading: str, selection: Selection
) -> list[pa.Table]:
    """The rows within the selection's bounds."""

    def before_stop(codes: Any) -> int:
        return len(codes) if selection.stop is None else bisect_left(codes, selection.stop, key=str)

    with open_checked(store, file, [FOOTER]) as source:
        firsts = json.loads(pa.ipc.open_file(source).metadata[b"firsts"])
    batches = range(max(bisect_left(firsts, selection.start), 1), before_stop(firsts) + 1)
    if not batches:
        return []
    with open_checked(store, file, [0, *batches, FOOTER]) as source:
        reader = pa.ipc.open_file(source)
        rows = pa.Table.from_batches([reader.get_batch(batch) for batch in batches])
        first = bisect_left(rows[leading], selection.start, key=str)
        rows = rows[first : before_stop(rows[leading])]
        return [_detached(unpack(rows, fields, leading))] if rows else []


def _detached(rows: pa.Table) -> pa.Table:
    """The rows with copies of their dictionaries. The originals would keep all of a merge's files mapped."""
    columns = (whole(column) for column in rows.columns)
    own = [coded(numbers(each), pa.concat_arrays([each.dictionary])) if each.type == CODE else each for each in columns]
    return pa.table(own, schema=rows.schema)
