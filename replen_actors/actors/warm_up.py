"""Load the libraries and compiled kernels before the first chunk arrives."""

from datetime import date

import pyarrow as pa

from replen_actors.ingest.cleaning import clean_rows
from replen_actors.jobs import calculation_tasks  # noqa: F401
from replen_actors.planning.pipeline import ItemInput
from replen_actors.planning.rules import Rules
from replen_actors.planning.workings import work_out
from replen_actors.settings.calculation import CalculationSettings
from replen_actors.store import load_tasks  # noqa: F401
from replen_actors.tables.inputs import LEDGER, TABLES


def warm_up_linked_job() -> None:
    pa.set_cpu_count(1)  # a linked job is one CPU; the parallelism is between them
    day = date(2000, 1, 1)
    entry = {"item_no": "A", "location_code": "S", "posting_date": day, "entry_type": "Sale", "quantity": 1}
    tables = {name: table.schema.empty_table() for name, table in TABLES.items()}
    tables["unposted_sales"] = clean_rows(TABLES["unposted_sales"], pa.Table.from_pylist([entry]), "", 1)
    ledger = clean_rows(LEDGER, pa.Table.from_pylist([entry]), "", 1)
    rules = Rules.resolve(CalculationSettings.model_validate({"defaults": {"service_level_percent": 95}}), day, {})
    work = work_out(ItemInput([ledger], tables), rules)
    tables["item_quantities"] = work.results()[0]["item_quantities"]
    work.sales.totals_to_pool()
    work.evidence(rules.work_day, with_orders=True)
