"""What each line of a sales profile gave to one SKU's averages."""

from dataclasses import dataclass

from replen_actors.planning.inventory.ledger_walk import _DAYS, _DAYS_IN_STOCK, _DEMAND, _DEMAND_IN_STOCK, _share
from replen_actors.planning.inventory.stock_figures import StockFigures


@dataclass(frozen=True)
class LinePart:
    """One line's demand and open days, and its `share` of the average."""

    demand: int
    days: int
    weight: float
    """The line's weight, as a fraction of the weights of all the lines that have open days."""
    share: int


def line_parts(work: StockFigures, sku: int, in_stock: bool) -> list[LinePart]:
    """Uses the sums and the division of the walk itself, so that the shares add up to the published average exactly."""
    profile = work.skus.profile[sku]
    own = slice(*work.calendar.first_line[profile : profile + 2])
    columns = [_DEMAND_IN_STOCK, _DAYS_IN_STOCK] if in_stock and work.skus.has_periods[sku] else [_DEMAND, _DAYS]
    sums = work.line_sums(sku)[own, columns].tolist()
    lines = list(zip(sums, work.calendar.lines[own, 2].tolist(), strict=True))
    total = sum(weight for (_, days), weight in lines if days)
    return [
        LinePart(demand, days, weight / total, _share.py_func(demand, weight, days * total))
        if days
        else LinePart(demand, 0, 0, 0)
        for (demand, days), weight in lines
    ]
