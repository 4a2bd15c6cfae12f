"""Values as pages show them. Each is a template filter, and shows a missing value as a dash."""

import re
from datetime import date, datetime, tzinfo

MISSING = "\N{EN DASH}"


def _is_missing(value: object) -> bool:
    return value is None or value != value  # NaN and NaT


def number(value: float | None, decimals: int = 0) -> str:
    return MISSING if _is_missing(value) else f"{value:z,.{decimals}f}"


def quantity(value: float | None, decimals: int = 2) -> str:
    """With no more decimals than it needs."""
    text = number(value, decimals)
    return text.rstrip("0").rstrip(".") if "." in text else text


def day(value: date | str | None) -> str:
    return MISSING if _is_missing(value) else str(value)[:10]


def moment(seconds: float | None, zone: tzinfo | None) -> str:
    return MISSING if seconds is None else f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M:%S}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 59.95:
        return f"{seconds:z.{2 if seconds < 1 else 1}f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24:,} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


_CONSOLE_WORDS = {
    r"\brun (again )?with --allow-shrink": "accept it and run again",
    r"\bwith --run\b": "with `replen export --run`",
    "--allow-shrink": "“Accept and run again”",
    r"--work-date (?=\d)": "the work date ",
    "--work-date": "a work date",
    "--items": "a run of some items",
}


def in_console_words(message: str) -> str:
    """A run's error or warning, which names what the console offers in place of the command's options."""
    for option, wording in _CONSOLE_WORDS.items():
        message = re.sub(option, wording, message)
    return message
