"""All the figures of a set of items."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from replen_actors.arrays import SKU, from_numbers, is_any, numbers
from replen_actors.calc import kernels
from replen_actors.calc.assortment import Assortment, choose_skus, listed_skus
from replen_actors.calc.consistency import LOCATION_COLUMNS, codes_in, items_with_variants, refuse_lost_zeros
from replen_actors.calc.documents import open_quantities
from replen_actors.calc.entries import Stretches, as_entries, too_large
from replen_actors.calc.keys import KeySpace, find, ids_among
from replen_actors.calc.parameters import active_rows, refuse_bad_rows
from replen_actors.calc.results import EXPECTED, RESULTS, Summary
from replen_actors.calc.rules import Rules


def calculate_chunk(
    ledger: Sequence[pa.Table],
    tables: Mapping[str, pa.Table],
    rules: Rules,
    item_counter_interval: int = 0,
    count_items: Callable[[int], None] = lambda done: None,
) -> tuple[dict[str, pa.Table], Summary]:
    """The result tables, sorted by key.

    `ledger` is any number of blocks, each sorted by SKU and date. `tables` has every other input table,
    with all the rows that concern these items.
    """
    stretches = Stretches([*ledger, as_entries(tables["sales_adjustments"])], rules)
    in_ledger = pa.concat_tables(stretches.skus or [RESULTS["out_of_stock"].empty_table().select(SKU)])
    if not rules.leading_zeros_matter:
        refuse_lost_zeros("location", codes_in({"item_ledger_entries": in_ledger, **tables}, *LOCATION_COLUMNS))
    documents = list(open_quantities(tables, rules, partial(items_with_variants, in_ledger)))
    refuse_bad_rows(tables["parameters"], rules.profiles)
    parameters = active_rows(tables["parameters"], rules.work_day)

    space = KeySpace([listed_skus(parameters), *(lines for _, lines in documents), *stretches.skus])
    listed, document_keys = space.keys[0], space.keys[1 : 1 + len(documents)]
    stretch_keys = np.concatenate([listed[:0], *space.keys[1 + len(documents) :]])
    seen = np.concatenate([stretch_keys[stretches.posted], *document_keys])
    chosen = choose_skus(space, seen, listed, parameters, tables, rules)

    order = np.argsort(stretch_keys, kind="stable")
    calendar = _calendar(rules, space.names["location_code"], tables["closed_days"])
    figures = _walk(
        stretches.in_order(order), stretch_keys[order], chosen, calendar, item_counter_interval, count_items
    )

    totals = {name: np.zeros(len(chosen.keys), np.int64) for name in ("qty_sold_not_posted", *EXPECTED)}
    for (name, lines), keys in zip(documents, document_keys, strict=True):
        sku = find(chosen.keys, keys)
        if (bad := kernels.add_by_group(totals[name], sku[sku >= 0], numbers(lines["quantity"])[sku >= 0])) >= 0:
            raise too_large(chosen.skus, bad)

    periods = _periods(chosen.skus, figures, rules.work_day)
    summary = Summary(len(chosen.keys), periods["date_in_stock"].null_count, len(periods), chosen.skipped)
    return {"out_of_stock": periods, "item_quantities": _item_quantities(chosen, figures, totals, rules)}, summary


def _calendar(rules: Rules, locations: pa.Array, closed_days: pa.Table) -> kernels.Calendar:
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
    return kernels.Calendar(rules.work_day, first_day, open_before, lines, first_line)


def _walk(
    entries: kernels.Entries,
    stretch_keys: np.ndarray,
    chosen: Assortment,
    calendar: kernels.Calendar,
    item_counter_interval: int,
    count_items: Callable[[int], None],
) -> kernels.Figures:
    count = len(chosen.keys)
    skus = kernels.Skus(
        np.searchsorted(stretch_keys, chosen.keys, "left"),
        np.searchsorted(stretch_keys, chosen.keys, "right"),
        chosen.profile.astype(np.int64),
        numbers(chosen.skus["location_code"]).astype(np.int64),
        chosen.has_periods,
    )
    # Each period but a SKU's last takes two days with entries, and the kernel writes one ahead.
    room = len(entries.day) // 2 + count + 1
    sku, start, end = np.empty((3, room), np.int32)
    out = kernels.Figures(np.empty((5, count), np.int64), sku, start, end, np.empty((len(calendar.lines), 4), np.int64))

    item_starts = np.flatnonzero(np.diff(numbers(chosen.skus["item_no"]), prepend=-1))
    step = item_counter_interval or count or 1
    periods = 0
    for index, (first, stop) in enumerate(pairwise([*item_starts[::step].tolist(), count])):
        if (periods := kernels.walk(entries, skus, calendar, out, first, stop, periods)) < 0:
            raise too_large(chosen.skus, -1 - periods)
        count_items(min((index + 1) * step, len(item_starts)))
    return out._replace(period_sku=sku[:periods], period_start=start[:periods], period_end=end[:periods])


def _periods(skus: pa.Table, figures: kernels.Figures, work_day: int) -> pa.Table:
    start, end = figures.period_start, figures.period_end
    columns = [
        *skus.take(figures.period_sku).columns,
        from_numbers(start, pa.date32()),
        from_numbers(end, pa.date32(), valid=end != kernels.NEVER),
        from_numbers(np.minimum(end, work_day) - start + 1, pa.int32()),
    ]
    return pa.table(columns, schema=RESULTS["out_of_stock"])


def _item_quantities(
    chosen: Assortment, figures: kernels.Figures, totals: dict[str, np.ndarray], rules: Rules
) -> pa.Table:
    in_stock, plain = figures.by_sku[kernels.IN_STOCK], figures.by_sku[kernels.PLAIN]
    inventory = figures.by_sku[kernels.BALANCE] - totals["qty_sold_not_posted"]
    effective = inventory + sum(sign * totals[name] for name, sign in EXPECTED.items())
    if len(bad := np.flatnonzero(np.maximum(np.abs(inventory), np.abs(effective)) >= kernels.LIMIT)):
        raise too_large(chosen.skus, bad[0])
    profiles = [np.array(lines) for lines in rules.profiles.values()]
    values = totals | {
        "work_date": np.full(len(inventory), rules.work_day),
        "inventory": inventory,
        "effective_inventory": effective,
        "daily_sales": np.maximum(in_stock, plain) if rules.sales_floor else in_stock,
        "daily_sales_in_stock": in_stock,
        "daily_sales_plain": plain,
        "adjusted_sales": figures.by_sku[kernels.ADJUSTED],
        "days_out_of_stock": figures.by_sku[kernels.DAYS_OUT],
        "sales_date_from": np.take([lines[:, 0].min() for lines in profiles], chosen.profile),
        "sales_date_to": np.take([lines[:, 1].max() for lines in profiles], chosen.profile),
        "no_of_sales_dates": np.take([(lines[:, 1] - lines[:, 0] + 1).sum() for lines in profiles], chosen.profile),
    }
    schema = RESULTS["item_quantities"]
    columns = [chosen.skus[f.name] if f.name in SKU else from_numbers(values[f.name], f.type) for f in schema]
    return pa.table(columns, schema=schema)
