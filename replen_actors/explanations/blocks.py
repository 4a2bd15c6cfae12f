"""The sections, tables and number formats of a worded explanation. The terminal and the console lay them out."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from replen_actors.explanations.records import DateSpan


@dataclass(frozen=True)
class Row:
    """A row of a `TextTable`. A detail is indented under the row above it."""

    cells: tuple[str, ...]
    style: Literal["", "detail", "total"] = ""


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are already formatted."""

    headers: tuple[str, ...]
    sides: str
    """Each column's alignment: `<` for left and `>` for right."""
    rows: list[Row]


@dataclass(frozen=True)
class TextSection:
    """A heading, followed by paragraphs and tables."""

    heading: str
    blocks: list[str | TextTable]
    is_wide: bool = False
    """Whether it needs the page's whole width."""


def number(value: float, signed: bool = False) -> str:
    return f"{value:{'+' * signed},.5f}".rstrip("0").rstrip(".") if round(value, 5) else "0"


def step(label: str, value: float, is_total: bool = False) -> Row:
    return Row((label, number(value)), "total" if is_total else "")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def dates(span: DateSpan) -> str:
    return span["from"] if span["from"] == span["to"] else f"{span['from']} to {span['to']}"


def with_weekday(day: str) -> str:
    return f"{date.fromisoformat(day):%a} {day}"


def place(file: str, row: int | None) -> str:
    return f"{file}, row {row}" if row else file


def code(text: str) -> str:
    return text or "(blank)"
