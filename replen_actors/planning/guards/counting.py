"""Counts the evidence of accidents in one range of items."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SCALE, SKU, numbers
from replen_actors.base.keys import KeySpace, find
from replen_actors.planning.guards import entry_scans
from replen_actors.planning.guards.evidence import LINE_TABLES, Evidence, Tally
from replen_actors.planning.guards.holds import largest_moves
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.tables.results import EXPECTED

BARCODE = 10**7 * SCALE
"""The shortest barcodes have eight digits."""


def count_evidence(
    stock: StockFigures,
    can_order: np.ndarray,
    need: np.ndarray,
    is_held: np.ndarray,
    orders_later: np.ndarray,
    since: int | None,
) -> Evidence:
    """`since` is the day of the last good night's last posting. That night's figures may be among the input tables.

    `orders_later` marks the SKUs that may not order tonight.
    """
    chosen, need = stock.chosen, np.where(is_held, 0, need)
    is_below_zero = chosen.is_calculated & (stock.figures["inventory"] < 0)
    tallies = {
        "below zero": _tally(chosen.skus, is_below_zero, chosen.is_calculated, need),
        "held": _tally(chosen.skus, is_held),
        "huge": _tally(chosen.skus, _with_barcode(stock) & chosen.is_calculated & ~is_held),
    }
    if stock.rules.stock_list:
        sells = chosen.is_calculated & (stock.figures["daily_sales"] > 0)
        tallies["not listed"] = _tally(chosen.skus, sells & stock.counts.is_assumed, sells, need)
    for column in ("qty_on_purchase_order", "qty_in_transfer_in", "qty_on_sales_order"):
        tallies.update(_listed_twice(stock, column, can_order))
    if since is not None and (before := stock.tables.get("item_quantities")):
        tallies.update(_changes(stock, can_order, need, orders_later, before, since))
    return Evidence(tallies, _total(need))


def _total(quantities: np.ndarray) -> int:
    """An exact sum that cannot overflow."""
    return (int((quantities >> 32).sum()) << 32) + int((quantities & 0xFFFFFFFF).sum())


def _tally(
    skus: pa.Table, marks: np.ndarray, could: np.ndarray | None = None, effect: np.ndarray | None = None
) -> Tally:
    """`marks` are the SKUs that show an accident, and `could` those that could have. `effect` is on their orders."""
    out_of = 0 if could is None else int(np.count_nonzero(could))
    if not marks.any():
        return Tally(out_of=out_of)
    item, variant, location = (skus[name][int(marks.argmax())].as_py() for name in SKU)
    name = f"item {item}, variant {variant}," if variant else f"item {item}"
    example = f"{name} at {location or '(blank)'}"
    return Tally(int(np.count_nonzero(marks)), out_of, 0 if effect is None else _total(effect[marks]), example)


def _with_barcode(stock: StockFigures) -> np.ndarray:
    """The SKUs with a quantity of eight digits or more that is not round, and 1,000 times any other of theirs."""
    sizes = np.abs(stock.walked.by_sku[ledger_walk.BALANCE])
    has_huge_stock = sizes >= BARCODE
    for lines in stock.lines:
        if (is_huge := np.abs(lines.quantity) >= BARCODE).any():
            sizes[lines.sku[is_huge]] = np.abs(lines.quantity[is_huge])
    if not (is_huge := sizes >= BARCODE).any():
        return is_huge
    largest, second, _ = largest_moves(stock, is_huge)
    # A huge stock is due to the largest entry, which is set beside the next. A huge line is set beside the largest.
    odd, other = np.where(has_huge_stock, largest, sizes), np.where(has_huge_stock, second, largest)
    return is_huge & (odd % (1000 * SCALE) != 0) & (odd // 1000 > other)


def _listed_twice(stock: StockFigures, column: str, can_order: np.ndarray) -> Iterator[tuple[str, Tally]]:
    """The SKUs that have two lines with the same quantity and date, and those that have them in two files."""
    has_lines, has_twins, in_two_files = np.zeros((3, len(can_order)), bool)
    for lines in (each for each in stock.lines if each.column == column):
        day, source = np.where(lines.is_dated, lines.day, 0), numbers(lines.rows["source"])
        order = np.lexsort((source, lines.quantity, day, lines.sku))
        order = order[lines.quantity[order] != 0]
        is_twin = np.all([np.diff(each[order]) == 0 for each in (lines.sku, day, lines.quantity)], axis=0)
        has_lines[lines.sku[order]] = True
        has_twins[lines.sku[order[1:][is_twin]]] = True
        in_two_files[lines.sku[order[1:][is_twin & (np.diff(source[order]) != 0)]]] = True
    if EXPECTED[column] < 0:  # two customers may well order the same
        has_twins = in_two_files
    for kind, marks in (("twice", has_twins), ("in two files", in_two_files)):
        yield f"{kind} {column}", _tally(stock.chosen.skus, marks & can_order, has_lines & can_order)


def _changes(
    stock: StockFigures, can_order: np.ndarray, need: np.ndarray, orders_later: np.ndarray, before: pa.Table, since: int
) -> Iterator[tuple[str, Tally]]:
    """Set each SKU's figures of the last good night beside tonight's, and beside what was posted in between."""
    places = find(*KeySpace([stock.chosen.skus, before]).keys)

    def tonight(values: np.ndarray) -> np.ndarray:
        return np.append(values, np.zeros(1, values.dtype))[places]  # a SKU that is gone has nothing

    moves = np.zeros((3, len(need)), np.int64)
    entry_scans.moves_since(stock.posted_entries, stock.skus, places[places >= 0], since, stock.rules.work_day, moves)
    came, went, later = map(tonight, moves)
    # `rise` is how much the stock has risen since that night, counting the entries after the work date too.
    # What was posted on the last night's last day may have been seen then or not, so it is allowed for both ways.
    rise = tonight(stock.walked.by_sku[ledger_walk.BALANCE]) + later
    rise -= numbers(before["inventory"]) + numbers(before["qty_sold_not_posted"])
    is_calculated = tonight(stock.chosen.is_calculated) | (places < 0)
    is_counted = tonight(stock.counts.is_listed | stock.counts.is_assumed)
    has_jumped = is_calculated & ~is_counted & ((rise > came) | (rise < -went))
    yield "stock moved", _tally(before, has_jumped, is_calculated)

    for column in LINE_TABLES:
        had, is_receipt = numbers(before[column]), EXPECTED.get(column, -1) > 0
        posted = np.maximum(rise + went if is_receipt else came - rise, 0)  # the most that the ledger can explain
        gone = np.where((had > 0) & tonight(can_order), had - tonight(stock.figures[column]) - posted, 0)
        # A SKU may order its lost receipts again on its next order day, and by then the loss no longer shows.
        effect = np.where(tonight(orders_later), gone, np.minimum(gone, tonight(need))) if is_receipt else gone
        yield f"gone {column}", _tally(before, gone > 0, had > 0, effect)
