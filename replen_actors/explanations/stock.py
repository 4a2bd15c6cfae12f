"""The terms of one SKU's effective inventory, with the open lines behind each."""

import numpy as np

from replen_actors.explanations.records import ExplainedStock, StockCount, StockTerm, TableRow
from replen_actors.explanations.values import MAX_LISTED, iso, plain_rows, units
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.inventory.open_lines import ORIGIN
from replen_actors.planning.rules import ALWAYS
from replen_actors.planning.workings import Workings
from replen_actors.tables.results import EXPECTED


def effective_inventory(work: Workings, sku: int) -> ExplainedStock:
    return {
        "count": _count(work, sku),
        "closing_stock": units(work.walked.by_sku[ledger_walk.BALANCE, sku]),
        "unposted": _term(work, sku, "qty_sold_not_posted", -1),
        "inventory": units(work.figures["inventory"][sku]),
        "terms": [_term(work, sku, column, sign) for column, sign in EXPECTED.items()],
        "effective_inventory": units(work.figures["effective_inventory"][sku]),
        "limited_documents": [kind for kind, window in work.rules.windows.items() if window != ALWAYS],
    }


def _count(work: Workings, sku: int) -> StockCount | None:
    counts, known_from = work.counts, work.stock_known_from[sku]
    if not (counts.is_listed[sku] or counts.is_assumed[sku]):
        return None
    return {
        "date": iso(counts.day[sku]),
        "quantity": units(counts.quantity[sku]),
        "is_listed": bool(counts.is_listed[sku]),
        "known_from": None if known_from == -ledger_walk.NEVER else iso(known_from),
    }


def _term(work: Workings, sku: int, column: str, sign: int) -> StockTerm:
    listed: list[TableRow] = []
    more_lines = more_quantity = 0
    for lines in (each for each in work.lines if each.column == column):
        own = np.flatnonzero((lines.sku == sku) & (lines.quantity != 0))
        shown, rest = np.split(own, [MAX_LISTED - len(listed)])
        listed += plain_rows(lines.rows.select([*ORIGIN, "date", "quantity"]).take(shown))
        more_lines, more_quantity = more_lines + len(rest), more_quantity + int(lines.quantity[rest].sum())
    return {
        "column": column,
        "sign": sign,
        "quantity": units(work.figures[column][sku]),
        "lines": sorted(listed, key=lambda line: line["date"] or ""),
        "more_lines": more_lines,
        "more_quantity": units(more_quantity),
    }
