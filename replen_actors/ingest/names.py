"""Matches the names of files and sheets to input tables, and headers to columns."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

from replen_actors.errors import InputError, did_you_mean
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import (
    EVENTS,
    LEDGER,
    PARAMETERS,
    PLANNED_DEMAND,
    PROMOTIONS,
    SALES_HISTORY,
    STOCK_ON_HAND,
    TABLES,
    VENDOR_TERMS,
    VENDORS,
    Column,
    InputTable,
    simplify,
)

COMPANY = "$Company"
"""The header under which the bc2adls exporter names each row's company."""
TABLE_NUMBERS = {
    14: "locations",
    23: VENDORS.name,
    27: "items",
    32: LEDGER.name,
    37: "sales_lines",
    39: "purchase_lines",
    900: "assembly_headers",
    901: "assembly_lines",
    5404: "item_units_of_measure",
    5741: "transfer_lines",
}
"""Business Central's table numbers, by which a configuration package identifies its sheets."""
_TABLES = {simplify(each): name for name in TABLES for each in (name, f"{name} list", f"{name[:-1]} list")} | {
    simplify("Item Unit of Measure"): "item_units_of_measure",
    simplify("Assembly Orders"): "assembly_headers",
    simplify("Purchase Order Lines"): "purchase_lines",
    simplify("Sales Order Lines"): "sales_lines",
    simplify("Transfer Order Lines"): "transfer_lines",
}
_HAND_KEPT = (PARAMETERS, PROMOTIONS, PLANNED_DEMAND, EVENTS)
_SQL_NAME = re.compile(r"(?P<company>[^$]+)\$(?P<table>[^$]+)(\$.*)?")
"""Matches a table name in Business Central's SQL database, such as `CRONUS$Item$<app id>`."""
_DECORATION = re.compile(r"^[\W\d_]+|(?:[\W\d_]|\bcopy\b)+$", re.IGNORECASE)
"""Matches what is ignored around a name: table numbers, dates, and the "(1)" of a second download."""


def refuse_unknown_targets(reading: Reading) -> None:
    """Refuse a mapping in `reading.files` or `reading.columns` to a table or column that does not exist."""
    columns = {column.name for table in TABLES.values() for column in table.columns}
    for setting, targets, known in (("files", reading.files, set(TABLES)), ("columns", reading.columns, columns)):
        for target in set(targets.values()) - known:
            raise InputError(f"reading.{setting}: there is no '{target}'. {did_you_mean(target, known)}")


def table_named(name: str, reading: Reading) -> str | None:
    """The input table that the name of a folder, a sheet or a file (without its ending) stands for, if any."""
    mapped = {simplify(own): table for own, table in reading.files.items()}
    core = _DECORATION.sub("", sql["table"] if (sql := _SQL_NAME.fullmatch(name)) else name)
    return mapped.get(simplify(name)) or mapped.get(simplify(core)) or _TABLES.get(simplify(core))


def company_named(name: str) -> str | None:
    return sql["company"] if (sql := _SQL_NAME.fullmatch(name)) else None


@lru_cache(maxsize=4096)
def _bare(header: str) -> str:
    return simplify(re.sub(r"(?<=\w)-\d+$", "", header.strip()))  # bc2adls adds the field's number


def system_field(headers: Sequence[str], name: str) -> str | None:
    """The header of one of the fields that bc2adls adds to each table. Other exports' `$systemId` is not meant."""
    own = (header for header in headers if _bare(header) == simplify(name))
    return next((header for header in own if COMPANY in headers or re.search(r"-\d+$", header)), None)


def _candidates(column: Column, headers: Sequence[str], reading: Reading) -> list[str]:
    """The headers that match a column: by `reading.columns`, or else by its name, or else by an alias."""
    mapped = {simplify(own): name for own, name in reading.columns.items()}
    if found := [header for header in headers if mapped.get(simplify(header)) == column.name]:
        return found
    for name in (column.name, *column.aliases):
        if found := [header for header in headers if _bare(header) == simplify(name)]:
            return found
    return []


def count_known(table: InputTable, cells: Sequence[str], reading: Reading) -> int:
    """How many of the table's columns these cells name. The row that names most is taken as the header."""
    return sum(bool(_candidates(column, cells, reading)) for column in table.columns)


def _refuse_misspelt(
    table: InputTable, unread: Sequence[str], matches: dict[str, str], source: str, mapper: str
) -> None:
    """Refuse a header that nearly names a hand-typed column. Those are optional, so a typo would go unnoticed."""
    typed = (column for column in table.columns if table in _HAND_KEPT or column.name == "replenish_from")
    absent = {
        simplify(column.name): column.name
        for column in (VENDOR_TERMS if table is VENDORS else typed)
        if column.name not in matches
    }
    if table in (PROMOTIONS, EVENTS):  # their short headers, such as Uplift, get misspelt too
        others = (column for column in table.columns if column.name not in matches)
        absent |= {simplify(alias): column.name for column in others for alias in column.aliases[:1]}
    if table in (SALES_HISTORY, STOCK_ON_HAND) and "location_code" not in matches:  # all shops would be taken for one
        absent = {"location": "location_code", "locationcode": "location_code"}
    for header in unread:
        bare = _bare(header)
        longer = [name for name in absent if len(bare) > 3 and bare in name]
        if meant := get_close_matches(bare, absent, n=1, cutoff=0.8) or longer:
            raise InputError(
                f"{source}: {table.name} has no column {header!r}. Did you mean '{absent[meant[0]]}'? Correct the "
                f"header, or map it in {mapper}. To have the column ignored, start its header with #."
            )


def unread_headers(headers: Sequence[str], matches: dict[str, str]) -> list[str]:
    """The headers that match no column, other than blank ones and those that a leading # marks as notes."""
    read = {*matches.values(), COMPANY}
    return [header for header in headers if header not in read and header.strip()[:1] not in ("", "#")]


def match_columns(
    table: InputTable, headers: Sequence[str], source: str, reading: Reading, mapper: str = "reading.columns"
) -> dict[str, str]:
    """The header that stands for each of the table's columns, and for the company if there is one.

    `mapper` is the setting that an error points to.
    """
    matches = {}
    for column in table.columns:
        found = _candidates(column, headers, reading)
        if len(found) > 1:
            raise InputError(f"{source}: columns {found[0]!r} and {found[1]!r} both stand for {column.name}.")
        if found:
            matches[column.name] = found[0]
    _refuse_misspelt(table, unread_headers(headers, matches), matches, source, mapper)
    absent = [column.name for column in table.columns if column.required and column.name not in matches]
    if table is LEDGER and "location_code" in absent and "itemNumber" in headers:
        raise InputError(
            f"{source} comes from API v2.0, whose ledger has no location or variant. "
            "Publish page 38, Item Ledger Entries, as a web service and export that."
        )
    if absent or not matches:
        has = ", ".join(headers[:20])[:400] + (", …" if len(headers) > 20 else "")
        lacks = f"missing column {', '.join(absent)}" if absent else f"no column of {table.name}"
        raise InputError(f"{source}: {lacks}. Its columns are: {has}. The setting {mapper} maps other names.")
    return matches | ({COMPANY: COMPANY} if COMPANY in headers else {})
