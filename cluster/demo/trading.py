"""The sample chain's past. It ordered by the plain average of its sales, and every order came on time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa

from cluster.demo.chain import DIRECT, DISCONTINUED, STORE_CODES, TRANSFER_DAYS, WAREHOUSE, Product
from cluster.demo.shoppers import is_open
from replen_actors.base.weekdays import parse_weekdays

LOCATIONS = (*STORE_CODES, WAREHOUSE)
IS_SUPPLIED = np.array([code not in (DIRECT, WAREHOUSE) for code in LOCATIONS])
"""Which locations get transfers. The others buy."""
AVERAGE_DAYS = 56
WAREHOUSE_COVER_DAYS = 14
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

    size, is_warehouse = by_product(lambda p: p.size), np.array(LOCATIONS) == WAREHOUSE
    lead = np.where(IS_SUPPLIED, TRANSFER_DAYS, by_product(lambda p: p.terms.lead_time_days))
    transfer_pack = by_product(lambda p: p.terms.transfer_multiple * p.size)
    pack = np.where(IS_SUPPLIED, transfer_pack, by_product(lambda p: p.terms.order_multiple) * size)
    cover = by_product(lambda p: p.terms.past_cover_days) + WAREHOUSE_COVER_DAYS * is_warehouse
    transfer_days = by_product(lambda p: parse_weekdays(p.terms.transfer_weekdays))
    purchase_days = by_product(lambda p: parse_weekdays(p.terms.order_weekdays) * (p.description != DISCONTINUED))
    weekdays = np.where(IS_SUPPLIED, transfer_days, purchase_days)

    def lacking(average: np.ndarray, position: np.ndarray) -> np.ndarray:
        """In whole packs. A shelf is meant to hold at least one unit."""
        average = np.where(is_warehouse, (average * IS_SUPPLIED).sum(axis=1, keepdims=True), average)
        wanted = np.maximum(average * (lead + cover), size) - position
        return np.maximum(np.ceil(wanted / pack), 0).astype(np.int64) * pack

    demand = np.pad(demand, ((0, 0), (0, 0), (0, 1)))  # the warehouse has no customers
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

        arrived = books.due[n] * is_trading
        books.due[n + 1] += books.due[n] - arrived
        books.post(day, "Purchase", arrived * ~IS_SUPPLIED)
        books.post(day, "Transfer", _with_warehouse_side(arrived * IS_SUPPLIED))

        coming = books.due[n + 1 : n + lead.max() + 2].sum(axis=0)
        promised = (coming * IS_SUPPLIED).sum(axis=1, keepdims=True)
        order = lacking(recent.mean(axis=0), books.stock + coming - promised * is_warehouse)
        order *= weekdays >> day.weekday() & 1
        order *= ~IS_SUPPLIED | ((order * IS_SUPPLIED).cumsum(axis=1) <= books.stock[:, is_warehouse] - promised)
        books.due[n + lead, *np.indices(pack.shape)] += order
    return books


def _with_warehouse_side(transfers: np.ndarray) -> np.ndarray:
    return np.column_stack([transfers[:, :-1], -transfers.sum(axis=1)])
