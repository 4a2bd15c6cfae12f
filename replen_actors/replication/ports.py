"""The interfaces of sources and targets, and the queries and changes that are passed to them.

Each connector is a frozen dataclass that opens nothing until it is used, so it can be sent to a linked job.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple, dataclass, field
from typing import Protocol

import pyarrow as pa

from replen_actors.errors import DoubtfulInput, InputError, did_you_mean
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.store.manifest import Span
from replen_actors.tables.inputs import simplify


@dataclass(frozen=True)
class Query:
    """Selects rows of a table. A row must meet all the conditions, as `selecting.exactly` defines them."""

    table: str
    fields: tuple[str, ...] = ()
    filters: Mapping[str, str] = field(default_factory=dict)
    """Filter strings by field."""
    counter: str | None = None
    spans: tuple[Span, ...] = ()
    """With `counter`: the ranges that it lies in, ordered, with both ends included."""
    unsent: str | None = None
    """Selects the rows in which this field is false, 0 or null."""
    keys: pa.Table | None = None
    """Selects the rows that equal one of these rows, in the fields that its columns name."""

    @property
    def tested(self) -> tuple[str, ...]:
        """The fields that the conditions look at."""
        keys = () if self.keys is None else self.keys.column_names
        return tuple(dict.fromkeys(filter(None, (*self.filters, self.counter, self.unsent, *keys))))


@dataclass(frozen=True)
class Capabilities:
    """What a connector can do. The rest of replication asks this, and never which kind of connector it has."""

    can_update_rows: bool = True
    """As a target, it finds stored rows by key or counter. One that cannot only adds or replaces whole files."""
    can_read_back: bool = False
    """As a target, it can be read inside a transaction, which tells whose linked rows must go with their parents."""
    has_foreign_rows: bool = False
    """As a target, it does not record who wrote a row, so only a subjob's filters keep it from deleting others'."""
    is_committed_by_master: bool = False
    """As a target, it only stages a block. The master, which is then its only writer, commits rows and checkpoint."""
    has_local_numbers: bool = False
    """As a source, its text may write numbers with the `decimal_separator` of the settings, rather than a point."""
    may_give_invalid_times: bool = False
    """As a source, it may give dates and times such as PostgreSQL's `infinity`, so its rows are checked for them."""


class Connector(Protocol):
    """What sources and targets have in common."""

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities()


class Source(Connector, Protocol):
    """A place that a subjob reads from. Linked jobs call it, each with its own copy."""

    def snapshot(self) -> AbstractContextManager["Source"]:
        """The source frozen as it is now, for as long as the master stays in the context. The default is live."""
        return nullcontext(self)

    def schema(self, table: str) -> pa.Schema:
        """The table's fields, under the source's own names."""

    def read(self, query: Query) -> Iterator[pa.Table]:
        """The query's `fields`, in batches of one schema and in any order. It may give rows beyond those asked for."""

    def highest(self, table: str, counter: str) -> int | None:
        """The highest value of the field `counter`, or None if no row has one."""

    def block_ends(self, table: str, counter: str, span: Span, rows: int, count: int) -> list[int]:
        """Cut `span` into blocks of at most about `rows` rows, and return the ends of the first `count`.

        The last block of all ends where the span does.
        """


@dataclass(frozen=True)
class Change:
    """Says what a batch of rows is to do to a target table. All fields have the target's names."""

    table: str
    schema: pa.Schema
    """The schema of the rows, which is needed even if there are none."""
    key: tuple[str, ...] = ()
    """Two of the rows with the same key are an error. Without a key, each row is new."""
    verbs: frozenset[str] = frozenset({"add"})
    """Any of "add", "update" (only rows that differ) and "delete". With "only", an existing key is an error."""
    replaces: bool = False
    """If set, `verbs` is ignored: all rows in `scope` are deleted, and the new rows are added."""
    scope: Query | None = None
    """The target's rows that "delete" or `replaces` may remove. None means all of them."""
    are_new: bool = False
    """Whether it is certain that this subjob has sent none of these keys before."""
    may_empty: bool = False
    """Whether a table that has rows may be left with none."""
    update_counter: str | None = None
    """A target field that gets a new, rising number in each row that is added or updated."""
    verbatim: frozenset[str] = frozenset()
    """Fields whose bytes are never decoded as text."""
    part: str = ""
    """Names the block, the same on every try, for a target that adds a file for it."""
    is_shared: bool = False
    """Whether other subjobs write the table too."""

    @property
    def removes(self) -> bool:
        return self.replaces or "delete" in self.verbs


@dataclass(frozen=True)
class RowCounts:
    """How many rows were added to a target, updated in it and deleted from it."""

    added: int = 0
    updated: int = 0
    deleted: int = 0

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*(one + two for one, two in zip(astuple(self), astuple(other), strict=True)))


class Transaction(Protocol):
    """One block of one subjob. Nothing of it lasts unless `commit` is called."""

    checkpoint: Checkpoint
    """The one that was last committed. Nobody else can change it until the transaction ends."""

    def put(self, change: Change, rows: Iterable[pa.Table]) -> RowCounts:
        """Apply the change. All of `rows` are consumed, in bounded memory."""

    def read(self, query: Query) -> Iterator[pa.Table]:
        """As `Source.read`, for a target that `can_read_back`. A table that does not exist has no rows."""
        return iter(())

    def commit(self, checkpoint: Checkpoint) -> None:
        """Make the rows and the new checkpoint last, both or neither."""


class Target(Connector, Protocol):
    """A place that a subjob writes to. It keeps each subjob's checkpoint, and commits it together with the rows."""

    def has_lost(self, table: str) -> bool:
        """Whether the table is missing, if it can be dropped while the checkpoint stays."""
        return False

    def match(self, table: str, names: Sequence[str]) -> dict[str, str]:
        """Map each of `names` that the table can take to the name that `Change` and the rows must use."""

    def checkpoint(self, subjob: str) -> Checkpoint:
        """The subjob's last committed checkpoint, read without a lock."""

    def begin(self, subjob: str, is_dry: bool) -> AbstractContextManager[Transaction]:
        """Open the transaction of one block. A dry one counts the changes, and makes none."""


def find_name(name: str, known: Sequence[str]) -> str | None:
    """The known name that `name` stands for. Names match loosely, as file headers do, but an exact match wins."""
    alike = [name] if name in known else [each for each in known if simplify(each) == simplify(name)]
    if len(alike) > 1:
        raise InputError(f"'{name}' could be '{alike[0]}' or '{alike[1]}'. Write it exactly.")
    return alike[0] if alike else None


def require_name(name: str, known: Sequence[str], lack: str) -> str:
    """As `find_name`, but no match is an error. `lack` begins its message, as in "Item has no field"."""
    if (found := find_name(name, known)) is None:
        raise InputError(f"{lack} '{name}'. {did_you_mean(name, known)[:400]}")
    return found


def not_unique(key: Mapping[str, object]) -> InputError:
    return InputError(f"the key is not unique: several rows have {shown_key(key)}.")


def shown_key(key: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {repr(value) if isinstance(value, str) else value}" for name, value in key.items())


def would_empty(table: str) -> DoubtfulInput:
    return DoubtfulInput(
        f"this would empty {table}, so nothing was changed. If that is meant, run with --allow-shrink, "
        "or set may_be_empty = true."
    )
