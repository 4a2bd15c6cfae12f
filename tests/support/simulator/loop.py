"""The days and nights of a chain that orders whatever Replen proposes, and the record that they leave."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import replen_actors
from tests.support.chains import BY_AVERAGE
from tests.support.simulator.chain import DAY, FIRST_NIGHT, Chain, Sku
from tests.support.simulator.erp import Erp
from tests.support.simulator.tables import Export

SECOND_RUN_EVERY = 3  # A second run on every third night saves time, and still meets each weekday.


@dataclass(frozen=True)
class Proposal:
    sku: Sku
    quantity: Decimal
    need: Decimal
    due: date


@dataclass(frozen=True)
class Night:
    """A day's trade, and the books just after its proposals were entered. The dicts are keyed by SKU."""

    day: date
    demand: dict
    sold: dict
    stock: dict
    orders: dict
    sales_orders: dict
    daily_sales: dict  # The average that Replen published.
    proposals: list
    second_proposals: list | None  # This is None on a night without a second run.


@dataclass(frozen=True)
class Record:
    chain: Chain
    nights: list
    mishaps: dict


def play(chain, nights, mishap_share=0.0):
    """Run a chain for some nights, in which about `mishap_share` of its orders go wrong."""
    erp = Erp(chain, mishap_share)
    export = Export(erp)
    played = []
    for number in range(nights):
        day = FIRST_NIGHT + number * DAY
        demand = chain.demand(day)
        erp.ship(day)
        sold = erp.sell(day, demand)
        erp.receive(day)

        result = _calculate(export, day)
        proposals = _proposals(chain, result)
        erp.enter(day, proposals)
        second = _proposals(chain, _calculate(export, day)) if number % SECOND_RUN_EVERY == 0 else None
        played.append(
            Night(
                day=day,
                demand=demand,
                sold=sold,
                stock=dict(erp.stock),
                orders=_by_sku(erp.orders),
                sales_orders=_by_sku(erp.sales_orders),
                daily_sales=dict(_rows(chain, result["item_quantities"], "daily_sales")),
                proposals=proposals,
                second_proposals=second,
            )
        )

        erp.cause_mishaps(day)
        erp.receive(day)  # An order with no lead time comes before the next day's customers do.
    return Record(chain, played, dict(erp.mishaps))


def _calculate(export, day):
    return replen_actors.calculate(**export.tables(day), work_date=day, settings={"defaults": BY_AVERAGE}).arrow


def _proposals(chain, result):
    return [Proposal(*row) for row in _rows(chain, result["proposals"], "quantity", "need", "due_date")]


def _rows(chain, table, *columns):
    keys = zip(table["item_no"].to_pylist(), table["location_code"].to_pylist(), strict=True)
    return zip((chain.skus[key] for key in keys), *(table[name].to_pylist() for name in columns), strict=True)


def _by_sku(lines):
    grouped = defaultdict(list)
    for line in lines:
        grouped[line.sku].append(line)
    return grouped
