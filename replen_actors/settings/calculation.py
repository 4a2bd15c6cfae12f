"""The settings that the figures depend on."""

from decimal import Decimal
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from replen_actors.base.codes import as_code
from replen_actors.base.weekdays import format_weekdays, parse_weekdays
from replen_actors.errors import did_you_mean
from replen_actors.settings.base import Formula, Section
from replen_actors.settings.reading import Reading

CalculationType = Literal["average_usage", "manual_estimate", "stock_levels", "forecast", "like_for_like"]
"""The ordering methods. Each has a module of the same name in `planning/methods`. Add a new one at the end."""
CALCULATION_TYPES: tuple[str, ...] = get_args(CalculationType)
MAX_DAYS = 36_500
Code = Annotated[str, AfterValidator(as_code)]
Days = Annotated[int, Field(ge=0, le=MAX_DAYS)]
Quantity = Annotated[Decimal, Field(ge=0, lt=10**12, decimal_places=5)]
MIN_SERVICE_LEVEL, MAX_SERVICE_LEVEL = 50, 99.99
SERVICE_LEVEL_RULE = f"it is from {MIN_SERVICE_LEVEL} to {MAX_SERVICE_LEVEL}, as in 95 for 95%, or 0 for none"


def _as_service_level(percent: Decimal) -> Decimal:
    if percent and not MIN_SERVICE_LEVEL <= float(percent) <= MAX_SERVICE_LEVEL:
        raise ValueError(SERVICE_LEVEL_RULE)
    return percent


def _as_weekdays(given: object) -> object:
    text = " ".join(map(str, given)) if isinstance(given, list | tuple) else given
    return format_weekdays(parse_weekdays(text)) if isinstance(text, str) else text


def _as_country(text: str) -> str:
    from holidays import EntityLoader, country_holidays

    code, _, region = text.strip().upper().partition("-")
    if code not in EntityLoader.get_country_codes():
        raise ValueError(f"'{text}' is not a country whose holidays are known. Write its ISO code, such as GB or US-CA")
    if region and region not in (regions := country_holidays(code).subdivisions):
        raise ValueError(f"'{region}' is not a region of {code}. It has {', '.join(regions) or 'none'}")
    return text.strip().upper()


ServiceLevel = Annotated[Decimal, Field(decimal_places=5), AfterValidator(_as_service_level)]
Weekdays = Annotated[str, BeforeValidator(_as_weekdays)]


class ProfileLine(Section):
    """One period of past sales, and its weight in the average."""

    start: Formula
    end: Formula
    weight: Annotated[Decimal, Field(gt=0, le=10_000, decimal_places=5)] | None = None


class SalesProfile(Section):
    """`[sales_profiles.NAME]`: the periods that average daily sales are taken from."""

    lines: tuple[ProfileLine, ...] = Field(min_length=1, max_length=100)

    @model_validator(mode="after")
    def _weights_agree(self) -> Self:
        if len({line.weight is None for line in self.lines}) > 1:
            raise ValueError("give every line a weight, or none for equal weights")
        return self


DEFAULT_PROFILE = {
    "lines": [
        {"start": "-3W", "end": "-1D", "weight": 75},
        {"start": "-6W", "end": "-3W-1D", "weight": 15},
        {"start": "-8W", "end": "-6W-1D", "weight": 10},
    ]
}


class Window(Section):
    """The dates between which open lines count, as formulas from the work date."""

    start: Formula | None = None
    end: Formula | None = None


DocumentRule = Annotated[
    Annotated[Literal["include", "exclude"], Tag("<word>")] | Annotated[Window, Tag("<window>")],
    Discriminator(lambda given: "<word>" if isinstance(given, str) else "<window>"),
]


class Documents(Section):
    """Which open lines count, for each type of document."""

    purchase: DocumentRule = "include"
    sales: DocumentRule = "include"
    transfer_in: DocumentRule = "include"
    transfer_out: DocumentRule = "include"


class Calculation(Section):
    """`[calculation]`: the rules that hold for every SKU."""

    consumption_as_sales: bool = False
    sales_floor: bool = True
    overdue_days: Days = 60
    documents: Documents = Field(default_factory=Documents)


class Defaults(Section):
    """What a SKU gets when no `parameters` row gives it a value."""

    sales_profile: Code = "DEFAULT"
    exclude_from_replenishment: bool = False
    exclude_from_out_of_stock: bool = False
    block_purchase: bool = False
    block_transfer: bool = False
    cross_dock: bool = False
    calculation_type: CalculationType = "forecast"
    service_level_percent: ServiceLevel | None = None
    manual_daily_sales: Quantity | None = None
    stock_cover_days: Days | None = None
    warehouse_cover_days: Days | None = None
    lead_time_days: Days | None = None
    transfer_lead_time_days: Days | None = None
    order_weekdays: Weekdays | None = None
    delivery_weekdays: Weekdays | None = None
    transfer_order_weekdays: Weekdays | None = None
    transfer_delivery_weekdays: Weekdays | None = None
    shelf_life_days: Days | None = None
    safety_stock: Quantity | None = None
    minimum_order_quantity: Quantity | None = None
    initial_quantity: Quantity | None = None
    reorder_point: Quantity | None = None
    maximum_inventory: Quantity | None = None
    order_multiple: Quantity | None = None
    transfer_multiple: Quantity | None = None
    rounding_precision_percent: Quantity | None = None
    replenish_from: Code | None = None
    vendor_no: Code | None = None


class CalculationSettings(Section):
    """The part of `replen.toml` that a calculation needs, with or without a folder."""

    country: Annotated[str, AfterValidator(_as_country)] | None = None
    """Whose public holidays the forecast takes as events."""
    calculation: Calculation = Field(default_factory=Calculation)
    reading: Reading = Field(default_factory=Reading)
    defaults: Defaults = Field(default_factory=Defaults)
    sales_profiles: dict[Code, SalesProfile] = Field(default={}, validate_default=True)

    @field_validator("sales_profiles")
    @classmethod
    def _add_built_in(cls, profiles: dict[str, SalesProfile]) -> dict[str, SalesProfile]:
        return {"DEFAULT": SalesProfile.model_validate(DEFAULT_PROFILE)} | profiles

    @model_validator(mode="after")
    def _default_profile_exists(self) -> Self:
        if (name := self.defaults.sales_profile) not in self.sales_profiles:
            hint = did_you_mean(name, self.sales_profiles)
            raise ValueError(f"defaults.sales_profile: there is no sales profile '{name}'. {hint}")
        return self
