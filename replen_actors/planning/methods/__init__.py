"""The ordering methods: one module for each value of `calculation_type`, named after it and holding a `METHOD`.

A method says what a SKU is expected to sell. The projection, the rounding and the warehouses are the same for all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

import numpy as np

from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.settings.calculation import CALCULATION_TYPES


def average_sales(stock: StockFigures) -> np.ndarray:
    return stock.figures["daily_sales"]


@dataclass(frozen=True)
class Method:
    """One way to decide what a SKU orders."""

    reason: str
    """How a proposal's `reason` begins when the SKU has a need."""
    daily_sales: Callable[[StockFigures], np.ndarray] = average_sales
    """Gives every SKU's expected sales on an open day, in units of 0.00001. Only those of its own SKUs are used."""
    needs_one_of: tuple[str, ...] = ()
    """Parameters that describe a shelf. A SKU that has none of them is reported as `missing_parameter`."""
    by_levels: bool = False
    """Whether it orders up to a maximum once stock falls to a reorder point, and so needs no cover."""
    relies_on_history: bool = False
    """Whether a short history, or none in stock, makes its orders doubtful enough to tell the planner."""
    follows_forecast: bool = False
    """Whether its demand is the forecast's, and not `daily_sales`. Only then can it have a service level."""
    replaces_sales: bool = False
    """Whether it orders what was sold since its last order, and so needs no cover."""


@cache
def all_methods() -> tuple[Method, ...]:
    """In the order of `CALCULATION_TYPES`, whose first is the one that a warehouse falls back on."""
    return tuple(import_module(f"{__name__}.{name}").METHOD for name in CALCULATION_TYPES)
