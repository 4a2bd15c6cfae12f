"""Tell which rows may be marked as sent: those that are still as they were read."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import numbers
from replen_actors.replication.selecting import lacking

DIGEST = "\0digest"


def with_digests(rows: pa.Table, key: Sequence[str]) -> pa.Table:
    """Each row's key, and a hash of all its fields."""
    from pandas.util import hash_pandas_object

    cells = [column if pa.types.is_binary(column.type) else column.cast(pa.string()) for column in rows.columns]
    digests = hash_pandas_object(pa.table(cells, rows.column_names).to_pandas(), index=False, categorize=False)
    return rows.select(key).append_column(DIGEST, pa.array(digests.to_numpy().view(np.int64)))


def unchanged(sent: pa.Table, unsent: Iterable[pa.Table]) -> pa.Table:
    """The keys of the `sent` rows, less those whose row in `unsent`, as it is now, has another digest."""
    keys = sent.drop_columns(DIGEST)
    now = pa.concat_tables([sent[:0], *(with_digests(rows, keys.column_names) for rows in unsent)])
    return lacking(keys, now.filter(~np.isin(numbers(now[DIGEST]), numbers(sent[DIGEST]))).drop_columns(DIGEST))
