"""The Parquet form of a data file. A reader skips row groups by the range of their leading column."""

from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from replen_actors.base.arrays import CODE, with_own_codes
from replen_actors.base.storage import Storage
from replen_actors.store.checksums import FOOTER, SectionWriter, open_checked
from replen_actors.store.manifest import DataFile, Selection

ROW_GROUP_ROWS = 1 << 17
_RISING = ("entry_no", "source_row", "posting_date", "date_out_of_stock", "date_in_stock")
"""These rise within a SKU, so their differences take fewer bits than a dictionary's ids."""


def write(sink: SectionWriter, rows: pa.Table, leading: str) -> None:
    """Each row group is a section."""
    rising = [name for name in rows.column_names if name in _RISING]
    flags = [field.name for field in rows.schema if pa.types.is_boolean(field.type)]
    with pq.ParquetWriter(
        sink,
        rows.schema,
        compression="none",  # the encodings leave little for a codec to find
        use_dictionary=[name for name in rows.column_names if name not in (*rising, *flags)],
        column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED") | dict.fromkeys(flags, "RLE"),
        dictionary_pagesize_limit=1 << 24,  # room for a row group of all different items
        write_statistics=[leading],
        store_decimal_as_integer=True,
        store_schema=False,  # other readers should see plain strings and decimals
        data_page_version="1.0",
        write_batch_size=1 << 14,
        max_rows_per_page=ROW_GROUP_ROWS,
    ) as writer:
        for start in range(0, len(rows), ROW_GROUP_ROWS):
            # A row group stores the whole dictionary it is given, so it is given only its own part.
            writer.write_table(with_own_codes(rows.slice(start, ROW_GROUP_ROWS), leading))
            sink.end_section()


@lru_cache(maxsize=512)
def _footer(store: Storage, file: DataFile, leading: str) -> tuple[pq.FileMetaData, list[tuple[str, str]]]:
    with open_checked(store, file, [FOOTER]) as source:
        metadata = pq.read_metadata(source)
    column = metadata.schema.names.index(leading)
    groups = (metadata.row_group(group) for group in range(metadata.num_row_groups))
    return metadata, [((each := group.column(column).statistics).min, each.max) for group in groups]


def column_names(store: Storage, file: DataFile, leading: str) -> list[str]:
    return list(_footer(store, file, leading)[0].schema.names)


def read(
    store: Storage, file: DataFile, fields: Sequence[pa.Field], leading: str, selection: Selection
) -> list[pa.Table]:
    """The row groups that may hold selected rows. Quantities come as decimal128."""
    metadata, bounds = _footer(store, file, leading)
    names, codes = [field.name for field in fields], [field.name for field in fields if field.type == CODE]
    groups = [group for group, ends in enumerate(bounds) if selection.may_touch(*ends)]
    # The footer is checked although it is cached, so that a warm service notices what a new process would.
    with open_checked(store, file, [*groups, FOOTER]) as source:
        reader = pq.ParquetFile(source, metadata=metadata, read_dictionary=codes, pre_buffer=not store.is_local)
        return [reader.read_row_group(group, names, use_threads=False) for group in groups]
