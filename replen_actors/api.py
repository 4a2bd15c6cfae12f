"""The Python interface: calculate without Ray, and read what was published."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from replen_actors.base.arrays import SCALE, flags, numbers
from replen_actors.errors import InputError, did_you_mean
from replen_actors.settings.base import validate
from replen_actors.settings.folder import Folder, Settings
from replen_actors.settings.jobs import RunOptions
from replen_actors.tables.inputs import HISTORIES, LEDGER, TABLES
from replen_actors.tables.results import Summary


@dataclass(frozen=True)
class Result:
    """What `calculate` returns: each result table as a pandas frame, and in `arrow` with exact decimals."""

    work_date: date
    arrow: Mapping[str, pa.Table]
    summary: Summary
    warnings: list[str]

    @cached_property
    def item_quantities(self) -> pd.DataFrame:
        return _to_pandas(self.arrow["item_quantities"])

    @cached_property
    def out_of_stock(self) -> pd.DataFrame:
        return _to_pandas(self.arrow["out_of_stock"])

    @cached_property
    def proposals(self) -> pd.DataFrame:
        return _to_pandas(self.arrow["proposals"])

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        return _to_pandas(self.arrow["forecasts"])

    def __repr__(self) -> str:
        return f"Result({self.work_date}, {self.summary})"


def calculate(
    *,
    work_date: date | str | None = None,
    settings: Mapping[str, Any] | None = None,
    allow_shrink: bool = False,
    **tables: Any,
) -> Result:
    """Calculate in this process, from input tables given by name as frames, Arrow tables or paths.

    `settings` has the shape of `replen.toml`. Bad input raises `InputError`. So does input that looks like an accident,
    unless `allow_shrink` accepts it.
    """
    from replen_actors.planning.local_runner import calculate_in_memory
    from replen_actors.planning.night import Night

    for name in tables.keys() - TABLES.keys():
        raise InputError(f"There is no input table '{name}'. {did_you_mean(name, TABLES)}")
    if all(tables.get(name) is None for name in HISTORIES):
        raise InputError(f"calculate() needs {LEDGER.name}, or else sales_history and stock_on_hand.")
    chosen = validate(Settings, dict(settings or {}), "settings")
    given = work_date.date() if isinstance(work_date, datetime) else work_date
    day = validate(RunOptions, {"work_date": given}, "calculate()").work_date or chosen.today(time.time())
    night = Night(chosen, day, work_date is None, allow_shrink, option_names=("work_date", "allow_shrink=True"))
    return Result(day, *calculate_in_memory(tables, night))


def read(
    table: str, dir: str | os.PathLike[str] | None = None, items: str = "", locations: str = "", run: str | None = None
) -> pd.DataFrame:
    """A published table of the folder `dir`, narrowed by filter strings, as it is now or as `run` left it."""
    from replen_actors.exports.published import open_table

    return _to_pandas(open_table(_folder(dir), table, items, locations, run).read_all())


def explain(item: str, location: str, variant: str = "", dir: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """The arithmetic behind one SKU's published numbers, or why it has none, as `replen explain --json` gives it."""
    from replen_actors.explanations.explanation import explain_in

    explanation = explain_in(_folder(dir), str(item), str(location), str(variant))
    return json.loads(json.dumps(explanation))  # so that its enums are plain strings


def _folder(dir: str | os.PathLike[str] | None) -> Folder:
    return Folder.without_secrets(Path(dir or os.environ.get("REPLEN_DIR") or "."))


def _to_pandas(rows: pa.Table) -> pd.DataFrame:
    def as_float(chunk: pa.Array) -> pa.Array:
        # One division gives the float nearest to the decimal, which Arrow's own cast does not promise.
        return pa.array(numbers(chunk) / SCALE, mask=flags(chunk.is_null()) if chunk.null_count else None)

    columns = [
        pa.chunked_array(map(as_float, column.chunks), pa.float64()) if pa.types.is_decimal(column.type) else column
        for column in rows.columns
    ]
    return pa.table(columns, rows.column_names).to_pandas(types_mapper={pa.date32(): pd.ArrowDtype(pa.date32())}.get)
