"""Order up to a maximum once the stock falls to a reorder point. Average sales only project the lead time."""

from replen_actors.planning.methods import Method

METHOD = Method(
    reason="stock is at or under the reorder point",
    needs_one_of=("reorder_point", "maximum_inventory"),
    by_levels=True,
)
