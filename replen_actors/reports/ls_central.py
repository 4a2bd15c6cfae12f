"""Compares LS Central's Replen. Item Quantity table with `item_quantities`, and names a cause for each difference."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import SKU, plain
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.ingest.checks.consistency import refuse_lost_zeros
from replen_actors.ingest.checks.repeats import find_repeats
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.files import read_file, tables_in
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import Column, InputTable
from replen_actors.tables.results import EXPECTED

_FIGURES = {
    "inventory": (),
    "qty_sold_not_posted": (),
    **dict.fromkeys(EXPECTED, ()),
    "qty_on_purchase_order": ("Qty. on Purch. Order",),
    "qty_on_purchase_return": ("Qty. on Purchase Return Order", "Qty. on Purch. Ret. Order", "Qty. on Purch. Return"),
    "effective_inventory": (),
    "daily_sales": (),
    "adjusted_sales": (),
    "days_out_of_stock": ("No. of Days Out of Stock",),
}
_DATES = ("sales_date_from", "sales_date_to")
_THEIRS = InputTable(
    "Replen. Item Quantity",
    (
        Column("item_no", "code", required=True, never_blank=True),
        Column("variant_code", "code"),
        Column("location_code", "code", required=True),
        *(Column(name, "quantity", aliases=aliases) for name, aliases in _FIGURES.items()),
        *(Column(name, "date") for name in _DATES),
    ),
    key=SKU,
)
_ROUNDING = Decimal("0.005")
"""Differences up to this are ignored, because LS Central's pages export two decimals."""


@dataclass(frozen=True)
class Comparison:
    """The `columns` that were compared, the number of SKUs that are `equal` in them, and the SKUs that are not."""

    columns: list[str]
    equal: int
    differences: pa.Table
    """One row per SKU that differs: the SKU, its first `cause`, the `column` that shows it, `theirs` and `ours`."""


def _read(path: Path, reading: Reading) -> tuple[pa.Table, list[str]]:
    folder = Storage(str(path.resolve().parent))
    file = tables_in(folder, path.name, "items", reading)[0][0]  # any table will do to find the sheet
    cleaner = Cleaner(_THEIRS, file.source, reading)
    rows = pa.concat_tables([_THEIRS.schema.empty_table(), *read_file(folder, file, cleaner=cleaner)])
    if not (columns := [name for name in (*_DATES, *_FIGURES) if name in cleaner.matches]):
        raise InputError(f"{path} has no column to compare, such as Inventory or Daily Sales.")
    repeats, _ = find_repeats(_THEIRS, rows := rows.combine_chunks())
    return plain(rows).filter(pc.invert(pc.is_in(rows["source_row"], rows["source_row"].take(repeats)))), columns


def compare(path: Path, ours: pa.Table, reading: Reading) -> Comparison:
    """Compare the export at `path` with our `item_quantities`."""
    theirs, columns = _read(path, reading)
    for kind in () if reading.leading_zeros_matter else ("item_no", "location_code"):
        codes = {path.name: theirs[kind].unique(), "item_quantities": ours[kind].unique()}
        refuse_lost_zeros(kind.partition("_")[0], codes)
    named = theirs.select([*SKU, "source_row", *columns]).rename_columns({name: f"ls_{name}" for name in columns})
    rest = named.join(ours, list(SKU), join_type="full outer")

    def differs(name: str, own: str | None = None) -> pc.Expression:
        their, our = pc.field(f"ls_{name}"), pc.field(own or name)
        unequal = their != our if name in _DATES else pc.abs(their - our) > pa.scalar(_ROUNDING)
        return their.is_valid() & (unequal | our.is_null())

    causes: list[tuple[str, str | None, pc.Expression]] = [
        ("only in LS Central: Replen skipped it, or has no input for it", None, pc.field("work_date").is_null()),
        ("only in Replen", None, pc.field("source_row").is_null()),
    ]
    for cause, names in (
        ("another work date or sales profile", _DATES),
        ("stock: the ledgers or the unposted sales differ", ("inventory", "qty_sold_not_posted")),
        ("open documents differ", (*EXPECTED, "effective_inventory")),
        ("sales adjustments differ", ("adjusted_sales",)),
        ("days out of stock differ: Replen counts from posting dates, back-dated ones too", ("days_out_of_stock",)),
    ):
        causes += [(cause, name, differs(name)) for name in names if name in columns]
    if "daily_sales" in columns:
        floored = differs("daily_sales") & ~differs("daily_sales", "daily_sales_in_stock")
        causes.append(("the sales floor: calculation.sales_floor = false gives LS Central's", "daily_sales", floored))
        causes.append(("daily sales differ: check profiles and closed days", "daily_sales", differs("daily_sales")))

    found = []
    for cause, name, applies in causes:
        if rows := rest.filter(applies):  # most causes have none, and the rest is costly to copy
            rest = rest.filter(~applies)
        texts = [pa.repeat(text, len(rows)) for text in (cause, name or "")]
        values = [rows[each].cast(pa.string()) if name else texts[1] for each in (f"ls_{name}", name)]
        ordered = pa.table([*rows.select(SKU).columns, *texts, *values], [*SKU, "cause", "column", "theirs", "ours"])
        found.append(ordered.sort_by([(key, "ascending") for key in SKU]))
    return Comparison(columns, len(rest), pa.concat_tables(found))
