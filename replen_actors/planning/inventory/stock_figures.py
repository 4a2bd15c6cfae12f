"""The stock figures of a range of items: what each SKU has and expects, when it was out, and its average sales."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import SKU, flags, from_numbers, is_any, numbers
from replen_actors.base.keys import KeySpace, find
from replen_actors.base.tasks import Progress
from replen_actors.ingest.checks.consistency import LOCATION_COLUMNS, codes_in, items_with_variants, refuse_lost_zeros
from replen_actors.planning.assortment import Assortment, choose_skus, listed_skus, named_locations
from replen_actors.planning.calendars import open_days
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.inventory.entries import Stretches, add_up, as_entries, refuse_too_large, too_large
from replen_actors.planning.inventory.open_lines import OpenLines, open_quantities
from replen_actors.planning.inventory.stock_counts import Counts, with_stock_on_hand
from replen_actors.planning.parameters import in_force, refuse_bad_rows, refuse_vendor_for_all
from replen_actors.planning.pipeline import ItemInput
from replen_actors.planning.rules import Rules
from replen_actors.tables.results import EXPECTED, RESULTS


@dataclass(frozen=True)
class StockFigures:
    """Everything that follows from some items' input alone. Its arrays have one value for each SKU of `chosen`."""

    tables: Mapping[str, pa.Table]
    """The input, but for the ledger."""
    rules: Rules
    chosen: Assortment
    lines: list[OpenLines]
    entries: ledger_walk.Entries
    skus: ledger_walk.Skus
    calendar: ledger_walk.Calendar
    """These three are the ledger, the SKUs and the open days, as the walk through the ledger takes them."""
    walked: ledger_walk.Figures
    figures: dict[str, np.ndarray]
    """The columns of `item_quantities` by name. Quantities are in units of 0.00001."""
    stock_known_from: np.ndarray
    """The first day whose closing stock is known, or -NEVER if all are. Before it, `entries` keep the SKU in stock."""
    counts: Counts
    posted_entries: ledger_walk.Entries
    """Like `entries`, but those that stand for `stock_on_hand` move no stock."""
    is_delivery: np.ndarray
    """By kind of entry, 1 for a purchase or a transfer."""
    read_items: Callable[[Sequence[str]], ItemInput] | None

    def own_fields(self) -> dict[str, Any]:
        """What a copy needs, without the steps that a subclass has worked out."""
        return {each.name: getattr(self, each.name) for each in fields(StockFigures)}

    def money(self, name: str) -> np.ndarray:
        """By SKU its item's cost or price in units of 0.00001, or 0 if that is not known."""
        column = self.tables["items"][name]
        return np.append(np.maximum(numbers(column), 0) * flags(column.is_valid()), 0)[self.chosen.item_row]

    def line_sums(self, sku: int) -> np.ndarray:
        """Walk one SKU's entries again, for the demand and the days that it finds in each line of a sales profile."""
        return _walk(self.chosen, self.entries, self.skus, self.calendar, sku, sku + 1).line_sums

    def out_of_stock(self) -> pa.Table:
        start, end = self.walked.period_start, self.walked.period_end
        columns = [
            *self.chosen.skus.take(self.walked.period_sku).columns,
            from_numbers(start, pa.date32()),
            from_numbers(end, pa.date32(), valid=end != ledger_walk.NEVER),
            from_numbers(np.minimum(end, self.rules.work_day) - start + 1, pa.int32()),
        ]
        return pa.table(columns, schema=RESULTS["out_of_stock"])

    def item_quantities(self) -> pa.Table:
        schema, skus, is_calculated = RESULTS["item_quantities"], self.chosen.skus, self.chosen.is_calculated
        columns = [skus[f.name] if f.name in SKU else from_numbers(self.figures[f.name], f.type) for f in schema]
        rows = pa.table(columns, schema=schema)
        return rows if is_calculated.all() else rows.filter(is_calculated)


def take_stock(given: ItemInput, rules: Rules, progress: Progress) -> StockFigures:
    """Find the SKUs and their open lines, and walk through the ledger once."""
    ledger, tables, counted = with_stock_on_hand(given, rules)
    stretches = Stretches([*ledger, as_entries(tables["sales_adjustments"])], rules)
    in_ledger = pa.concat_tables(stretches.skus or [RESULTS["out_of_stock"].empty_table().select(SKU)])
    if not rules.leading_zeros_matter:
        inputs = {name: rows for name, rows in tables.items() if name not in RESULTS}
        refuse_lost_zeros("location", codes_in({"item_ledger_entries": in_ledger, **inputs}, *LOCATION_COLUMNS))
    documents = list(open_quantities(tables, rules, partial(items_with_variants, in_ledger)))
    refuse_bad_rows(tables["parameters"], rules.profiles)
    parameters = in_force(tables, rules.work_day)
    refuse_vendor_for_all(parameters, tables["items"])

    named = pa.concat_tables([listed_skus(parameters), *_launches(parameters, given, rules)])
    keyed = [named, *(lines for _, lines in documents), *stretches.skus]
    space = KeySpace(keyed, named_locations(parameters, tables["locations"], rules))
    listed, document_keys = space.keys[0], space.keys[1 : 1 + len(documents)]
    stretch_keys = np.concatenate([listed[:0], *space.keys[1 + len(documents) :]])
    seen = np.concatenate([stretch_keys[stretches.posted], *document_keys])
    chosen = choose_skus(space, seen, listed, parameters, tables, rules)
    open_lines = [
        OpenLines.of(name, find(chosen.keys, keys), rows)
        for (name, rows), keys in zip(documents, document_keys, strict=True)
    ]

    order = np.argsort(stretch_keys, kind="stable")
    entries = stretches.in_order(order)
    skus = _for_kernel(chosen, stretch_keys[order], rules)
    calendar = _calendar(rules, space.names["location_code"], tables["closed_days"])
    walked = _walk(chosen, entries, skus, calendar, 0, len(chosen.keys), given.item_counter_interval, progress)
    figures = _figures(chosen.skus, walked.by_sku, skus.profile, open_lines, rules)
    counts = counted.of(chosen.skus) if counted else Counts.none(len(chosen.keys))
    posted = entries._replace(stock_sign=stretches.posted_stock_sign)
    return StockFigures(
        tables,
        rules,
        chosen,
        open_lines,
        entries,
        skus,
        calendar,
        walked,
        figures,
        counts.known_from,
        counts,
        posted,
        stretches.is_delivery,
        given.read_items,
    )


def _launches(parameters: pa.Table, given: ItemInput, rules: Rules) -> Iterator[pa.Table]:
    """The SKUs of new items that go wherever their like is on a shelf.

    That takes a row with no location that has `like_item`, and a `range_from` or an `initial_quantity`.
    """
    is_launch = flags(pc.or_(parameters["range_from"].is_valid(), parameters["initial_quantity"].is_valid()))
    is_launch = is_launch & ~is_any(parameters["like_item"], "") & ~is_any(parameters["item_no"], "")
    if not given.read_items or not (rows := parameters.filter(is_launch & is_any(parameters["location_code"], ""))):
        return
    codes = sorted(set(rows["like_item"].to_pylist()))
    likes = take_stock(replace(given.read_items(codes), read_items=None), rules, lambda items_done: None).chosen
    shelves = likes.skus.filter(likes.is_calculated & ~likes.is_warehouse)
    for row in range(len(rows)):
        locations = shelves["location_code"].filter(is_any(shelves["item_no"], rows["like_item"][row].as_py()))
        new = rows.select(SKU).take(np.full(len(locations), row))
        yield new.set_column(len(SKU) - 1, new.field("location_code"), locations)


def _walk(
    chosen: Assortment,
    entries: ledger_walk.Entries,
    skus: ledger_walk.Skus,
    calendar: ledger_walk.Calendar,
    first: int,
    end: int,
    interval: int = 0,
    progress: Progress = lambda items_done: None,
) -> ledger_walk.Figures:
    """Go through the entries of SKUs `first` to `end`, and report progress after each `interval` of items."""
    count, entries = len(chosen.keys), entries._replace(starts=entries.starts.copy())
    # This is room for the most periods there can be: all but a SKU's last need two days with entries, and the walk
    # writes one period ahead.
    sku, start, stop = np.empty((3, len(entries.day) // 2 + count + 1), np.int32)
    line_sums = np.empty((len(calendar.lines), 4), np.int64)
    out = ledger_walk.Figures(np.empty((6, count), np.int64), sku, start, stop, line_sums)

    item_starts = first + np.flatnonzero(np.diff(numbers(chosen.skus["item_no"])[first:end], prepend=-1))
    step = interval or count or 1
    periods = 0
    for index, span in enumerate(pairwise([*item_starts[::step].tolist(), end])):
        if (periods := ledger_walk.walk(entries, skus, calendar, out, *span, periods)) < 0:
            raise too_large(chosen.skus, -1 - periods)
        progress(min((index + 1) * step, len(item_starts)))
    return out._replace(period_sku=sku[:periods], period_start=start[:periods], period_end=stop[:periods])


def _figures(
    skus: pa.Table, by_sku: np.ndarray, profile: np.ndarray, open_lines: list[OpenLines], rules: Rules
) -> dict[str, np.ndarray]:
    totals = {name: np.zeros(len(skus), np.int64) for name in ("qty_sold_not_posted", *EXPECTED)}
    for lines in open_lines:
        add_up(totals[lines.column], lines.sku, lines.quantity, skus)
    in_stock, plain = by_sku[ledger_walk.IN_STOCK], by_sku[ledger_walk.PLAIN]
    inventory = by_sku[ledger_walk.BALANCE] - totals["qty_sold_not_posted"]
    used = {lines.column for lines in open_lines}
    effective = inventory + sum(sign * totals[name] for name, sign in EXPECTED.items() if name in used)
    refuse_too_large(skus, inventory)
    refuse_too_large(skus, effective)
    profiles = [np.array(lines) for lines in rules.profiles.values()]
    return totals | {
        "work_date": np.full(len(inventory), rules.work_day),
        "inventory": inventory,
        "effective_inventory": effective,
        "daily_sales": np.maximum(in_stock, plain) if rules.sales_floor else in_stock,
        "daily_sales_in_stock": in_stock,
        "daily_sales_plain": plain,
        "adjusted_sales": by_sku[ledger_walk.ADJUSTED],
        "days_out_of_stock": by_sku[ledger_walk.DAYS_OUT],
        "sales_date_from": np.take([lines[:, 0].min() for lines in profiles], profile),
        "sales_date_to": np.take([lines[:, 1].max() for lines in profiles], profile),
        "no_of_sales_dates": np.take([(lines[:, 1] - lines[:, 0] + 1).sum() for lines in profiles], profile),
    }


def _for_kernel(chosen: Assortment, stretch_keys: np.ndarray, rules: Rules) -> ledger_walk.Skus:
    first, end = (np.searchsorted(stretch_keys, chosen.keys, side) for side in ("left", "right"))
    return ledger_walk.Skus(
        first,
        np.where(chosen.is_calculated | chosen.is_warehouse, end, first),  # a skipped warehouse still has its stock
        chosen.values.choice("sales_profile", list(rules.profiles)).astype(np.int64),
        numbers(chosen.skus["location_code"]).astype(np.int64),
        chosen.is_calculated & ~chosen.values.flag("exclude_from_out_of_stock"),
    )


def _calendar(rules: Rules, locations: pa.Array, closed_days: pa.Table) -> ledger_walk.Calendar:
    lines = np.array([line for profile in rules.profiles.values() for line in profile], np.int64)
    lines[:, 1] = np.minimum(lines[:, 1], rules.work_day)
    first_day = min(int(lines[:, 0].min()), rules.work_day)
    is_open = open_days(closed_days, locations, first_day, rules.work_day - first_day + 1)
    until = [rules.reported_until.get(name, rules.work_day) for name in locations.to_pylist()]
    is_open &= np.arange(first_day, rules.work_day + 1) <= np.array(until)[:, None]

    open_before = np.zeros((len(locations), is_open.shape[1] + 1), np.int32)
    np.cumsum(is_open, axis=1, out=open_before[:, 1:])
    first_line = np.cumsum([0, *map(len, rules.profiles.values())])
    return ledger_walk.Calendar(rules.work_day, first_day, open_before, lines, first_line)
