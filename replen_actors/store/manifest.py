"""Manifests, which list the files of one version of a table, and the types that they are made of."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated

from pydantic import Field

from replen_actors.base.filters import parse_filter
from replen_actors.planning.rules import Rules

Span = tuple[int, int]
"""A range of whole numbers, with both ends included."""
Section = tuple[int, int]
"""A stretch of a file's bytes: the offset at which it ends, and its checksum."""
MAX_PARTIAL_BASES, MAX_FILTER_CHARACTERS = 20, 50_000


def hull(spans: Iterable[Span | None]) -> Span | None:
    """The smallest span that contains all of `spans`."""
    ends = [end for span in spans if span for end in span]
    return (min(ends), max(ends)) if ends else None


def meets(span: Span | None, others: Iterable[Span]) -> bool:
    """Whether `span` overlaps any of `others`."""
    return span is not None and any(first <= span[1] and span[0] <= last for first, last in others)


@dataclass(frozen=True)
class Selection:
    """The codes from `start` up to but not including `stop` that match all of `filters`."""

    start: str = ""
    stop: str | None = None
    filters: tuple[str, ...] = ()
    among: tuple[str, ...] = ()
    """If it has any codes, which are in order, only those are selected."""

    def may_touch(self, first: str, last: str) -> bool:
        if self.among and bisect_left(self.among, first) == bisect_right(self.among, last):
            return False
        if last < self.start or (self.stop is not None and first >= self.stop):
            return False
        bounds = (parse_filter(text).bounds() for text in self.filters)
        return all((low is None or low <= last) and (high is None or first <= high) for low, high in bounds)


EVERYTHING = Selection()


@dataclass(frozen=True)
class DataFile:
    """A file in a table's folder, sorted in the table's order. It never changes."""

    table: str
    name: str
    rows: int
    size_bytes: int
    first: str
    last: str
    """With `first`, the range of the table's leading column, which for most tables is the item."""
    sources: tuple[str, ...] = ()
    """The input files and subjobs that its rows came from."""
    entry_nos: Span | None = None
    has_drop_shipments: bool = False
    """Whether any of its ledger entries is one. If not, a calculation does not read that column."""
    sections: tuple[Section, ...] = field(default=(), repr=False, compare=False)
    """They cover the whole file. A file of store format 1 has none, and so is not checked."""

    @property
    def id(self) -> str:
        """The name without its ending, which the file's index has too."""
        return self.name.partition(".")[0]

    @property
    def path(self) -> str:
        return f"{self.table}/{self.name}"

    @property
    def index_path(self) -> str:
        return f"{self.table}/_index/{self.id}.arrow"

    @property
    def is_staged(self) -> bool:
        """Whether it only waits to be merged, and so never enters a manifest."""
        return self.name.endswith(".arrow")


SortedSet = tuple[DataFile, ...]
"""Sorted data files that were written together. Each holds its own range of items."""


def only_files(sorted_sets: Iterable[SortedSet], keep: Callable[[DataFile], bool]) -> tuple[SortedSet, ...]:
    """The sorted sets with only the files to `keep`. A set that is left empty is dropped."""
    return tuple(kept for files in sorted_sets if (kept := tuple(filter(keep, files))))


@dataclass(frozen=True)
class SourceState:
    """What a manifest records about one source of its rows: an input file as it was loaded, or a subjob."""

    stamp: str
    """Changes when the file, or the settings that it is read with, change."""
    entry_nos: Span | None = None
    repeats: tuple[str, ...] = ()
    """The sources that hold rows which this one repeats. If one of them goes, this one is read again."""
    days: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The digests of its ledger entries that have no number."""
    checkpoint: Annotated[str | None, Field(alias="mark")] = None
    """A subjob's checkpoint as JSON. It is "" in the subjob's linked tables, and None for a file."""
    rows: int = 0
    """How many rows a subjob has."""

    @property
    def is_subjob(self) -> bool:
        return self.checkpoint is not None


@dataclass(frozen=True)
class Basis:
    """All that one run calculated its rows from. Clean-up keeps this input for as long as a result names it."""

    run_id: str
    items: str
    """The run's filter, which is empty for all items."""
    inputs: dict[str, int]
    """By input table, the publication that holds its manifest."""
    rules: Rules
    accepted: tuple[str, ...] = ()
    """The lasting doubts about its input that a person has accepted, by the keys of their findings."""

    def on_top_of(self, earlier: tuple["Basis", ...]) -> tuple["Basis", ...]:
        """The bases of a result after this run, newest first: recent runs with --items, then the last full run."""
        if not self.items:
            return (self,)
        partial = [each for each in earlier if each.items not in ("", self.items)][: MAX_PARTIAL_BASES - 1]
        while sum(len(each.items) for each in partial) > MAX_FILTER_CHARACTERS:
            partial.pop()
        return (self, *partial, *(each for each in earlier if not each.items))


@dataclass(frozen=True)
class Manifest:
    """One version of a table. Its rows are those of all its files, and it never changes once it is published.

    `stored_manifests` says how it is stored, and how it may gain fields. The aliases are the stored names.
    """

    sorted_sets: Annotated[tuple[SortedSet, ...], Field(alias="runs")] = ()
    sources: dict[str, SourceState] = field(default_factory=dict)
    work_date: date | None = None
    bases: tuple[Basis, ...] = ()
    """What a result table was calculated from. An item's rows come from the first basis whose filter it matches."""

    @property
    def files(self) -> tuple[DataFile, ...]:
        return tuple(file for files in self.sorted_sets for file in files)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def touching(self, selection: Selection) -> tuple[DataFile, ...]:
        return tuple(file for file in self.files if selection.may_touch(file.first, file.last))
