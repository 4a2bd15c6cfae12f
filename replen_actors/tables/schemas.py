"""The schema and the sort order of every table, input and result alike."""

import pyarrow as pa

from replen_actors.base.arrays import plain_schema
from replen_actors.errors import NotFound, did_you_mean
from replen_actors.tables.inputs import TABLES
from replen_actors.tables.results import RESULT_ORDER, RESULTS

SCHEMAS = RESULTS | {name: table.schema for name, table in TABLES.items()}
ORDERS = RESULT_ORDER | {name: table.order for name, table in TABLES.items()}


def schema_of(table: str) -> pa.Schema:
    """A table's schema as users see it, in plain types."""
    if table not in SCHEMAS:
        raise NotFound(f"There is no table '{table}'. {did_you_mean(table, SCHEMAS)}")
    return plain_schema(SCHEMAS[table])
