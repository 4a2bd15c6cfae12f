"""Loads Numba's compiled functions when the service starts, so that the first explanation does not wait."""

from datetime import date

import numpy as np
import pyarrow as pa

from replen_actors.settings.folder import Settings


def warm_up() -> None:
    import replen_actors.explanations.explanation  # noqa: F401
    from replen_actors.planning.local_runner import calculate_in_memory
    from replen_actors.planning.night import Night
    from replen_actors.planning.policy.projection import Demand, Lines, advance

    day = date(2000, 1, 1)
    sku = {"item_no": ["A"], "location_code": ["S"]}
    tables = {
        "item_ledger_entries": pa.table(sku | {"posting_date": [day], "entry_type": ["Sale"], "quantity": [-1]}),
        "unposted_sales": pa.table(sku | {"quantity": [1]}),
    }
    settings = Settings.model_validate({"defaults": {"service_level_percent": 95, "replenish_from": "W"}})
    calculate_in_memory(tables, Night(settings, day, is_today=False))
    nothing = np.zeros(2, np.int64)  # only an explanation calls this one from Python
    advance(Demand(np.zeros(1), nothing, np.zeros(1)), Lines(*[nothing] * 3), 0, 0, -1, 0)
