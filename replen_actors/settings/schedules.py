"""The schedules of jobs and of listeners."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from replen_actors.base.date_formulas import apply_formula, parse_formula
from replen_actors.settings.base import Formula, Section

_LEAP_YEAR = date(2000, 1, 1)


def within_years(moment: date) -> date:
    if not 1971 <= moment.year <= 2199:
        raise ValueError("it must be in the years 1971 to 2199")
    return moment


def _read_moment(given: Any) -> datetime | date:
    for kind in (date, datetime):
        with suppress(ValueError):
            given = kind.fromisoformat(given) if isinstance(given, str) else given
    if not isinstance(given, date):
        raise ValueError(f"expected a date like 2030-12-31 or a time like 2030-12-31T02:00:00, not '{given}'")
    return within_years(given)


def _read_time(given: Any) -> time:
    with suppress(ValueError):
        given = time.fromisoformat(given.zfill(5)) if isinstance(given, str) and ":" in given else given
    if not isinstance(given, time) or given.tzinfo:
        raise ValueError(f"expected a time of day like \"02:00\", with no offset, not '{given}'")
    return given


Moment = Annotated[datetime | date, BeforeValidator(_read_moment)]


def _day_of(moment: datetime | date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


class Schedule(Section):
    """When something happens: by cron, at an interval, by a date formula, or once at `start`."""

    cron: str | None = None
    every_min: float | None = Field(default=None, ge=0.001, le=10_000_000)
    formula: Formula | None = None
    at: Annotated[time, BeforeValidator(_read_time)] | None = None
    start: Moment | None = None
    end_after: int | None = Field(default=None, ge=1)
    end_by: Moment | None = None

    @field_validator("cron")
    @classmethod
    def _cron_has_a_time(cls, cron: str) -> str:
        from cronsim import CronSim, CronSimError

        try:
            next(CronSim(cron, datetime.combine(_LEAP_YEAR, time())))
        except CronSimError as error:
            raise ValueError(f"{error} in '{cron}'. It takes: minute hour day-of-month month day-of-week") from None
        except StopIteration:
            raise ValueError(f"'{cron}' matches no day") from None
        return cron

    @field_validator("formula")
    @classmethod
    def _formula_leads_on(cls, formula: str) -> str:
        days = (_LEAP_YEAR + timedelta(number) for number in range(366))
        if not parse_formula(formula) or all(apply_formula(formula, day) < day for day in days):
            raise ValueError(f"'{formula}' never leads to a later day. Try one like 1D, WD1 or CM")
        return formula

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = [key for key in ("cron", "every_min", "formula") if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"choose one of {' and '.join(given)}")
        if (self.formula is None) != (self.at is None):
            raise ValueError("formula and at go together")
        if not given and self.start is None:
            raise ValueError("it needs cron, every_min, formula with at, or just start")
        if self.end_after and self.end_by:
            raise ValueError("choose one of end_after and end_by")
        if self.start and self.end_by and _day_of(self.end_by) < _day_of(self.start):
            raise ValueError("end_by is before start")
        return self

    @property
    def repeats(self) -> bool:
        return bool(self.cron or self.every_min or self.formula)
