"""What one back-test may choose for itself."""

import tomllib
from datetime import date
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, model_validator

from replen_actors.errors import InputError
from replen_actors.settings.base import FilterString, OneOrMore, Section, validate
from replen_actors.settings.calculation import CalculationSettings

S = TypeVar("S", bound=CalculationSettings)
Day = Annotated[date, Field(ge=date(1900, 1, 1), le=date(2199, 12, 31))]
_CHANGEABLE = ("defaults", "calculation", "sales_profiles", "country")


class BacktestOptions(Section):
    """They travel as the `args` of a run."""

    first: Day | None = Field(default=None, alias="from")
    last: Day | None = Field(default=None, alias="to")
    locations: FilterString = ""
    changes: Annotated[tuple[str, ...], OneOrMore] = Field(default=(), alias="set")
    """Each is KEY=VALUE. The key is one of `[defaults]`, or a dotted path in `replen.toml`."""

    @model_validator(mode="after")
    def _days_are_in_order(self) -> Self:
        if self.first and self.last and self.first > self.last:
            raise ValueError(f"--from {self.first} is after --to {self.last}")
        return self

    def applied_to(self, settings: S) -> S:
        """The settings with the changes made."""
        written = settings.model_dump(include=set(_CHANGEABLE))
        for change in self.changes:
            key, equals, text = (part.strip() for part in change.partition("="))
            if not key or not equals:
                raise InputError(f"--set takes KEY=VALUE, as in lead_time_days=3, not '{change}'.")
            *path, name = (key if "." in key or key in _CHANGEABLE else f"defaults.{key}").split(".")
            if path and path[0] not in _CHANGEABLE:
                raise InputError(f"--set changes only {', '.join(_CHANGEABLE)}, not '{key}'.")
            table = written
            for part in path:
                if not isinstance(table.get(part), dict):
                    table[part] = {}
                table = table[part]
            table[name] = _as_value(text, wants_text=name in ("replenish_from", "vendor_no", "sales_profile"))
        changed = validate(CalculationSettings, written, "--set")
        return settings.model_copy(update={name: getattr(changed, name) for name in _CHANGEABLE})


def _as_value(text: str, wants_text: bool) -> Any:
    """As in TOML, except that text needs no quotes, and that nothing at all unsets the key."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text or None
    return text if wants_text and not isinstance(value, str) else value
