"""Refuses rows of `parameters` that make SKUs like each other in a circle, so that none has a history to lend."""

from graphlib import CycleError, TopologicalSorter

import pyarrow as pa

from replen_actors.base.arrays import is_any
from replen_actors.errors import InputError

_COLUMNS = ("item_no", "location_code", "like_item", "like_location", "source", "source_row")


def refuse_circles_of_likes(parameters: pa.Table) -> None:
    if not parameters or not set(_COLUMNS) <= set(parameters.column_names):
        return
    rows = parameters.select(_COLUMNS).filter(
        ~is_any(parameters["like_item"], "") | ~is_any(parameters["like_location"], "")
    )
    sorter, places = TopologicalSorter[tuple[str, str]](), {}
    for item, location, like_item, like_location, source, number in zip(*rows.to_pydict().values(), strict=True):
        sorter.add((like_item or item, like_location or location), (item, location))
        places[item, location] = f"{source}, row {number}"
    try:
        sorter.prepare()
    except CycleError as error:
        circle = error.args[1]
        names = " is like ".join(" at ".join(filter(None, sku)) for sku in circle)
        raise InputError(
            f"{places[circle[0]]}: {names}, in a circle. Remove like_item or like_location from the one that has the "
            "history."
        ) from None
