"""How far a subjob has got. The target keeps this, and commits it with each block of rows."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import TypeAdapter

from replen_actors.store.manifest import Span

LOWEST, HIGHEST = -(2**31) + 1, 2**63 - 1
MAX_GAPS = 10_000
"""Only the highest gaps are kept, because a row that the source commits late has a recent number."""


@dataclass(frozen=True)
class Checkpoint:
    """How far a subjob has got, and with which settings.

    It is stored as JSON by field name, so a field with a default can be added, but none can be renamed.
    """

    token: str = ""
    """Names the last block, so that it is committed once however often it is tried."""
    counted: str = ""
    """The table and field that `counter` belongs to."""
    counter: int | None = None
    """The highest value of the counter that has been read."""
    gaps: tuple[tuple[int, int, float], ...] = ()
    """Spans below `counter` that had no row, each with the time when that was first seen."""
    layout: str = ""
    """A digest of the settings that choose rows and fields."""
    origin: str = ""
    """A digest of the source's address and company."""
    chosen: str = ""
    """A digest of the tables and their filters. The counter holds only for the rows that these select."""
    fields: tuple[str, ...] = ()
    """The source fields that were sent, to notice when one goes."""

    def to_json(self) -> str:
        return _JSON.dump_json(self).decode()

    @staticmethod
    def from_json(text: str | None) -> "Checkpoint":
        return _JSON.validate_json(text) if text else Checkpoint()

    def gaps_after(self, read: Sequence[Span], empty: Sequence[Span], now: float) -> tuple[tuple[int, int, float], ...]:
        """The gaps that remain after reading the spans `read`, in which the spans `empty` had no row."""
        kept = [gap for gap in self.gaps if not _holder(read, gap[0])]
        found = [(first, last, old[2] if (old := _holder(self.gaps, first)) else now) for first, last in empty]
        return tuple(sorted(kept + found)[-MAX_GAPS:])


_JSON = TypeAdapter(Checkpoint)


def _holder(spans: Sequence[tuple], value: int) -> tuple | None:
    """The one of the ordered `spans` that contains `value`."""
    place = bisect_right(spans, value, key=lambda span: span[0])
    return spans[place - 1] if place and value <= spans[place - 1][1] else None


def without(spans: Sequence[Span], values: np.ndarray) -> tuple[Span, ...]:
    """What is left of ordered `spans` when `values`, which lie in them, are taken out."""
    values = np.sort(values)
    is_apart = np.diff(values) > 1
    starts_stretch, ends_stretch = np.append(True, is_apart)[: len(values)], np.append(is_apart, True)[: len(values)]
    firsts = np.sort(np.concatenate([[first for first, _ in spans], values[ends_stretch] + 1]))
    lasts = np.sort(np.concatenate([[last for _, last in spans], values[starts_stretch] - 1]))
    left = np.flatnonzero(firsts <= lasts)[-MAX_GAPS:]
    return tuple(zip(firsts[left].tolist(), lasts[left].tolist(), strict=True))
