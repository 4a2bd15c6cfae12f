"""Finds rows that repeat a key, and refuses those that contradict each other."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import CODE, SKU, flags, is_any, numbers, plain, ranked, whole
from replen_actors.errors import InputError
from replen_actors.ingest.checks.second_exports import second_export_error
from replen_actors.tables.inputs import PARAMETER_VALUES, PARAMETERS, SCOPE, STOCK_ON_HAND, InputTable


def place(rows: pa.Table, index: int) -> str:
    """How a message names one clean row: by its source and row number."""
    source, row = rows["source"][index].as_py(), rows["source_row"][index].as_py()
    return source if row is None else f"{source}, row {row}"


def repeated_numbers(entry_nos: np.ndarray) -> np.ndarray:
    """The entry numbers that occur more than once."""
    if (entry_nos[1:] > entry_nos[:-1]).all():
        return entry_nos[:0]
    ordered = np.sort(entry_nos)
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def find_repeats(table: InputTable, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The rows that repeat an earlier row's key, and for each that earlier row. Raises if the two differ."""
    if table is PARAMETERS:
        _refuse_conflicting_parameters(rows)
    if table is STOCK_ON_HAND:
        _refuse_second_stock_list(rows)
    if table.name in ("unposted_sales", "sales_adjustments"):
        # Two tills may well sell the same, so only files that are largely alike are refused.
        _refuse_second_export(table, rows, np.ones(len(rows), bool), share=0.5)
    if not table.key:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    keyed = has_key(table, rows)
    if table.has_document_lines:
        _refuse_second_export(table, rows, ~keyed, share=0)
    repeats, firsts = _pair_up([comparable(rows[name]) for name in table.key], keyed)
    for column in table.columns if len(repeats) else ():
        _refuse_difference(rows, table.key, column.name, repeats, firsts)
    return repeats, firsts


def has_key(table: InputTable, rows: pa.Table) -> np.ndarray:
    """Which rows have the table's own key filled in."""
    keyed = np.ones(len(rows), bool)
    if "document_no" in table.key:
        keyed &= ~is_any(rows["document_no"], "")
    if table.name != "assembly_headers" and rows[table.key[-1]].null_count:  # a header has no line number
        keyed &= flags(rows[table.key[-1]].is_valid())
    return keyed


def _refuse_second_export(table: InputTable, rows: pa.Table, keyless: np.ndarray, share: float) -> None:
    """Refuse two files if more than `share` of the smaller one's rows are also in the other, without a key."""
    sources = ranked(rows["source"])
    ids, count = numbers(sources).astype(np.int64), len(sources.dictionary)
    if count < 2 or not keyless.any():
        return
    values = [comparable(rows[column.name]) for column in table.columns if column.name not in table.key]
    repeats, firsts = _pair_up(values, np.ones(len(rows), bool))
    across = (ids[repeats] != ids[firsts]) & (keyless[repeats] | keyless[firsts])
    pairs, examples, equal = np.unique((ids[firsts] * count + ids[repeats])[across], True, return_counts=True)
    sizes = np.bincount(ids, minlength=count)
    for pair, example, alike in zip(pairs, examples, equal, strict=True):
        if alike > share * min(sizes[pair // count], sizes[pair % count]):
            one, other = (rows.slice(each[across][example], 1).to_pylist()[0] for each in (firsts, repeats))
            detail = f"such as rows {one['source_row']} and {other['source_row']}"
            raise second_export_error(
                one["source"], other["source"], detail, "Document No. and Line No." if table.key else ""
            )


def _refuse_second_stock_list(rows: pa.Table) -> None:
    """One file may list a SKU twice, as for two shelves. In two files that is more likely an old list and a new one."""
    repeats, firsts = _pair_up([comparable(rows[name]) for name in (*SKU, "date")], np.ones(len(rows), bool))
    sources = comparable(rows["source"])
    if len(across := np.flatnonzero(sources[repeats] != sources[firsts])):
        one, other = int(firsts[across[0]]), int(repeats[across[0]])
        raise InputError(
            f"{place(rows, one)} and {place(rows, other)} both give the stock of item {rows['item_no'][one].as_py()} "
            "for the same day, which would then count twice. Remove the older list, or give each its date."
        )


def _refuse_conflicting_parameters(rows: pa.Table) -> None:
    key = (*SCOPE, "active_from")
    keys = [comparable(rows[name]) for name in key]
    shared = np.zeros(len(rows), bool)
    shared[np.concatenate(_pair_up(keys, ~shared))] = True
    for column in PARAMETER_VALUES if shared.any() else ():
        values = rows[column.name]
        given = ~is_any(values, "") if values.type == CODE else flags(values.is_valid())
        _refuse_difference(rows, key, column.name, *_pair_up(keys, shared & given))


def comparable(column: pa.ChunkedArray) -> np.ndarray:
    """Integers that are equal exactly where the values are."""
    array = whole(column)
    if array.type == CODE:
        return numbers(ranked(array))
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int8())
    values = numbers(array).astype(np.int64, copy=False)
    return np.where(flags(array.is_valid()), values, np.iinfo(np.int64).min) if array.null_count else values


def _pair_up(keys: list[np.ndarray], among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within the mask `among`, the rows whose keys equal an earlier row's, and for each the first such row."""
    chosen = np.flatnonzero(among)
    order = chosen[np.lexsort([key[chosen] for key in reversed(keys)])]
    again = np.ones(len(order), bool)
    again[:1] = False
    for key in keys:
        ordered = key[order]
        again[1:] &= ordered[1:] == ordered[:-1]
    first = np.maximum.accumulate(np.where(again, 0, np.arange(len(order))))
    return order[again], order[first[again]]


def _refuse_difference(
    rows: pa.Table, key: tuple[str, ...], column: str, repeats: np.ndarray, firsts: np.ndarray
) -> None:
    # A blank flag means no, so an export that lacks the column agrees with one that says so.
    values = flags(rows[column]) if pa.types.is_boolean(rows[column].type) else comparable(rows[column])
    if len(differing := np.flatnonzero(values[repeats] != values[firsts])):
        pair = plain(pc.take(rows, [firsts[differing[0]], repeats[differing[0]]]))
        one, other = pair.to_pylist()
        same = ", ".join(f"{name} {one[name]}" for name in key if one[name] not in ("", None)) or "no scope"
        raise InputError(
            f"{place(pair, 0)} and {place(pair, 1)} both have {same}, but differ in column {column}: "
            f"'{one[column]}' and '{other[column]}'. Correct or remove one of them."
        )
