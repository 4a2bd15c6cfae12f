"""The days and nights of a chain, and the record that they leave."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from tests.support.grocery.books import Books
from tests.support.grocery.buyers import PlainAverage, Replen
from tests.support.grocery.market import Market


@dataclass(frozen=True)
class Record:
    """The arrays go by day and SKU. `stock`, `missing` and `ordered` are 0 in the history."""

    market: Market
    sold: np.ndarray
    stock: np.ndarray
    """What was really there at the end of the day."""
    missing: np.ndarray
    ordered: np.ndarray
    wasted: np.ndarray
    proposals: pd.DataFrame
    """Those of every night, each with its `night` and its `sku`."""
    second_orders: dict
    """By night, what a second run ordered after the first one's orders were entered."""


def history(market, cover_days=4):
    """Return the books as a plain average left them before the market's first night."""
    books = Books(market)
    buyer = PlainAverage(books, cover_days)
    for _ in range(market.first_night):
        books.trade()
        books.enter(buyer.order())
    return books


def play(market, settings, parameters=(), second_run_every=None):
    """Let Replen order from the first night on. `parameters` names the columns of the SKUs that it is given too."""
    books = history(market)
    buyer, proposals, second_orders = Replen(books, settings, parameters), [], {}
    stock, missing, ordered = np.zeros((3, *market.demand.shape), np.int64)
    for night in range(market.first_night, market.days):
        books.trade()
        stock[night], missing[night], ordered[night] = books.on_shelf, books.missing, buyer.order()
        books.enter(ordered[night])
        proposals.append(buyer.proposals.append_column("night", pa.repeat(night, len(buyer.proposals))))
        if second_run_every and night % second_run_every == 0:
            second_orders[night] = buyer.order()
    return Record(
        market, books.sold, stock, missing, ordered, books.wasted, _as_frame(proposals, market), second_orders
    )


def _as_frame(proposals, market):
    rows = pa.concat_tables(proposals).to_pandas().astype(dict.fromkeys(("quantity", "need", "pulled_forward"), float))
    return rows.merge(market.skus[["item_no", "location_code"]].reset_index(names="sku"))
