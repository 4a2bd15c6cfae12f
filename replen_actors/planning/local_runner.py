"""The whole calculation in one process, on threads, from the same reader and kernels as a run."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import numbers, plain, rank, sort_rows, whole
from replen_actors.base.packing import pack, unpack
from replen_actors.errors import InputError
from replen_actors.ingest.checks.consistency import codes_in, refuse_lost_zeros
from replen_actors.ingest.checks.ledger_dates import late_locations, refuse_stale, review_trading, trading_days
from replen_actors.ingest.checks.repeats import find_repeats, repeated_numbers
from replen_actors.ingest.checks.second_exports import Digests, add_digests, day_digests, refuse_doubled_days
from replen_actors.ingest.checks.unknown_codes import KEYS, unknown_codes
from replen_actors.ingest.drop_shipments import set_drop_shipments_apart
from replen_actors.ingest.frames import Reader, parts_of
from replen_actors.planning.inventory.entries import COLUMNS
from replen_actors.planning.rules import Rules
from replen_actors.planning.workings import calculate_chunk
from replen_actors.settings.folder import Settings
from replen_actors.tables.inputs import LEDGER, PARAMETERS, TABLES, InputTable
from replen_actors.tables.results import RESULTS, Summary, add_up

MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 250_000, 2_000_000
_FIELDS = [LEDGER.schema.field(name) for name in COLUMNS]


def calculate_in_memory(
    given: Mapping[str, Any], settings: Settings, work_date: date, is_today: bool
) -> tuple[dict[str, pa.Table], Summary, list[str]]:
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        tables = {
            name: _read_whole(table, parts_of(table, given.get(name), settings.reading))
            for name, table in TABLES.items()
            if table is not LEDGER
        }
        blocks, days = _read_ledger(parts_of(LEDGER, given.get(LEDGER.name), settings.reading), pool)
        if not settings.reading.leading_zeros_matter:
            in_ledger = pa.concat_arrays([whole(block["item_no"]).dictionary for block in blocks])
            refuse_lost_zeros("item", {LEDGER.name: in_ledger} | codes_in(tables, "item_no"))
        trading = review_trading(days, work_date)
        if is_today:
            refuse_stale(trading, work_date, settings.max_ledger_age_days, "work_date")
        rules = Rules.resolve(settings, work_date, trading.reported_until, None if is_today else trading.latest_day)

        def calculate(chunk: tuple[list[pa.Table], dict[str, pa.Table]]) -> tuple[dict[str, pa.Table], Summary]:
            parts, others = chunk
            unpacked = [unpack(part, _FIELDS, "item_no") for part in parts if part]
            ledger = [sort_rows(pa.concat_tables(unpacked), LEDGER.order)] if unpacked else []
            results, summary = calculate_chunk(ledger, others, rules)
            return {name: plain(rows) for name, rows in results.items()}, summary

        done = list(pool.map(calculate, _chunks(blocks, tables)))
    results = {name: pa.concat_tables(part[name] for part, _ in done) for name in RESULTS}
    known = {
        cards: [chunk.dictionary for rows in (*blocks, tables[cards]) for chunk in rows[key].chunks]
        for cards, key in KEYS.items()
    }
    warnings = late_locations(trading, work_date, tables["closed_days"])
    warnings += unknown_codes(tables, known, settings.defaults.replenish_from)
    return results, add_up(summary for _, summary in done), warnings


def _without_repeats(table: InputTable, rows: pa.Table) -> pa.Table:
    repeats, _ = find_repeats(table, rows)
    return rows.take(np.delete(np.arange(len(rows)), repeats)) if len(repeats) else rows


def _read_whole(table: InputTable, parts: list[Reader]) -> pa.Table:
    rows = pa.concat_tables([table.schema.empty_table(), *(rows for part in parts for rows in part())])
    return sort_rows(_without_repeats(table, rows.combine_chunks()), table.order)


def _read_ledger(parts: list[Reader], pool: ThreadPoolExecutor) -> tuple[list[pa.Table], list[pa.Table]]:
    digests: dict[str, list[Digests]] = {}

    def prepare(rows: pa.Table) -> tuple[pa.Table, pa.Table, np.ndarray]:
        digests.setdefault(rows["source"][0].as_py(), []).append(day_digests(rows))
        entries = set_drop_shipments_apart(rows).select(COLUMNS)
        return pack(entries, "item_no"), trading_days(entries), numbers(rows["entry_no"].drop_null())

    done = [each for part in pool.map(lambda read: [prepare(rows) for rows in read() if rows], parts) for each in part]
    if not done:
        raise InputError("The ledger is empty: item_ledger_entries has no rows.")
    refuse_doubled_days({source: add_digests(digests[source]) for source in sorted(digests)})
    if _has_repeats([entry_nos for *_, entry_nos in done if len(entry_nos)]):
        done = [prepare(_read_whole(LEDGER, parts))]
    return [block for block, *_ in done], [days for _, days, _ in done]


def _has_repeats(parts: list[np.ndarray]) -> bool:
    spans = sorted((part.min(), part.max()) for part in parts)
    if any(earlier[1] >= later[0] for earlier, later in pairwise(spans)):
        parts = [np.concatenate(parts)]
    return any(len(repeated_numbers(part)) for part in parts)


def _chunks(
    blocks: list[pa.Table], tables: dict[str, pa.Table]
) -> Iterator[tuple[list[pa.Table], dict[str, pa.Table]]]:
    """The blocks and tables cut at the same items. Everything in them is sorted by item."""
    by_item = {name: rows for name, rows in tables.items() if rows and TABLES[name].order[0] == "item_no"}
    sorted_tables = [*blocks, *by_item.values()]
    items, lookups = rank([whole(rows["item_no"]).dictionary for rows in sorted_tables] + [pa.array([""])])
    every_item = np.arange(len(items) + 1)

    def rows_before(rows: pa.Table, lookup: np.ndarray, item_ids: np.ndarray) -> np.ndarray:
        return np.searchsorted(numbers(rows["item_no"]), np.searchsorted(lookup, item_ids).astype(np.int32))

    total = sum(map(partial(rows_before, item_ids=every_item), sorted_tables, lookups), every_item * 0)
    size = np.clip(total[-1] // pa.cpu_count() + 1, MIN_CHUNK_ROWS, MAX_CHUNK_ROWS)
    # Item 0 is the blank one, whose parameters belong to every chunk.
    cuts = np.unique([1, *np.searchsorted(total, np.arange(size, total[-1], size)), len(items)])
    edges = [rows_before(rows, lookup, cuts) for rows, lookup in zip(sorted_tables, lookups, strict=False)]
    for chunk in range(len(cuts) - 1):
        parts = [
            rows.slice(at[chunk], at[chunk + 1] - at[chunk]) for rows, at in zip(sorted_tables, edges, strict=True)
        ]
        own = dict(zip(by_item, parts[len(blocks) :], strict=True))
        if PARAMETERS.name in own:
            general = by_item[PARAMETERS.name].slice(0, edges[len(blocks) + list(own).index(PARAMETERS.name)][0])
            own[PARAMETERS.name] = pa.concat_tables([general, own[PARAMETERS.name]]).combine_chunks()
        yield parts[: len(blocks)], tables | own
