"""A cleaned ledger of random entries."""

import numpy as np
import pyarrow as pa

from replen_actors.ingest.cleaning import clean_rows
from replen_actors.tables.inputs import LEDGER


def ledger(seed, count, items):
    random = np.random.default_rng(seed)
    span = 10 ** int(random.integers(1, 12))
    raw = {
        "entry_no": random.integers(-span, span, count),
        "item_no": random.integers(0, items, count),
        "location_code": random.integers(0, 3, count),
        "posting_date": np.datetime64("2026-09-18") - random.integers(0, 1 + 20 * seed, count),
        "entry_type": random.integers(0, 10, count),
        "quantity": random.integers(-span, span, count) / 1000,
    }
    return clean_rows(LEDGER, pa.table(raw), "made up", 1)
