"""Each SKU's terms for ordering, from its parameters."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SCALE, SKU, flags, is_any, numbers, product, whole
from replen_actors.base.keys import ids_among
from replen_actors.base.weekdays import EVERY_DAY
from replen_actors.errors import InputError
from replen_actors.planning.assortment import NO_END, SKIPS, Assortment
from replen_actors.planning.demand.periods import LEVEL_DAYS, MAX_AHEAD_DAYS
from replen_actors.planning.inventory.ledger_walk import NEVER, OPENED
from replen_actors.planning.inventory.receipts import sold_since_order
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.methods import all_methods
from replen_actors.planning.network.tiers import gathered
from replen_actors.planning.policy.projection import Policy
from replen_actors.planning.policy.schedule import quiet_nights
from replen_actors.settings.calculation import CALCULATION_TYPES
from replen_actors.tables.inputs import FROM_VENDOR
from replen_actors.tables.results import EXPECTED

OPEN_ENDED_DAYS = 28
"""How long after its delivery day a SKU counts open lines if it has no cover, or no lead time set."""
GRACE_DAYS = 3
"""The same for a SKU with a service level, so that a short delay is not ordered again."""
COVER_BEHIND_LEVELS = 7
"""The cover of a warehouse that has none, and whose stores go by levels or replace their sales.

Their orders can come days early.
"""
_SHUT = [SKIPS.index(reason) for reason in ("in-transit location", "inactive location")]
_UNSET = -1


@dataclass(frozen=True)
class Terms:
    """By SKU, whether and how it orders."""

    policy: Policy
    method: np.ndarray
    """A place in `CALCULATION_TYPES`."""
    follows_forecast: np.ndarray
    life_days: np.ndarray
    days_left: np.ndarray
    """Until its range ends, or 0. `policy` has these two for shelves alone."""
    minimum_order_value: np.ndarray
    last_order_day: np.ndarray
    """For a SKU that replaces its sales, the date after which they count."""
    is_transfer: np.ndarray
    is_blocked: np.ndarray
    """By `block_transfer` or `block_purchase`, whichever is its kind."""
    is_purchasing_blocked: np.ndarray
    """It would be bought, but its item has Purchasing Blocked."""
    lacks_cover: np.ndarray
    lacks_value: np.ndarray
    """None of the parameters that its method needs is set."""


def terms_of(stock: StockFigures) -> Terms:
    chosen, work_day = stock.chosen, stock.rules.work_day
    values, is_warehouse, is_transfer = chosen.values, chosen.is_warehouse, chosen.warehouse_key >= 0
    if (chosen.tier < 0).any():
        raise _circle(stock)

    def by_kind(transfer: str, purchase: str, unset: int) -> np.ndarray:
        return np.where(is_transfer, values.number(transfer, unset), values.number(purchase, unset))

    method, by_levels, lacks_value = _methods(chosen)
    follows_forecast, replaces_sales = np.array(
        [(each.follows_forecast, each.replaces_sales) for each in all_methods()]
    )[method].T.copy()
    follows_forecast &= not stock.rules.skips_forecast
    is_blocked = np.where(is_transfer, values.flag("block_transfer"), values.flag("block_purchase"))
    is_purchasing_blocked = (
        np.append(flags(stock.tables["items"]["purchasing_blocked"]), False)[chosen.item_row] & ~is_transfer
    )
    has_location = numbers(chosen.skus["location_code"]) > 0
    is_free = (chosen.skip < 0) & has_location & ~is_blocked & ~is_purchasing_blocked & ~chosen.has_left_range
    is_cross_dock = is_warehouse & ~is_transfer & is_free & values.flag("cross_dock")
    by_levels &= ~is_cross_dock

    life_days, range_to = values.number("shelf_life_days"), values.number("range_to", NO_END)
    days_left = np.where(range_to == NO_END, 0, np.maximum(range_to - work_day, 0))
    needs_no_cover = by_levels | replaces_sales
    cover, shares_cover = _covers(chosen, needs_no_cover, is_cross_dock)
    usual_cover = COVER_BEHIND_LEVELS * gathered(
        np.logical_or, needs_no_cover & ~is_warehouse, chosen.warehouse, chosen.tier
    )
    service_level = _service_levels(chosen, follows_forecast) * ~is_cross_dock
    cover_days = np.where(cover >= 0, cover, usual_cover * ~needs_no_cover * ~is_cross_dock)
    # What a warehouse holds must leave its stores half of the shelf life.
    cover_days = np.where(is_warehouse & (life_days > 0), np.minimum(cover_days, life_days // 2), cover_days)
    first_quantity, earliest_delivery = _first_deliveries(stock)
    lacks_cover = (cover < 0) & (service_level == 0) & ~needs_no_cover & ~is_warehouse & (first_quantity == 0)

    lead_days = by_kind("transfer_lead_time_days", "lead_time_days", _UNSET)
    is_open_ended = ((cover < 0) & (service_level == 0)) | (lead_days < 0) | is_cross_dock
    lead_days = np.maximum(lead_days, 0)
    order_days, delivery_days = (
        np.where(is_transfer, values.weekdays(f"transfer_{name}"), values.weekdays(name))
        for name in ("order_weekdays", "delivery_weekdays")
    )
    quiet = quiet_nights(order_days, delivery_days, lead_days, work_day)
    docked = np.flatnonzero(np.append(is_cross_dock, False)[chosen.warehouse])
    quiet[docked] = quiet[chosen.warehouse[docked]]
    lead_days[docked] += lead_days[chosen.warehouse[docked]]
    multiple = by_kind("transfer_multiple", "order_multiple", 0)
    multiple[multiple == 0] = SCALE
    least_order = -(-values.number("minimum_order_quantity") // multiple) * multiple * ~is_transfer
    smallest = np.maximum(least_order, multiple)
    last_order_day, unreplaced = _sales_to_replace(stock, replaces_sales, lead_days, smallest, quiet)

    policy = Policy(
        can_order=is_free & ~lacks_cover,
        by_levels=by_levels,
        lead_days=lead_days,
        cover_days=cover_days,
        line_days=np.where(is_open_ended, OPEN_ENDED_DAYS, GRACE_DAYS * (service_level > 0)),
        reorder_point=chosen.shelf_value("reorder_point"),
        maximum=chosen.shelf_value("maximum_inventory") * ~is_cross_dock,
        multiple=multiple,
        round_up_from=_round_up_from(values.number("rounding_precision_percent"), multiple),
        warehouse=chosen.warehouse,
        is_warehouse=is_warehouse,
        shares_cover=shares_cover,
        can_ship=~np.isin(chosen.skip, _SHUT),
        service_level=service_level,
        quiet_nights=quiet,
        days_without_delivery=EVERY_DAY - delivery_days,
        tier=chosen.tier,
        is_cross_dock=is_cross_dock,
        replaces_sales=replaces_sales,
        unreplaced=unreplaced,
        safety_stock=chosen.shelf_value("safety_stock"),
        least_order=least_order,
        first_quantity=first_quantity,
        earliest_delivery=earliest_delivery,
        first_day=np.maximum(values.number("range_from") - work_day, 0) * ~is_warehouse,
        last_day=days_left * ~is_warehouse,
        life_days=life_days * ~is_warehouse,
    )
    if len(far := np.flatnonzero(follows_forecast & (lead_days + cover_days > MAX_AHEAD_DAYS))):
        item, _, location = (chosen.skus[name][far[0]].as_py() for name in SKU)
        raise InputError(
            f"For item '{item}' at {location}, lead time and cover come to more than the {MAX_AHEAD_DAYS} days that a "
            "forecast reaches. Shorten them, or set its calculation_type to average_usage."
        )
    vendors = stock.tables["vendors"]
    minimums = numbers(vendors["minimum_order_value"]) * flags(vendors["minimum_order_value"].is_valid())
    minimum = np.append(minimums, 0)[ids_among(chosen.vendor, whole(vendors["vendor_no"]).cast(pa.string()))]
    return Terms(
        policy,
        method,
        follows_forecast,
        life_days,
        days_left,
        minimum * ~is_transfer,
        last_order_day,
        is_transfer,
        is_blocked,
        is_purchasing_blocked,
        lacks_cover,
        lacks_value,
    )


def _first_deliveries(stock: StockFigures) -> tuple[np.ndarray, np.ndarray]:
    """By SKU, its `initial_quantity` if that is still to be ordered, and the first day for any delivery after it."""
    quantity = stock.chosen.shelf_value("initial_quantity") * (stock.walked.by_sku[OPENED] > stock.rules.work_day)
    awaited = np.zeros(len(quantity), np.int64)
    for lines in (each for each in stock.lines if EXPECTED.get(each.column, 0) > 0 and quantity.any()):
        day = np.where(lines.is_dated, lines.day - stock.rules.work_day, 0).clip(0, OPEN_ENDED_DAYS + MAX_AHEAD_DAYS)
        np.maximum.at(awaited, lines.sku, (day + 1) * (lines.quantity > 0))
    return quantity * (awaited == 0), awaited * (quantity > 0)


def _sales_to_replace(
    stock: StockFigures, replaces_sales: np.ndarray, lead_days: np.ndarray, smallest: np.ndarray, quiet: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where no deliveries are on record, the last order to have come is taken to be the latest that could have."""
    work_day, own = stock.rules.work_day, np.flatnonzero(replaces_sales)
    not_before = np.full(len(quiet), work_day - LEVEL_DAYS)
    if not len(own):
        return not_before, np.zeros(len(quiet), np.int64)
    unknown = own[stock.stock_known_from[own] > -NEVER]
    back = np.maximum(lead_days[unknown], 1)[:, None] + np.arange(7)
    not_before[unknown] = work_day - back[:, 0] - np.argmin(quiet[unknown, None] >> -back % 7 & 1, axis=1)
    night, sold = sold_since_order(
        stock.entries, stock.skus, stock.is_delivery, work_day, own, lead_days, quiet, smallest, not_before
    )
    return night, sold + stock.figures["qty_sold_not_posted"] * replaces_sales


def _methods(chosen: Assortment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each SKU's method, whether that goes by levels, and whether it lacks a value.

    A warehouse goes by levels only if a row for its location says so. It leaves any other method whose values it lacks.
    """
    method, is_warehouse = chosen.values.choice("calculation_type", CALCULATION_TYPES), chosen.is_warehouse
    goes_by_levels = np.array([each.by_levels for each in all_methods()])
    if is_warehouse.any():
        own = chosen.values.choice("calculation_type", CALCULATION_TYPES, local=is_warehouse)
        method = np.where(goes_by_levels[own] | goes_by_levels[method], own, method)
    lacks_value = np.zeros(len(method), bool)
    for place, each in enumerate(all_methods()):
        if each.needs_one_of and (is_own := method == place).any():
            lacks_value |= is_own & np.all([chosen.shelf_value(name, _UNSET) < 0 for name in each.needs_one_of], axis=0)
    by_levels = goes_by_levels[method]
    falls_back = is_warehouse & lacks_value & ~by_levels
    falls_back |= is_warehouse & np.array([each.replaces_sales for each in all_methods()])[method]
    return np.where(falls_back, CALCULATION_TYPES.index("average_usage"), method), by_levels, lacks_value & ~falls_back


def _service_levels(chosen: Assortment, follows_forecast: np.ndarray) -> np.ndarray:
    """A warehouse that has none takes the highest of its stores'."""
    own = chosen.values.number("service_level_percent", _UNSET)
    inherited = gathered(np.maximum, np.maximum(own, 0) * follows_forecast, chosen.warehouse, chosen.tier)
    return np.where(own >= 0, own, inherited) * follows_forecast


def _covers(chosen: Assortment, needs_no_cover: np.ndarray, is_cross_dock: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each SKU's days of cover or -1, and which warehouses share theirs with their stores. Only one that buys can."""
    values, is_warehouse = chosen.values, chosen.is_warehouse
    cover, shared = values.number("stock_cover_days", _UNSET), np.full(len(is_warehouse), _UNSET)
    if is_warehouse.any():
        cover = gathered(np.maximum, cover, chosen.warehouse, chosen.tier)
        own = values.number("stock_cover_days", _UNSET, local=is_warehouse)
        can_share = is_warehouse & ~needs_no_cover & ~is_cross_dock & (chosen.warehouse < 0)
        shared = np.where(can_share, values.number("warehouse_cover_days", _UNSET), _UNSET)
        cover = np.where(shared >= 0, shared, np.where(own >= 0, own, cover))
    return np.where(needs_no_cover | is_cross_dock, _UNSET, cover), shared >= 0


def _round_up_from(percent: np.ndarray, multiple: np.ndarray) -> np.ndarray:
    if not percent.any():
        return percent
    least, rest = product(np.minimum(percent, 100 * SCALE), multiple, 100 * SCALE)
    return least + (rest > 0)


def _circle(stock: StockFigures) -> InputError:
    chosen = stock.chosen
    circle = [int(np.argmax(chosen.tier < 0))]
    while len(circle) == 1 or circle[-1] != circle[0]:
        circle.append(int(chosen.warehouse[circle[-1]]))
    codes, places = chosen.skus["location_code"].take(circle).to_pylist(), []
    for row, code in zip(chosen.values.deciding_rows("replenish_from")[circle[:-1]], codes, strict=False):
        cards = stock.tables["locations"]
        rows = chosen.values.rows.slice(row, 1) if row >= 0 else cards.filter(is_any(cards["location_code"], code))
        given = [each for each in rows.to_pylist() if each["replenish_from"]]
        places.append(f"{given[0]['source']}, row {given[0]['source_row']}" if given else "[defaults] in replen.toml")
    return InputError(
        f"For item '{chosen.skus['item_no'][circle[0]].as_py()}', {' is supplied by '.join(codes)}, in a circle. That "
        f"comes from replenish_from in {' and '.join(dict.fromkeys(places))}. Set it to {FROM_VENDOR} for the "
        "warehouse that buys."
    )
