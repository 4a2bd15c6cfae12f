"""Lays out an explanation as text for a terminal."""

from collections.abc import Iterator
from textwrap import fill

from replen_actors.explanations.blocks import TextTable
from replen_actors.explanations.records import Explanation
from replen_actors.explanations.wording import sections, title

_WIDTH = 100


def as_text(explanation: Explanation) -> str:
    parts = [_printable(title(explanation))]
    for section in sections(explanation):
        parts += [f"{section.heading}\n{'-' * len(section.heading)}"] if section.heading else []
        for block in section.blocks:
            if isinstance(block, TextTable):
                parts.append("\n".join(_lines(block)))
            else:
                parts.append(fill(_printable(block), _WIDTH, break_on_hyphens=False))
    return "\n\n".join(parts)


def _lines(table: TextTable) -> Iterator[str]:
    rows = [table.headers, *(("  " * (row.style == "detail") + row.cells[0], *row.cells[1:]) for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{_printable(cell):{side}{width}}" for cell, side, width in zip(row, table.sides, widths, strict=True)
        )
        yield f"  {'  '.join(cells)}".rstrip()


def _printable(text: str) -> str:
    """Codes and descriptions come from files, so their control characters must not reach the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
