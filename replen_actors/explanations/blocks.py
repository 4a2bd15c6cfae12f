"""What the wording is made of, for a terminal and a page to lay out."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Row:
    cells: tuple[str, ...]
    style: Literal["", "detail", "total"] = ""


@dataclass(frozen=True)
class TextTable:
    headers: tuple[str, ...]
    sides: str
    """`<` or `>` for each column."""
    rows: list[Row]


@dataclass(frozen=True)
class TextSection:
    heading: str
    blocks: list[str | TextTable]


def number(value: float, signed: bool = False) -> str:
    return f"{value:{'+' * signed},.5f}".rstrip("0").rstrip(".") if value else "0"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def code(text: str) -> str:
    return text or "(blank)"
