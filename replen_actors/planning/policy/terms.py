"""Each SKU's terms for ordering, from its parameters."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SCALE, SKU, flags, numbers, product
from replen_actors.base.weekdays import EVERY_DAY
from replen_actors.errors import InputError
from replen_actors.planning.assortment import SKIPS, Assortment
from replen_actors.planning.demand.periods import MAX_AHEAD_DAYS
from replen_actors.planning.methods import all_methods
from replen_actors.planning.policy.projection import Policy
from replen_actors.planning.policy.schedule import quiet_nights
from replen_actors.settings.calculation import CALCULATION_TYPES

OPEN_ENDED_DAYS = 28
"""How long after its delivery day a SKU counts open lines if it has no cover, or no lead time set."""
GRACE_DAYS = 3
"""The same for a SKU with a service level, so that a short delay is not ordered again."""
COVER_BEHIND_LEVELS = 7
"""The cover of a warehouse that has none, and whose stores go by levels. Their orders can come days early."""
_SHUT = [SKIPS.index(reason) for reason in ("in-transit location", "inactive location")]
_UNSET = -1


@dataclass(frozen=True)
class Terms:
    """By SKU, whether and how it orders."""

    policy: Policy
    method: np.ndarray
    """A place in `CALCULATION_TYPES`."""
    follows_forecast: np.ndarray
    is_transfer: np.ndarray
    is_blocked: np.ndarray
    """By `block_transfer` or `block_purchase`, whichever is its kind."""
    is_purchasing_blocked: np.ndarray
    """It would be bought, but its item has Purchasing Blocked."""
    lacks_cover: np.ndarray
    lacks_value: np.ndarray
    """None of the parameters that its method needs is set."""


def terms_of(chosen: Assortment, items: pa.Table, work_day: int) -> Terms:
    values, is_warehouse, is_transfer = chosen.values, chosen.is_warehouse, chosen.warehouse_key >= 0
    if len(chained := np.flatnonzero(is_warehouse & is_transfer)):
        raise _chained(chosen, chained[0])

    def by_kind(transfer: str, purchase: str, unset: int) -> np.ndarray:
        return np.where(is_transfer, values.number(transfer, unset), values.number(purchase, unset))

    method, by_levels, lacks_value = _methods(chosen)
    cover, shares_cover = _covers(chosen, by_levels)
    usual_cover = np.zeros(len(cover) + 1, np.int64)  # the last place is for those that have no warehouse
    usual_cover[chosen.warehouse[by_levels]] = COVER_BEHIND_LEVELS
    follows_forecast = np.array([each.follows_forecast for each in all_methods()])[method]
    service_level = _service_levels(chosen, follows_forecast)
    lacks_cover = (cover < 0) & (service_level == 0) & ~by_levels & ~is_warehouse
    is_blocked = np.where(is_transfer, values.flag("block_transfer"), values.flag("block_purchase"))
    is_purchasing_blocked = np.append(flags(items["purchasing_blocked"]), False)[chosen.item_row] & ~is_transfer
    has_location = numbers(chosen.skus["location_code"]) > 0
    lead_days = by_kind("transfer_lead_time_days", "lead_time_days", _UNSET)
    multiple = by_kind("transfer_multiple", "order_multiple", 0)
    multiple[multiple == 0] = SCALE
    order_days, delivery_days = (
        np.where(is_transfer, values.weekdays(f"transfer_{name}"), values.weekdays(name))
        for name in ("order_weekdays", "delivery_weekdays")
    )
    is_open_ended = ((cover < 0) & (service_level == 0)) | (lead_days < 0)
    policy = Policy(
        can_order=(chosen.skip < 0) & has_location & ~is_blocked & ~is_purchasing_blocked & ~lacks_cover,
        by_levels=by_levels,
        lead_days=np.maximum(lead_days, 0),
        cover_days=np.where(cover >= 0, cover, usual_cover[:-1] * ~by_levels),
        line_days=np.where(is_open_ended, OPEN_ENDED_DAYS, GRACE_DAYS * (service_level > 0)),
        reorder_point=chosen.shelf_value("reorder_point"),
        maximum=chosen.shelf_value("maximum_inventory"),
        multiple=multiple,
        round_up_from=_round_up_from(values.number("rounding_precision_percent"), multiple),
        warehouse=chosen.warehouse,
        is_warehouse=is_warehouse,
        shares_cover=shares_cover,
        can_ship=~np.isin(chosen.skip, _SHUT),
        service_level=service_level,
        quiet_nights=quiet_nights(order_days, delivery_days, np.maximum(lead_days, 0), work_day),
        days_without_delivery=EVERY_DAY - delivery_days,
    )
    if len(far := np.flatnonzero(follows_forecast & (policy.lead_days + policy.cover_days > MAX_AHEAD_DAYS))):
        item, _, location = (chosen.skus[name][far[0]].as_py() for name in SKU)
        raise InputError(
            f"For item '{item}' at {location}, lead time and cover come to more than the {MAX_AHEAD_DAYS} days that a "
            "forecast reaches. Shorten them, or set its calculation_type to average_usage."
        )
    return Terms(
        policy, method, follows_forecast, is_transfer, is_blocked, is_purchasing_blocked, lacks_cover, lacks_value
    )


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
    return method * ~falls_back, by_levels, lacks_value & ~falls_back


def _service_levels(chosen: Assortment, follows_forecast: np.ndarray) -> np.ndarray:
    """A warehouse that has none takes the highest of its stores'."""
    own = chosen.values.number("service_level_percent", _UNSET)
    stores, inherited = np.flatnonzero((chosen.warehouse >= 0) & follows_forecast), np.zeros(len(own), np.int64)
    np.maximum.at(inherited, chosen.warehouse[stores], own[stores])
    return np.where(own >= 0, own, inherited) * follows_forecast


def _covers(chosen: Assortment, by_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each SKU's days of cover or -1, and which warehouses share theirs with their stores."""
    values, is_warehouse = chosen.values, chosen.is_warehouse
    cover, shared = values.number("stock_cover_days", _UNSET), np.full(len(by_levels), _UNSET)
    if is_warehouse.any():
        stores = np.flatnonzero(chosen.warehouse >= 0)
        np.maximum.at(cover, chosen.warehouse[stores], cover[stores])
        own = values.number("stock_cover_days", _UNSET, local=is_warehouse)
        shared = np.where(is_warehouse & ~by_levels, values.number("warehouse_cover_days", _UNSET), _UNSET)
        cover = np.where(shared >= 0, shared, np.where(own >= 0, own, cover))
    return np.where(by_levels, _UNSET, cover), shared >= 0


def _round_up_from(percent: np.ndarray, multiple: np.ndarray) -> np.ndarray:
    if not percent.any():
        return percent
    least, rest = product(np.minimum(percent, 100 * SCALE), multiple, 100 * SCALE)
    return least + (rest > 0)


def _chained(chosen: Assortment, warehouse: int) -> InputError:
    item, _, location = (chosen.skus[name][warehouse].as_py() for name in SKU)
    store = chosen.skus["location_code"][int(np.argmax(chosen.warehouse == warehouse))].as_py()
    return InputError(
        f"For item '{item}', {location} supplies {store} and has a replenish_from itself. A warehouse cannot be "
        f"supplied by another: set its replenish_from to {location}, which means none."
    )
