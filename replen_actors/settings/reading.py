"""The settings for reading input files."""

from typing import Literal
from zoneinfo import ZoneInfo

from replen_actors.settings.base import Section


class Reading(Section):
    """`[reading]`: how to read what a file leaves open, such as the order of day and month."""

    date_order: Literal["day-first", "month-first"] | None = None
    decimal_separator: Literal[".", ","] | None = None
    time_zone: ZoneInfo | None = None
    """The time zone in which a UTC timestamp is turned into a date."""
    company: str | None = None
    lines_in_base_units: bool = False
    leading_zeros_matter: bool = False
    files: dict[str, str] = {}
    """The table for a name of a file, folder or sheet."""
    columns: dict[str, str] = {}
    """The column for a header."""
    options: dict[str, str] = {}
    """The caption, or Yes or No, for a translated or added option value."""
