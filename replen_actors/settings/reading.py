"""The settings that settle what a file leaves open."""

from typing import Literal
from zoneinfo import ZoneInfo

from replen_actors.settings.base import Section


class Reading(Section):
    date_order: Literal["day-first", "month-first"] | None = None
    decimal_separator: Literal[".", ","] | None = None
    time_zone: ZoneInfo | None = None
    """Where a moment that is stored in UTC has its day."""
    company: str | None = None
    lines_in_base_units: bool = False
    leading_zeros_matter: bool = False
    files: dict[str, str] = {}
    """The table for a name of a file, folder or sheet."""
    columns: dict[str, str] = {}
    """The column for a header."""
    options: dict[str, str] = {}
    """The caption, or Yes or No, for a translated or added option value."""
