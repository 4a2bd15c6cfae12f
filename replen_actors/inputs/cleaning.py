"""Raw rows to clean rows: match the columns by name, convert them, and name what is wrong."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.arrays import CODE, flags, from_numbers, is_any, numbers, repeated, whole
from replen_actors.errors import InputError
from replen_actors.inputs.tables import LINE_TYPES, InputTable, simplify
from replen_actors.inputs.values import BadValue, clean, missing, refuse


def match_columns(table: InputTable, headers: Sequence[str], source: str) -> dict[str, str]:
    """The header that stands for each of the table's columns."""
    matches = {}
    for column in table.columns:
        found = [header for header in headers if simplify(header) == simplify(column.name)]
        if len(found) > 1:
            raise InputError(f"{source}: columns {found[0]!r} and {found[1]!r} both stand for {column.name}.")
        if found:
            matches[column.name] = found[0]
    if absent := [column.name for column in table.columns if column.required and column.name not in matches]:
        has = ", ".join(headers[:20])[:400] + (", …" if len(headers) > 20 else "")
        raise InputError(f"{source}: missing column {', '.join(absent)}. Its columns are: {has}.")
    if not matches:
        raise InputError(f"{source}: none of its columns belongs to {table.name}.")
    return matches


def clean_rows(table: InputTable, raw: pa.Table, source: str, first_row: int) -> pa.Table:
    """`raw` in the table's clean form. `first_row` is the number by which users know its first row."""
    matches = match_columns(table, raw.column_names, source)
    if not len(raw):
        return table.schema.empty_table()
    columns: dict[str, pa.Array] = {}
    try:
        for column in table.columns:
            header = matches.get(column.name)
            columns[column.name] = clean(whole(raw[header]), column) if header else missing(column, len(raw))
        unfilled = [(c, blank) for c in table.columns if c.filled if (blank := _blank(columns[c.name])).any()]
        keep = _meant_rows(table, raw.select(list(matches.values())), columns) if unfilled else None
        for column, blank in unfilled:
            header = matches[column.name]
            refuse(blank & keep, "it must not be blank")
    except BadValue as bad:
        value = str(raw[header][bad.index].as_py() if raw[header][bad.index].is_valid else "")
        place = f"{source}, row {first_row + bad.index}, column {header}"
        raise InputError(f"{place}: cannot use {value[:60]!r}: {bad.why}.") from None
    columns["source"] = repeated(source, len(raw))
    columns["source_row"] = from_numbers(np.arange(first_row, first_row + len(raw)), pa.int64())
    rows = pa.table(columns)
    return pa.table((rows if keep is None else rows.filter(keep)).columns, schema=table.schema)


def _blank(column: pa.Array) -> np.ndarray:
    if column.type == CODE:
        blank = flags(pc.equal(column.dictionary, ""))
        return blank.take(numbers(column)) if blank.any() else np.zeros(1, bool)
    return flags(column.is_null()) if column.null_count else np.zeros(1, bool)


def _meant_rows(table: InputTable, raw: pa.Table, columns: dict[str, pa.Array]) -> np.ndarray:
    """All but the empty rows, and the comment and account lines of a document, which name no item."""
    meant = np.zeros(len(raw), bool)
    for column in raw.columns:
        meant |= flags(pc.not_equal(pc.utf8_trim_whitespace(column.cast(pa.string())), ""))
    if any(column.options is LINE_TYPES for column in table.columns):
        meant &= is_any(columns["type"], "Item")
    return meant
