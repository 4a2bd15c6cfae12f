"""Ordering cases that need a folder: what a run, `replen check` and an explanation say about them."""

import pytest

import replen_actors
from replen_actors import InputError
from replen_actors.explanations.text import as_text
from replen_actors.planning.folder_check import FolderCheck
from replen_actors.settings.folder import Folder
from tests.support import in_process
from tests.support.chains import write_chain
from tests.support.order_cases import TODAY, entry, line, propose, shelf, terms


def test_a_row_for_a_vendor_alone_is_refused(tmp_path):
    tables = {"items": [{"item_no": "A", "vendor_no": "V1"}], "parameters": [{"vendor_no": "V2", "lead_time_days": 3}]}
    with pytest.raises(InputError, match=r"row 1 .* bought from V2, even A, whose vendor is V1\. .* item_no or item_c"):
        propose(shelf(), terms(7), **tables)
    write_chain(tmp_path, tables | {"item_ledger_entries": shelf()}, {})
    assert "bought from V2" in FolderCheck(Folder.open(tmp_path), TODAY).problems[0]
    assert propose(shelf(), terms(7), parameters=tables["parameters"])["S1"]["source"] == "V2"


@pytest.mark.parametrize(
    ("method", "named"), [("manual_estimate", "manual_daily_sales"), ("stock_levels", "reorder_point")]
)
def test_a_missing_value_is_named(tmp_path, method, named):
    ledger, values = shelf() + shelf("S2", stock=5), {"stock_cover_days": 7, "calculation_type": method}
    (row,) = propose(ledger, values).values()
    assert (row["location_code"], row["quantity"], row["reason_code"]) == ("S1", 0, "missing_parameter")
    assert named in row["reason"]
    write_chain(tmp_path, {"item_ledger_entries": ledger}, {"defaults": values})
    in_process.run(tmp_path, work_date=TODAY)
    assert f"needs {named}" in " ".join(as_text(replen_actors.explain("A", "S2", dir=tmp_path)).split()[:60])


@pytest.mark.parametrize(
    ("open_line", "posted"),
    [
        (line("purchase", 40, 1), [("Purchase", 40)]),
        (line("transfer in", 40, 1), [("Transfer", 40), ("Sale", -10)]),
        (line("assembly", 40, 1), [("Assembly Output", 40)]),
        (line("sales order", 25, 1), [("Sale", -25), ("Sale", -10)]),
    ],
)
def test_goods_that_were_posted_after_the_work_date_count_once(tmp_path, open_line, posted):
    def quantity(tables, **options):
        for old in tmp_path.glob("input/*"):
            old.unlink()
        write_chain(
            tmp_path,
            tables,
            {"defaults": {"calculation_type": "average_usage", "stock_cover_days": 14, "lead_time_days": 2}},
        )
        assert not in_process.run(tmp_path, **options)["error"]
        return replen_actors.read("proposals", tmp_path)["quantity"][0]

    ledger = shelf(stock=60)
    at_night = quantity({"item_ledger_entries": ledger} | open_line, work_date=TODAY)
    later = {"item_ledger_entries": ledger + [entry("S1", 1, *each) for each in posted]}
    assert quantity(later, items="A") == at_night != 100
    assert not replen_actors.explain("A", "S1", dir=tmp_path)["warnings"]
    # A run for a chosen date ignores what came later, and a run of a few items on top of it does too.
    assert quantity(later, work_date=TODAY) == quantity(later, items="A") == 100
