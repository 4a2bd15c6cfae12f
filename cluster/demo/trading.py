"""The sample chain's past. It ordered by the plain average of its sales, and every order came on time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa

from cluster.demo.chain import DISCONTINUED, HUB, STORE_CODES, SUPPLIERS, TRANSFER_DAYS, WAREHOUSE, Product
from cluster.demo.shoppers import is_open
from replen_actors.base.weekdays import EVERY_DAY, parse_weekdays

LOCATIONS = (*STORE_CODES, HUB, WAREHOUSE)
ROUTES = np.array([[SUPPLIERS.get(code) == supplier for supplier in LOCATIONS] for code in LOCATIONS], np.int64)
"""1 where a row's location is supplied by a column's. So `quantities @ ROUTES` sums them up by supplier."""
IS_SUPPLIED = np.array([code in SUPPLIERS for code in LOCATIONS])
"""Which locations get transfers. The others buy."""
AVERAGE_DAYS = 56
MORE_COVER_DAYS = {HUB: 3, WAREHOUSE: 14}
"""What each warehouse holds beyond the cover of a store."""
SPOILAGE = 0.002
"""The chance that a shelf loses one unit on a day."""


@dataclass
class Books:
    """The ledger and the stock. Arrays are by product and location, in pieces or grams."""

    products: list[Product]
    stock: np.ndarray
    due: np.ndarray
    """What has been ordered and has not come yet, by the day on which it is due. That counts from the first day."""
    _postings: list[tuple[date, str, np.ndarray, np.ndarray]] = field(default_factory=list)

    def post(self, day: date, entry_type: str, amounts: np.ndarray) -> None:
        self.stock += amounts
        places = np.flatnonzero(amounts)
        self._postings.append((day, entry_type, places, amounts.ravel()[places]))

    def ledger(self) -> pa.Table:
        days, types, places, amounts = zip(*self._postings, strict=True)
        posting = np.repeat(np.arange(len(days)), [len(each) for each in places])
        product, location = np.divmod(np.concatenate(places), len(LOCATIONS))
        return pa.table(
            {
                "entry_no": np.arange(len(posting)) + 1,
                "item_no": pa.array([each.item_no for each in self.products]).take(product),
                "variant_code": pa.array([each.variant_code for each in self.products]).take(product),
                "location_code": pa.array(LOCATIONS).take(location),
                "posting_date": pa.array(days).take(posting),
                "entry_type": pa.array(types).take(posting),
                "quantity": np.concatenate(amounts) / np.array([each.size for each in self.products])[product],
            }
        )


def trade(products: list[Product], days: list[date], demand: np.ndarray, rng: np.random.Generator) -> Books:
    """Each day sells what the shelves have, takes in what is due, and orders."""

    def by_product(value: Callable[[Product], float]) -> np.ndarray:
        return np.array([[value(each)] for each in products], np.int64)

    size, is_warehouse = by_product(lambda p: p.size), ROUTES.any(axis=0)
    lead = np.where(IS_SUPPLIED, TRANSFER_DAYS, by_product(lambda p: p.terms.lead_time_days))
    transfer_pack = by_product(lambda p: p.terms.transfer_multiple * p.size)
    pack = np.where(IS_SUPPLIED, transfer_pack, by_product(lambda p: p.terms.order_multiple) * size)
    cover = by_product(lambda p: p.terms.past_cover_days) + [MORE_COVER_DAYS.get(code, 0) for code in LOCATIONS]
    transfer_days = by_product(lambda p: parse_weekdays(p.terms.transfer_weekdays))
    purchase_days = by_product(lambda p: parse_weekdays(p.terms.order_weekdays) * (p.description != DISCONTINUED))
    weekdays = np.where(IS_SUPPLIED, transfer_days, purchase_days)
    delivery_days = np.where(IS_SUPPLIED, EVERY_DAY, by_product(lambda p: parse_weekdays(p.terms.delivery_weekdays)))

    def lacking(average: np.ndarray, position: np.ndarray) -> np.ndarray:
        """In whole packs. A shelf is meant to hold at least one unit."""
        average = average + average @ ROUTES + average @ ROUTES @ ROUTES
        wanted = np.maximum(average * (lead + cover), size) - position
        return np.maximum(np.ceil(wanted / pack), 0).astype(np.int64) * pack

    demand = np.pad(demand, ((0, 0), (0, 0), (0, 2)))  # the warehouses have no customers
    # The ledger opens on a chain that is already trading, so its first average is taken to be about right.
    recent = np.tile(demand[:AVERAGE_DAYS].mean(axis=0), (AVERAGE_DAYS, 1, 1))
    books = Books(products, np.zeros_like(pack), np.zeros((len(days) + lead.max() + 1, *pack.shape), np.int64))
    books.post(days[0], "Positive Adjmt.", lacking(recent[0], books.stock))
    for n, day in enumerate(days):
        is_trading = np.array([is_open(code, day) for code in LOCATIONS])
        recent[n % AVERAGE_DAYS] = sold = np.minimum(books.stock, demand[n])
        books.post(day, "Sale", -sold)
        is_spoiled = (rng.random(pack.shape) < SPOILAGE) & is_trading & ~is_warehouse
        books.post(day, "Negative Adjmt.", -np.minimum(books.stock, size * is_spoiled))

        arrived = books.due[n] * is_trading * (delivery_days >> day.weekday() & 1)
        books.due[n + 1] += books.due[n] - arrived
        books.post(day, "Purchase", arrived * ~IS_SUPPLIED)
        books.post(day, "Transfer", -arrived @ ROUTES)
        books.post(day, "Transfer", arrived * IS_SUPPLIED)

        coming = books.due[n + 1 : n + lead.max() + 2].sum(axis=0)
        promised = coming @ ROUTES
        order = lacking(recent.mean(axis=0), books.stock + coming - promised)
        order *= weekdays >> day.weekday() & 1
        for warehouse in np.flatnonzero(is_warehouse):  # it fills its stores' orders in turn, while its stock lasts
            stores = np.flatnonzero(ROUTES[:, warehouse])
            order[:, stores] *= order[:, stores].cumsum(axis=1) <= (books.stock - promised)[:, [warehouse]]
        books.due[n + lead, *np.indices(pack.shape)] += order
    return books
