"""The public JSON of an explanation, which docs/explain.md describes. Renaming a key here breaks callers.

The records are typed dicts, so that the same wording serves an explanation that was built in this process and one that
came over HTTP. In the latter an enum is a plain string, so compare with `==`, never with `is`.
Quantities are in base units, and dates are ISO text. A record with the key `from` cannot be written as a class.
"""

from enum import StrEnum, auto
from typing import Any, Literal, NotRequired, TypedDict

TableRow = dict[str, Any]
"""A row of an input or result table, with the columns that `replen_actors.tables` declares."""


class WhyMissing(StrEnum):
    """Why a SKU or an item has no figures. `wording.py` has a sentence for each."""

    NOTHING_RUN = auto()
    NOT_CALCULATED = auto()
    INPUT_GONE = auto()
    UNKNOWN_ITEM = auto()
    NO_ENTRIES = auto()
    NO_ROWS = auto()
    NEEDS_VARIANT = auto()
    UNKNOWN_VARIANT = auto()
    NOT_HERE = auto()
    SKIPPED = auto()
    ONLY_SUPPLIES = auto()


class WhyNoOrder(StrEnum):
    """Why a SKU orders nothing. `wording_of_steps.py` words them."""

    SKIPPED = auto()
    BLANK_LOCATION = auto()
    BLOCK_TRANSFER = auto()
    BLOCK_PURCHASE = auto()
    PURCHASING_BLOCKED = auto()
    NO_COVER = auto()
    NO_ESTIMATE = auto()
    NO_LEVELS = auto()
    NOT_ORDER_DAY = auto()
    BEFORE_RANGE = auto()
    RANGE_ENDS_FIRST = auto()
    AFTER_RANGE = auto()
    AWAITS_FIRST_DELIVERY = auto()
    ALREADY_ORDERED = auto()
    NO_NEED = auto()


class WarningKind(StrEnum):
    """How calculating the SKU again fell short of repeating the run that published it."""

    STAND_IN = auto()
    """That run is no longer on record, but another run's input gives the same figures."""
    DIFFERS = auto()


class MissingFigures(TypedDict):
    """Why there are no figures, and what the user may have meant."""

    why: WhyMissing
    because: NotRequired[str]
    """Why a SKU is skipped."""
    choices: NotRequired[list[str]]
    locations: NotRequired[int]
    """How many locations keep the item. `choices` may list only some of them."""


class ColumnDifference(TypedDict):
    """A published value that calculating again did not reproduce."""

    column: str
    published: object
    here: object


class ExplanationWarning(TypedDict):
    """A caveat about one result table. A stand-in has a `run_id`, and a difference has `columns`."""

    what: WarningKind
    table: str
    run_id: NotRequired[str]
    columns: NotRequired[list[ColumnDifference]]


class ExplainedRun(TypedDict):
    """The run whose calculation is repeated."""

    run_id: str
    work_date: str


ParameterOrigin = TypedDict(
    "ParameterOrigin",
    {"name": str, "file": str | None, "row": int | None, "scope": TableRow, "value": Any, "from": str},
)
"""A parameter's value. `from` is an input table, or else `defaults`, `built_in` or `not_for_warehouses`."""
DateSpan = TypedDict("DateSpan", {"from": str, "to": str})
"""Both days are included."""
Average = Literal["in_stock", "plain"]
"""Daily sales are averaged twice: over the days in stock, and over all days."""
WhyLeftOut = Literal["out_of_stock", "first_day", "closed", "not_reported", "before_first_entry", "after_work_date"]


class LeftOutDays(DateSpan):
    """Consecutive days that the average over days in stock does not count."""

    why: WhyLeftOut
    days: int


class AverageShare(TypedDict):
    """What one line of the sales profile adds to one average: `share` is sales / days x weight."""

    sales: float
    days: int
    weight: float
    share: float


class ExplainedProfileLine(DateSpan):
    """One line of the sales profile, with its part in each average."""

    weight: float
    in_stock: AverageShare
    plain: AverageShare
    left_out: list[LeftOutDays]


class ExplainedSales(TypedDict):
    """How the daily sales come about. `taken` names the average that was used."""

    profile: str
    demand_types: list[str]
    lines: list[ExplainedProfileLine]
    adjusted_sales: float
    in_stock: float
    plain: float
    daily_sales: float
    taken: Average
    sales_floor: bool
    has_periods: bool


class LevelMove(TypedDict):
    """The level after recent sales have moved it. A day's weight in those halves in `half_life_days`."""

    half_life_days: int
    follows: Literal["own_sales", "other_skus"]
    own_daily_sales: float | None
    level: float


class ExplainedLevel(TypedDict):
    """How the level comes about. `year_level` is the mean of `sold / days` and `borrowed_level`, by their days."""

    half_life_days: int
    sold: float
    days: float
    """These two are weighted by age, and each day also by its factors."""
    borrowed_level: float
    borrowed_days: float
    year_level: float
    moves: list[LevelMove]
    level: float
    """The last move's to four significant digits, or 0 for a SKU that is not expected to sell."""
    lately: float
    fades_in_days: int
    """The first coming day's level is `level` times `lately`. The difference then halves in this many days."""
    days_in_stock: int
    days_sold_out: int
    days_promoted: int
    bulk_days: int
    silent_since: str | None
    """The last ordinary day with a sale, if that is too long ago to be chance."""


class ForecastDay(TypedDict):
    """`expected` is the level times the four factors, or 0 on a day that is closed or outside the range.

    `demand` has the planned demand applied.
    """

    date: str
    is_open: bool
    is_in_range: bool
    level: float
    weekday: float
    season: float
    event: float
    event_name: str | None
    days_after_event: int | None
    """It is negative on the days before."""
    promotion: float
    promotion_code: str | None
    expected: float
    demand: float


class UnpostedDays(TypedDict):
    """The days up to the work date whose sales are not in the ledger yet."""

    days: list[ForecastDay]
    sold_not_posted: float
    still_to_come: float
    """Their demand less `sold_not_posted`, and at least 0."""


class ExplainedPromotion(DateSpan):
    """Days on which one row of `promotions` applies to the SKU."""

    promotion_code: str
    discount_percent: float | None
    uplift_percent: float | None
    file: str
    row: int | None


class ExplainedForecast(TypedDict):
    """The forecast that the proposal rests on. It has a `row` if the same run published one in `forecasts`."""

    run: ExplainedRun
    row: TableRow | None
    level: ExplainedLevel
    is_dormant: bool
    has_left_range: bool
    is_phantom: bool
    unposted: UnpostedDays | None
    days: list[ForecastDay]
    promotions: list[ExplainedPromotion]


class BlendedSales(TypedDict):
    """`daily_sales` is the mean of a SKU's own average and the borrowed one, by their days."""

    own_daily_sales: float
    own_days: int
    borrowed_days: int
    daily_sales: float


class ExplainedLike(TypedDict):
    """The SKU that lends its history. `borrowed` is `percent` of `its_daily_sales`, which are None at 0 percent."""

    item_no: str
    location_code: str | None
    """None if the item is not kept there, so that its average location lends."""
    its_daily_sales: float | None
    percent: float
    borrowed: float
    blend: BlendedSales | None
    """None for the forecast, whose level has `borrowed` as its `borrowed_level`."""


class PlannedDay(TypedDict):
    """A day whose `expected` sales become its `demand` by these `rows` of `planned_demand`."""

    date: str
    expected: float
    rows: list[TableRow]
    demand: float


class StockTerm(TypedDict):
    """One term of effective inventory, with the first of its open lines and a sum of the rest."""

    column: str
    sign: int
    quantity: float
    lines: list[TableRow]
    more_lines: int
    more_quantity: float


class StockCount(TypedDict):
    """What `stock_on_hand` says of the SKU. If it is not listed, `quantity` is what it is taken to have."""

    date: str
    quantity: float
    is_listed: bool
    known_from: str | None
    """The first day whose stock is known, or None if all are."""


class ExplainedStock(TypedDict):
    """The way from the ledger's closing stock to effective inventory."""

    count: StockCount | None
    closing_stock: float
    unposted: StockTerm
    inventory: float
    terms: list[StockTerm]
    effective_inventory: float
    limited_documents: list[str]


class ProjectedDays(DateSpan):
    """What moves the stock on one day or several, and the `stock` at their end."""

    sales: float
    store_orders: float
    lost: float
    receipts: float
    issues: float
    expired: float
    stock: float


class StoreList(TypedDict):
    """Figures for the first of a warehouse's stores, their sums for the rest, and their sums for all.

    `steps.py` names the columns of each list.
    """

    listed: list[dict[str, Any]]
    more_stores: int
    more: dict[str, float]
    together: dict[str, float]


class SupplyingWarehouse(TypedDict):
    """What a store's warehouse can give. It has `shares` only if that is less than its stores need."""

    location_code: str
    skipped: str | None
    inventory: float
    is_cross_dock: bool
    promised: float
    expired: float
    can_give: float
    asked: float
    shares: StoreList | None


class SuppliedStores(StoreList):
    """What a warehouse's stores ask of it."""

    shares_cover: bool
    first_served: str
    first_orders: float
    unfilled: float
    most_waiting: float
    until_next_delivery: float


class ExplainedSafety(TypedDict):
    """How the safety stock comes about. `SafetySteps` in planning describes the figures that it also has."""

    service_level_percent: float
    mean: float
    deviation: float
    high: float
    keeps_one: bool
    """Whether `high` is one unit only so that a slow seller does not die out."""
    limit: float
    multiple: float
    rounded: float
    projected_demand: float
    """Until the next delivery, by the projection. A shelf's leaves out the sales that are lost."""
    stock: float


class ReplacedSales(TypedDict):
    """What a SKU that replaces its sales has `sold` after the day `since`, and how much of that is `on_order`."""

    since: str
    sold: float
    on_order: float


class ExplainedVendorMinimum(TypedDict):
    """The `value` that the vendor's order must reach, and what that did to this line."""

    value: float
    outcome: str
    """A name of `vendor_minimums.Outcome`, in lower case."""
    pulled_forward: float


class OrderSteps(TypedDict):
    """Each figure from a SKU's stock to its order. `Steps` in planning describes those that it also has."""

    method: str
    by_levels: bool
    needs_one_of: list[str]
    """The parameters of which its method needs one."""
    is_cross_dock: bool
    lead_days: int
    cover_days: int
    overdue_days: int
    order_weekdays: str
    """The weekdays on which it does order, given those on which goods can arrive."""
    why_not_tonight: WhyNoOrder | None
    """What keeps it from ordering tonight, whatever its stock."""
    next_order_day: str | None
    """The next day on which it may order. None if it orders tonight, or if its range ends first."""
    range_from: str | None
    range_to: str | None
    """These two are None unless they are still to come."""
    shelf_life_days: int | None
    is_delivery_put_off: bool
    """Whether the lead time ends on a day that is closed, or takes no deliveries."""
    delivery_day: str
    next_delivery_day: str
    horizon: str
    last_line_day: str
    open_days: int
    days_outside_range: int
    """Those of the `open_days` on which it does not sell."""
    daily_sales: float
    effective_inventory: float
    below_zero: float
    overdue: float
    too_far: float
    posted_later: float
    stock: float
    """Effective inventory, less `below_zero`, `overdue` and `too_far`, plus `posted_later`."""
    on_hand: float
    sent: float
    """What a warehouse transfers to its stores tonight."""
    later_receipts: float
    later_issues: float
    later_expired: float
    own_sales: float
    until_next_delivery: float
    """The demand from the delivery day to the next one."""
    safety: ExplainedSafety | None
    replaced: ReplacedSales | None
    first_quantity: float
    kept_on_top: float
    """The parameter `safety_stock`."""
    reorder_point: float
    maximum: float
    sellable: float | None
    sells_until: str | None
    """The last day on which tonight's order can be sold. Both are None if nothing limits that."""
    least_order: float
    multiple: float
    round_up_from: float
    projected: float
    lost: float
    position: float
    demand: float
    urgent: float
    wanted: float
    capped: float
    to_multiple: float
    to_reorder_point: float
    to_maximum: float
    to_minimum: float
    rounded: float
    need: float
    held: str | None
    """Why nothing is ordered despite the need, if the line is held."""
    vendor_minimum: ExplainedVendorMinimum | None
    quantity: float
    projection: list[ProjectedDays]
    warehouse: SupplyingWarehouse | None
    stores: SuppliedStores | None


class ExplainedProposal(TypedDict):
    """The published proposal and the steps to it. A SKU that cannot order has no steps."""

    run: ExplainedRun
    row: TableRow | None
    why_none: WhyNoOrder | None
    steps: OrderSteps | None


class HistoryDay(TypedDict):
    """The closing stock and the demand of one day."""

    date: str
    stock: float | None
    """None where it is not known."""
    sales: float


class StockHistory(TypedDict):
    """What the console's chart draws: the days with entries, the out-of-stock periods and the promotions."""

    days: list[HistoryDay]
    out_of_stock: list[DateSpan]
    promotions: list[ExplainedPromotion]


class Explanation(TypedDict):
    """All that is said about one SKU. A part that does not apply is None. Only the console asks for `history`."""

    item_no: str
    variant_code: str
    location_code: str
    description: str | None
    run: ExplainedRun | None
    missing: MissingFigures | None
    item_quantities: TableRow | None
    sales: ExplainedSales | None
    forecast: ExplainedForecast | None
    like: ExplainedLike | None
    planned_demand: list[PlannedDay]
    stock: ExplainedStock | None
    proposal: ExplainedProposal | None
    parameters: list[ParameterOrigin]
    warnings: list[ExplanationWarning]
    history: NotRequired[StockHistory]
