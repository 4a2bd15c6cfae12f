"""The store as a source: the tables of one publication."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from replen_actors.base.storage import Storage
from replen_actors.errors import NotFound
from replen_actors.replication.ports import Query
from replen_actors.replication.selecting import Unindexed
from replen_actors.store.manifest import Manifest, meets, only_files
from replen_actors.store.reading import scan
from replen_actors.tables.inputs import TABLES
from replen_actors.tables.schemas import schema_of

_BOOKKEEPING = ("source", "source_row")
_BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class StoreSource(Unindexed):
    """Reads the published tables that these manifests describe."""

    store: Storage
    manifests: Mapping[str, Manifest]

    def schema(self, table: str) -> pa.Schema:
        schema = schema_of(table)
        if table not in self.manifests:
            raise NotFound(f"no {table} has been published. `replen run` loads and calculates.")
        return pa.schema(field for field in schema if table not in TABLES or field.name not in _BOOKKEEPING)

    def read(self, query: Query) -> Iterator[pa.Table]:
        fields = query.fields or self.schema(query.table).names
        manifest = self.manifests[query.table]
        if query.counter == "entry_no":
            manifest = Manifest(only_files(manifest.sorted_sets, lambda file: meets(file.entry_nos, query.spans)))
        for rows in scan(self.store, query.table, manifest, query.filters.get("item_no", "")):
            for start in range(0, len(rows), _BATCH_ROWS):
                yield rows.select(fields).slice(start, _BATCH_ROWS)

    def highest(self, table: str, counter: str) -> int | None:
        if counter != "entry_no":
            return super().highest(table, counter)
        return max((file.entry_nos[1] for file in self.manifests[table].files if file.entry_nos), default=None)
