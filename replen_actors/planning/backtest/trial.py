"""What a back-test replays: its nights, and the policies that it compares."""

from dataclasses import dataclass, replace

from replen_actors.base.arrays import SCALE
from replen_actors.planning.rules import Rules

USUAL_DAYS = 13 * 7
POOLING_DAYS = 28
"""The factors that all items share are learned on the first night, and anew after this many."""
USUAL_LEVELS = (90, 95, 98, 99)
USUAL_COVER_DAYS = 14
"""The cover of `average_usage` for a SKU that has none."""
ACTUAL, AVERAGE, FIRST_FORECAST = range(3)
"""The places of the policies. The forecast has one for each service level."""

BY_POLICY = ("lost", "lost_value", "stock", "stock_value", "order_lines", "expected", "missed")
"""The totals that each policy has. Stock is added up over the days. The last two are a week's expected sales, and how
far those were from its demand."""
COMMON = (
    *("skus", "demand", "estimated", "bulk", "compared"),
    *("left_out", "without_cost", "without_price", "with_cost_as_price", "without_cover", "without_lead_time"),
)
"""The totals that all policies share. `compared` is the demand of the days on which expected sales are judged, and
those after it count SKUs."""
PARTS = 1000
"""Totals are whole numbers of thousandths, so that their sums do not depend on how the items are split."""


@dataclass(frozen=True)
class Trial:
    """All that a replay depends on besides its items' input."""

    nights: tuple[Rules, ...]
    """From the evening before the first day to that of the last, on which nothing is ordered any more."""
    pooled: tuple[Rules, ...]
    """The rules of each night on which factors were pooled. They are large, so the other nights do not repeat them."""
    locations: str = ""
    """A filter. Every location is simulated, as stores share their warehouse, but only these are counted."""

    def rules_of(self, night: int) -> Rules:
        latest = self.pooled[min(night // POOLING_DAYS, len(self.pooled) - 1)]
        return replace(self.nights[night], pooled=latest.pooled, events=latest.events)

    @property
    def days(self) -> int:
        return len(self.nights) - 1

    @property
    def own_level(self) -> int:
        """The service level of `[defaults]`, or 0. Like all levels here, it is a percentage in units of 0.00001."""
        return int(self.nights[0].defaults["service_level_percent"] or 0)

    @property
    def levels(self) -> list[int]:
        """The usual service levels, with the user's own in place of the nearest."""
        usual = [level * SCALE for level in USUAL_LEVELS]
        nearest = min(usual, key=lambda level: abs(level - self.own_level))
        return [self.own_level or level if level == nearest else level for level in usual]

    @property
    def knows_stock(self) -> bool:
        """False for a history of sales alone, which shows neither deliveries nor empty shelves."""
        return not ((stock_list := self.nights[0].stock_list) and stock_list.has_only_sales)
