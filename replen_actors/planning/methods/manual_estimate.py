"""Order enough for the daily sales that a planner expects over the cover."""

from replen_actors.planning.methods import Method

METHOD = Method(
    reason="stock will not cover the manual estimate",
    daily_sales=lambda stock: stock.chosen.shelf_value("manual_daily_sales"),
    needs_one_of=("manual_daily_sales",),
)
