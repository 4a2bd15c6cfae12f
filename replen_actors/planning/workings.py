"""All the figures of a set of items."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SKU, from_numbers, is_any, numbers
from replen_actors.base.keys import KeySpace, find, ids_among
from replen_actors.ingest.checks.consistency import LOCATION_COLUMNS, codes_in, items_with_variants, refuse_lost_zeros
from replen_actors.planning.assortment import Assortment, choose_skus, listed_skus, warehouse_codes
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.inventory.entries import Stretches, add_up, as_entries, refuse_too_large, too_large
from replen_actors.planning.inventory.open_lines import OpenLines, open_quantities
from replen_actors.planning.parameters import active_rows, refuse_bad_rows, refuse_vendor_for_all
from replen_actors.planning.policy.ordering import Orders, plan_orders
from replen_actors.planning.policy.outlook import Outlook, outlook_of, posted_later
from replen_actors.planning.policy.proposals import proposals
from replen_actors.planning.policy.reasons import History, reasons
from replen_actors.planning.policy.terms import MANUAL_ESTIMATE, Terms, terms_of
from replen_actors.planning.rules import Rules
from replen_actors.tables.results import EXPECTED, RESULTS, Summary


def calculate_chunk(
    ledger: Sequence[pa.Table],
    tables: Mapping[str, pa.Table],
    rules: Rules,
    wanted: Collection[str] = tuple(RESULTS),
    item_counter_interval: int = 0,
    count_items: Callable[[int], None] = lambda done: None,
) -> tuple[dict[str, pa.Table], Summary]:
    """The result tables, sorted by key."""
    work = Workings(ledger, tables, rules, item_counter_interval, count_items)
    periods, is_calculated = work.out_of_stock(), work.chosen.is_calculated
    results = {"out_of_stock": periods, "item_quantities": work.item_quantities()}
    summary = Summary(int(is_calculated.sum()), periods["date_in_stock"].null_count, len(periods), work.chosen.skipped)
    if "proposals" not in wanted:
        return results, summary
    results["proposals"], without_cover = work.proposals(), int((work.terms.lacks_cover & is_calculated).sum())
    return results, replace(summary, proposals=len(results["proposals"]), without_cover=without_cover)


class Workings:
    """The calculation of some items with all its steps, by SKU of `chosen`."""

    def __init__(
        self,
        ledger: Sequence[pa.Table],
        tables: Mapping[str, pa.Table],
        rules: Rules,
        item_counter_interval: int = 0,
        count_items: Callable[[int], None] = lambda done: None,
    ) -> None:
        """`ledger` is any number of blocks, each sorted by SKU and date.

        `tables` has every other input table, with all the rows that concern these items.
        """
        self.tables, self.rules = tables, rules
        stretches = Stretches([*ledger, as_entries(tables["sales_adjustments"])], rules)
        in_ledger = pa.concat_tables(stretches.skus or [RESULTS["out_of_stock"].empty_table().select(SKU)])
        if not rules.leading_zeros_matter:
            refuse_lost_zeros("location", codes_in({"item_ledger_entries": in_ledger, **tables}, *LOCATION_COLUMNS))
        documents = list(open_quantities(tables, rules, partial(items_with_variants, in_ledger)))
        refuse_bad_rows(tables["parameters"], rules.profiles)
        parameters = active_rows(tables["parameters"], rules.work_day)
        refuse_vendor_for_all(parameters, tables["items"])

        keyed = [listed_skus(parameters), *(lines for _, lines in documents), *stretches.skus]
        space = KeySpace(keyed, warehouse_codes(parameters, tables["locations"], rules))
        listed, document_keys = space.keys[0], space.keys[1 : 1 + len(documents)]
        stretch_keys = np.concatenate([listed[:0], *space.keys[1 + len(documents) :]])
        seen = np.concatenate([stretch_keys[stretches.posted], *document_keys])
        self.chosen = chosen = choose_skus(space, seen, listed, parameters, tables, rules)
        self.lines = [
            OpenLines.of(name, find(chosen.keys, keys), rows)
            for (name, rows), keys in zip(documents, document_keys, strict=True)
        ]

        order = np.argsort(stretch_keys, kind="stable")
        self.entries = stretches.in_order(order)
        self.skus = _for_kernel(chosen, stretch_keys[order], rules)
        self.calendar = _calendar(rules, space.names["location_code"], tables["closed_days"])
        self.walked = self.walk(0, len(chosen.keys), item_counter_interval, count_items)
        self.figures = self._figures()

    def walk(
        self,
        first: int,
        end: int,
        item_counter_interval: int = 0,
        count_items: Callable[[int], None] = lambda done: None,
    ) -> ledger_walk.Figures:
        """Go through the entries of SKUs `first` to `end`. The line sums that it leaves are the last one's."""
        count, entries = len(self.chosen.keys), self.entries._replace(starts=self.entries.starts.copy())
        # Each period but a SKU's last takes two days with entries, and the kernel writes one ahead.
        sku, start, stop = np.empty((3, len(entries.day) // 2 + count + 1), np.int32)
        line_sums = np.empty((len(self.calendar.lines), 4), np.int64)
        out = ledger_walk.Figures(np.empty((6, count), np.int64), sku, start, stop, line_sums)

        item_starts = first + np.flatnonzero(np.diff(numbers(self.chosen.skus["item_no"])[first:end], prepend=-1))
        step = item_counter_interval or count or 1
        periods = 0
        for index, span in enumerate(pairwise([*item_starts[::step].tolist(), end])):
            if (periods := ledger_walk.walk(entries, self.skus, self.calendar, out, *span, periods)) < 0:
                raise too_large(self.chosen.skus, -1 - periods)
            count_items(min((index + 1) * step, len(item_starts)))
        return out._replace(period_sku=sku[:periods], period_start=start[:periods], period_end=stop[:periods])

    def _figures(self) -> dict[str, np.ndarray]:
        """The columns of `item_quantities`."""
        skus, by_sku, profile = self.chosen.skus, self.walked.by_sku, self.skus.profile
        totals = {name: np.zeros(len(skus), np.int64) for name in ("qty_sold_not_posted", *EXPECTED)}
        for lines in self.lines:
            add_up(totals[lines.column], lines.sku, lines.quantity, skus)
        in_stock, plain = by_sku[ledger_walk.IN_STOCK], by_sku[ledger_walk.PLAIN]
        inventory = by_sku[ledger_walk.BALANCE] - totals["qty_sold_not_posted"]
        used = {lines.column for lines in self.lines}
        effective = inventory + sum(sign * totals[name] for name, sign in EXPECTED.items() if name in used)
        refuse_too_large(skus, inventory)
        refuse_too_large(skus, effective)
        profiles = [np.array(lines) for lines in self.rules.profiles.values()]
        return totals | {
            "work_date": np.full(len(inventory), self.rules.work_day),
            "inventory": inventory,
            "effective_inventory": effective,
            "daily_sales": np.maximum(in_stock, plain) if self.rules.sales_floor else in_stock,
            "daily_sales_in_stock": in_stock,
            "daily_sales_plain": plain,
            "adjusted_sales": by_sku[ledger_walk.ADJUSTED],
            "days_out_of_stock": by_sku[ledger_walk.DAYS_OUT],
            "sales_date_from": np.take([lines[:, 0].min() for lines in profiles], profile),
            "sales_date_to": np.take([lines[:, 1].max() for lines in profiles], profile),
            "no_of_sales_dates": np.take([(lines[:, 1] - lines[:, 0] + 1).sum() for lines in profiles], profile),
        }

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.chosen, self.tables["items"])

    @cached_property
    def daily_sales(self) -> np.ndarray:
        """What each SKU is expected to sell on an open day."""
        return np.where(
            self.terms.method == MANUAL_ESTIMATE, self.terms.manual_daily_sales, self.figures["daily_sales"]
        )

    @cached_property
    def outlook(self) -> Outlook:
        later = posted_later(self.entries, self.skus, self.daily_sales, self.rules)
        stock, closed_days = self.figures["inventory"], self.tables["closed_days"]
        return outlook_of(
            self.chosen.skus, stock, self.daily_sales, self.lines, later, closed_days, self.terms.policy, self.rules
        )

    @cached_property
    def orders(self) -> Orders:
        ahead = self.outlook
        return plan_orders(ahead.stock, ahead.lines, ahead.demand, ahead.deliveries, self.terms.policy)

    def history(self) -> History:
        first, last = self.calendar.lines[:, 0], self.calendar.lines[:, 1]
        days = np.add.reduceat(np.maximum(last - first + 1, 0), self.calendar.first_line[:-1])
        is_sold_out = (self.figures["inventory"] <= 0) & (self.figures["daily_sales"] == 0)
        among = np.flatnonzero(is_sold_out)
        is_sold_out[among] = ledger_walk.have_sold(self.entries, self.skus, among, self.rules.work_day)
        was_never_in_stock = self.figures["days_out_of_stock"] == days[self.skus.profile]
        return History(
            self.rules.work_day + 1 - self.walked.by_sku[ledger_walk.OPENED], is_sold_out, was_never_in_stock
        )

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

    def proposals(self) -> pa.Table:
        if not self.terms.policy.can_order.any():
            return RESULTS["proposals"].empty_table()
        why = reasons(self.terms, self.outlook, self.orders, self.history(), self.figures["inventory"])
        return proposals(self.chosen, self.orders, *why, self.tables["items"], self.rules)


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
    is_open = np.ones((len(locations), rules.work_day - first_day + 1), bool)

    day, location = numbers(closed_days["date"]) - first_day, ids_among(closed_days["location_code"], locations)
    inside = (day >= 0) & (day < is_open.shape[1])
    is_open[:, day[inside & is_any(closed_days["location_code"], "")]] = False
    is_open[location[inside & (location >= 0)], day[inside & (location >= 0)]] = False
    until = [rules.reported_until.get(name, rules.work_day) for name in locations.to_pylist()]
    is_open &= np.arange(first_day, rules.work_day + 1) <= np.array(until)[:, None]

    open_before = np.zeros((len(locations), is_open.shape[1] + 1), np.int32)
    np.cumsum(is_open, axis=1, out=open_before[:, 1:])
    first_line = np.cumsum([0, *map(len, rules.profiles.values())])
    return ledger_walk.Calendar(rules.work_day, first_day, open_before, lines, first_line)
