"""Reads Parquet files, a row group at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.formats import Batches


def split(source: pa.NativeFile, part_rows: int) -> list[tuple[int, int]]:
    """Ranges of row groups, of about `part_rows` rows each, that can be read in parallel."""
    metadata, parts = pq.read_metadata(source), []
    first = rows = 0
    for group in range(metadata.num_row_groups):
        size = metadata.row_group(group).num_rows
        if rows and rows + size > part_rows:
            parts.append((first, group))
            first, rows = group, 0
        rows += size
    return [*parts, (first, metadata.num_row_groups)]


def read(source: pa.NativeFile, cleaner: Cleaner, part: tuple[int, int] | None, batch_rows: int) -> Batches:
    metadata = pq.read_metadata(source)

    def opened(headers: list[str]) -> pq.ParquetFile:
        options = {"pre_buffer": False, "page_checksum_verification": True}
        return pq.ParquetFile(source, metadata=metadata, read_dictionary=headers, **options)

    def all_values(header: str) -> pa.Array:
        batches = opened([header]).iter_batches(batch_rows, columns=[header])
        return pa.chunked_array([batch[0].unique().cast(pa.string()) for batch in batches], pa.string())

    cleaner.begin(metadata.schema.to_arrow_schema().names, all_values)
    headers = list(dict.fromkeys(cleaner.matches.values()))
    first, end = part or (0, metadata.num_row_groups)
    file, row = opened(headers), 1 + sum(metadata.row_group(group).num_rows for group in range(first))
    for group in range(first, end):
        for batch in file.iter_batches(batch_rows, [group], headers, use_threads=False):
            yield pa.table(batch), np.arange(row, row + len(batch))
            row += len(batch)
