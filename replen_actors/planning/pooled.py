"""Named rows of whole numbers, packed as text so that tasks, their results and manifests carry them at little cost."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa

Figures = Mapping[str, np.ndarray]
_SCHEMA = pa.schema({"name": pa.string(), "values": pa.list_(pa.int64())})


def pack(figures: Figures) -> str:
    names, sink = sorted(figures), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, _SCHEMA, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write(pa.record_batch([names, [np.atleast_1d(figures[name]) for name in names]], _SCHEMA))
    return b64encode(sink.getvalue()).decode()


@lru_cache(maxsize=4)
def unpack(text: str) -> Figures:
    if not text:
        return {}
    names, values = pa.ipc.open_stream(b64decode(text)).read_next_batch().columns
    rows = np.split(values.flatten().to_numpy(), values.offsets.to_numpy()[1:-1])
    return dict(zip(names.to_pylist(), rows, strict=False))


def add_up(parts: Iterable[str]) -> Figures:
    totals: dict[str, np.ndarray] = {}
    for part in parts:
        for name, values in unpack(part).items():
            totals[name] = totals.get(name, 0) + values
    return totals
