"""Cleans the rows that replication delivers, a batch at a time, with no way to read a whole column first."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.errors import InputError
from replen_actors.ingest.bad_values import BadValue
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.names import COMPANY
from replen_actors.ingest.values import clean, trimmed
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import InputTable

_IDENTIFYING_FIELDS = 4
"""How many fields identify a row in a message, if it has no key."""


def shown(values: Mapping[str, object]) -> str:
    """Fields and their values, as a message shows them."""
    return ", ".join(
        f"{name} {'(blank)' if value in ('', None) else str(value)[:60]}" for name, value in values.items()
    )


class StreamCleaner(Cleaner):
    """A `Cleaner` for a subjob that fills an input table.

    Numbers and dates are read as the settings say, because batches might suggest different formats. Errors name a row
    by its key, because a database has no row numbers.
    """

    may_end_in_total = False

    def __init__(
        self, table: InputTable, source: str, reading: Reading, headers: Sequence[str], key: Sequence[str]
    ) -> None:
        super().__init__(table, source, reading)
        self.begin(headers, lambda header: pa.array([], pa.string()))
        own_key = [self.matches[name] for name in table.key if name in self.matches]
        self._identifying_headers = list(key) or own_key or list(self.matches.values())[:_IDENTIFYING_FIELDS]
        self._companies: set[str] = set()
        self._batch, self._first_row = pa.table({}), 1

    def columns_for(self, headers: Sequence[str]) -> tuple[str, ...]:
        """The table's columns that these headers match. The company has none, as only one company's rows are kept."""
        return tuple(name for header in headers for name, own in self.matches.items() if own == header != COMPANY)

    def place(self, row_number: int) -> str:
        return f"{self.table.name}, row {self.known_by(row_number)}"

    def known_by(self, row_number: int) -> str:
        """Words that identify a row of the latest batch, such as "with Entry No. 7"."""
        (row,) = self._batch.select(self._identifying_headers).slice(row_number - self._first_row, 1).to_pylist()
        return f"with {shown(row)}"

    def next_batch(self, raw: pa.Table) -> tuple[pa.Table, pa.Table]:
        """The clean rows, and the raw ones that were left out, such as comment lines."""
        self._batch, self._first_row = raw, self._first_row + len(self._batch)
        self._batch = raw = pa.table({name: self._decoded(raw[name], name) for name in raw.column_names})
        if COMPANY in self.matches:
            self._companies.update(trimmed(pc.unique(raw[COMPANY])).drop_null().to_pylist())
            self.choose_company(sorted(self._companies))
        rows = self.clean(raw, np.arange(self._first_row, self._first_row + len(raw)))
        if len(rows) == len(raw):
            return rows, raw[:0]
        left_out = np.ones(len(raw), bool)
        left_out[rows["source_row"].to_numpy() - self._first_row] = False
        return rows, raw.filter(left_out)

    def clean_keys(self, raw: pa.Table) -> pa.Table:
        """Clean a batch that holds only key columns. A key that cannot be cleaned is dropped: no stored row has it."""
        raw = raw.filter(self.of_our_company(raw)) if COMPANY in raw.column_names else raw
        columns = [column for column in self.table.columns if self.matches.get(column.name) in raw.column_names]
        while raw:
            try:
                return pa.table(
                    {c.name: clean(raw[self.matches[c.name]], c, self._conventions[c.name]) for c in columns}
                )
            except BadValue as bad:
                raw = pa.concat_tables([raw[: bad.index], raw[bad.index + 1 :]])
        return self.table.schema.empty_table().select([column.name for column in columns])

    def _decoded(self, column: pa.ChunkedArray, header: str) -> pa.ChunkedArray:
        if not any(test(column.type) for test in _IS_BYTES):
            return column
        try:
            return column.cast(pa.string())
        except pa.ArrowInvalid:
            values = (each or b"" for each in column.to_pylist())
            index = next(n for n, each in enumerate(values) if each.decode(errors="ignore").encode() != each)
            raise InputError(f"{self.place(self._first_row + index)}, column {header}: it is not UTF-8 text.") from None


_IS_BYTES = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary, pa.types.is_binary_view)
