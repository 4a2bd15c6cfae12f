"""The guards in the simulator, on a real store: ordinary nights pass, and damaged input never passes in silence."""

import re
import time
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from tests.support.simulator.chain import DAY, STORES, Chain
from tests.support.simulator.stored_nights import StoredChain

LEDGER = "item_ledger_entries"
QUICK_NIGHTS = {"keep_days": 0, "jobs": {"nightly": {"tables": ["item_quantities", "proposals"]}}}
"""The guards need only the last night, and these two of its tables."""


@pytest.mark.parametrize("nights", [45, pytest.param(365, marks=[pytest.mark.slow, pytest.mark.timeout(600)])])
def test_ordinary_nights_raise_no_stop(tmp_path, nights):
    """There are holidays, closed Sundays and stock-outs, and a tenth of the orders are late, cut or cancelled."""
    chain, warnings = Chain(seed=1, items=12, steady=False), []
    stored = StoredChain(tmp_path, chain, mishap_share=0.1, settings=QUICK_NIGHTS)
    for night in range(nights):
        stored.trade()
        stored.export()
        # Clean-up sees the days pass. Otherwise the store would keep every night, and each would cost more.
        run = stored.shop.run(clock=lambda days=night: time.time() + days * DAY.total_seconds())
        assert run["status"] == "finished", (stored.shop.day, run["error"])
        assert not any(row["reason_code"] == "held" for row in stored.order().values())
        warnings += run["warnings"]
    assert stored.erp.mishaps["cancelled"] > 0
    assert all("has lost lines" in warning for warning in warnings)
    assert len(warnings) <= stored.erp.mishaps["cancelled"] + stored.erp.mishaps["cut"]


# Each damage takes a table's rows, and returns the damaged rows and a pattern for a message that names the cause.


def lose_file(name, rows, random, today):
    return None, name


def cut_short(name, rows, random, today):
    return rows[: random.randrange(len(rows))], "ledger" if name == LEDGER else name


def list_twice(name, rows, random, today):
    return rows * 2, "twice"


def lose_days(name, rows, random, today):
    last = today - random.randint(0, 50) * DAY
    first = last - random.randint(0, 4) * DAY
    return [row for row in rows if not first <= row["posting_date"] <= last], "ledger lacks"


def lose_openings(name, rows, random, today):
    first = rows[0]["posting_date"] + random.randint(1, 30) * DAY
    return [row for row in rows if row["posting_date"] >= first], "opening balances|shrink the ledger"


def lose_store(name, rows, random, today):
    store = random.choice(STORES)
    return [row for row in rows if row["location_code"] != store], store


def flip_sales(name, rows, random, today):
    first = today - random.randint(0, 80) * DAY
    for row in rows:
        if row["entry_type"] == "Sale" and row["posting_date"] >= first:
            row["quantity"] *= -1
    return rows, "sign of a return"


def scan_barcode(name, rows, random, today):
    row, column = random.choice(rows), "quantity" if name == LEDGER else "outstanding_qty_base"
    row[column] = Decimal(random.randrange(10**9, 10**11)).copy_sign(row[column])
    return rows, "barcode|held"


def mistype_year(name, rows, random, today):
    row = random.choice(rows)
    row["posting_date"] = row["posting_date"].replace(year=2062)
    return rows, "2062"


DAMAGES = [
    *(
        (LEDGER, each)
        for each in (cut_short, lose_days, lose_openings, lose_store, flip_sales, scan_barcode, mistype_year)
    ),
    *(
        (name, each)
        for name in ("purchase_lines", "transfer_lines")
        for each in (lose_file, cut_short, list_twice, scan_barcode)
    ),
    *((name, each) for name in ("sales_lines", "parameters", "closed_days") for each in (lose_file, cut_short)),
]


def quantities(rows):
    return {sku: row["quantity"] for sku, row in rows.items() if row["quantity"]}


def test_damaged_input_never_changes_an_order_in_silence(tmp_path, seed=2, rounds=2):
    random, stops = Random(seed), 0
    stored = StoredChain(tmp_path, Chain(seed, items=12, steady=False), mishap_share=0.1)
    for name, damage in random.sample(DAMAGES * rounds, rounds * len(DAMAGES)):
        stored.trade()
        stored.export(tables := stored.tables())
        assert (run := stored.shop.run())["status"] == "finished", run["error"]
        right = quantities(stored.order())
        if not tables[name]:
            continue

        rows, cause = damage(name, tables[name].to_pylist(), random, stored.shop.day)
        stored.export({name: None if rows is None else pa.Table.from_pylist(rows, tables[name].schema)})
        run = stored.shop.run()
        is_same = quantities(stored.published()) == right
        said = "\n".join([run["error"] or "", *run["warnings"]])
        assert is_same or not run["error"]
        assert re.search(cause, said) or (is_same and not run["error"]), (name, damage.__name__, said)
        stops += bool(run["error"])
    assert stops > len(DAMAGES) // 2
