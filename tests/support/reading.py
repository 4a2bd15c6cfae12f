"""Builders for tests of how input is read and cleaned."""

from datetime import date

import pyarrow as pa
import pytest

import replen_actors
from replen_actors.errors import InputError
from replen_actors.ingest.frames import parts_of
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import TABLES

TODAY = date(2026, 9, 18)
ENTRY = {"item_no": "A", "location_code": "S1", "posting_date": TODAY, "entry_type": "Purchase", "quantity": 1}


def read(given, table="item_ledger_entries"):
    return [row for part in parts_of(TABLES[table], given, Reading()) for rows in part() for row in rows.to_pylist()]


def ledger(**columns):
    count = len(next(iter(columns.values()), [0]))
    return pa.table({name: [value] * count for name, value in ENTRY.items()} | columns)


def cleaned(name, values):
    return [row[name] for row in read(ledger(**{name: values}))]


def calculate(entries=None, **tables):
    return replen_actors.calculate(item_ledger_entries=entries or ledger(), work_date=TODAY, **tables)


def refusal(action, *args, **options):
    with pytest.raises(InputError) as caught:
        action(*args, **options)
    return str(caught.value)
