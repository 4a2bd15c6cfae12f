"""The Arrow form of a data file, for staged rows that wait to be merged. It needs no encoding or decoding."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from replen_actors.base.arrays import CODE, coded, numbers, whole
from replen_actors.base.packing import unpack
from replen_actors.base.storage import Storage
from replen_actors.store.manifest import Selection

_BATCH_ROWS = 1 << 16


def write(sink: pa.NativeFile, packed: pa.Table, leading: str) -> None:
    firsts = json.dumps(whole(packed[leading])[::_BATCH_ROWS].to_pylist())
    with pa.ipc.new_file(sink, packed.schema, metadata={"firsts": firsts}) as writer:
        writer.write_table(packed, _BATCH_ROWS)


def column_names(store: Storage, path: str, leading: str) -> list[str]:
    with store.map(path) as source:
        return list(pa.ipc.open_file(source).schema.names)


def read(store: Storage, path: str, fields: Sequence[pa.Field], leading: str, selection: Selection) -> list[pa.Table]:
    """The rows within the selection's bounds."""

    def before_stop(codes: Any) -> int:
        return len(codes) if selection.stop is None else bisect_left(codes, selection.stop, key=str)

    with store.map(path) as source:
        reader = pa.ipc.open_file(source)
        firsts = json.loads(reader.metadata[b"firsts"])
        batches = range(max(bisect_left(firsts, selection.start) - 1, 0), before_stop(firsts))
        if not batches:
            return []
        rows = pa.Table.from_batches([reader.get_batch(batch) for batch in batches])
        first = bisect_left(rows[leading], selection.start, key=str)
        rows = rows[first : before_stop(rows[leading])]
        return [_detached(unpack(rows, fields, leading))] if rows else []


def _detached(rows: pa.Table) -> pa.Table:
    """The rows with copies of their dictionaries. The originals would keep all of a merge's files mapped."""
    columns = (whole(column) for column in rows.columns)
    own = [coded(numbers(each), pa.concat_arrays([each.dictionary])) if each.type == CODE else each for each in columns]
    return pa.table(own, schema=rows.schema)
