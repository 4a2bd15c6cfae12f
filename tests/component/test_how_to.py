"""The worked example on each of the planner's how-to pages gives the proposals that the page shows."""

import re
import tomllib
from datetime import date
from pathlib import Path

import pytest

import replen_actors
from tests.component.test_supply_rules import daily, of_item
from tests.support.chains import to_arrow
from tests.support.order_cases import TODAY

DOCS = Path(__file__).parents[2] / "docs"
SHOP = (DOCS / "how-to.md").read_text()


def proposals(night, files):
    ledger = of_item("TEA", daily("S1", 10, stock=40)) + of_item("COFFEE", daily("S1", 5, stock=40))
    ledger = [row | {"posting_date": row["posting_date"] + (night - TODAY)} for row in ledger]
    settings = tomllib.loads(re.search(r"```toml\n(.*?)```", SHOP, re.DOTALL)[1])
    result = replen_actors.calculate(item_ledger_entries=to_arrow(ledger), work_date=night, settings=settings, **files)
    return [
        f"| {night:%a} {night} | {row['item_no']} | {row['location_code']} | {row['quantity'].normalize():f} "
        f"| {row['due_date']} | `{row['reason_code']}` |"
        for row in result.arrow["proposals"].to_pylist()
    ] or [f"| {night:%a} {night} | | | | | |"]


@pytest.mark.parametrize("page", sorted(DOCS.glob("how-to*.md")), ids=lambda page: page.name)
def test_the_example_gives_the_proposals_shown(page, tmp_path):
    files, text = {}, page.read_text()
    for name, rows in re.findall(r"`input/(\w+)\.csv`:\n\n```csv\n(.*?)```", SHOP + text, re.DOTALL):
        files[name] = tmp_path / f"{name}.csv"
        files[name].write_text(rows)
    shown = re.findall(r"^\| \w{3} \d{4}-.*", text, re.MULTILINE)
    nights = sorted({date.fromisoformat(line.split()[2]) for line in shown})
    assert shown and shown == [line for night in nights for line in proposals(night, files)]
