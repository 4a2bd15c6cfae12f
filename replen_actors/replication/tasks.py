"""The tasks of a subjob, which run in linked jobs: survey both ends, cut blocks, move one, and mark it as sent."""

import hashlib
import logging
import time
import uuid
from dataclasses import dataclass, field, replace

import pyarrow as pa

from replen_actors.base.tasks import Progress
from replen_actors.errors import DoubtfulInput, InputError, ReplenError
from replen_actors.replication.block_transfer import Block, BlockTransfer, reconciles_by_block, unsent_rows
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.connections import naming
from replen_actors.replication.connectors.sql import SqlDatabase
from replen_actors.replication.connectors.store.target import Staged, StoreTransaction
from replen_actors.replication.ports import RowCounts
from replen_actors.replication.work import Work
from replen_actors.store.manifest import Span

logger = logging.getLogger(__name__)
_NOTABLE_WAIT_SEC = 1
_LAYOUT = {"source", "to", "key", "include", "exclude", "fields", "filters", "linked", "counter", "actions_table"}


@dataclass(frozen=True)
class Surveyed:
    """What `Survey` found."""

    before: Checkpoint
    """The checkpoint that the target holds."""
    now: Checkpoint
    """A checkpoint that describes today's settings and fields, with the source's highest counter."""
    reconciles_by_block: bool
    lacking: tuple[str, ...]
    """The target tables that do not exist. See `Target.has_lost`."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Survey:
    """The first task of a subjob. It connects to both ends, and finds out how far each has got."""

    work: Work

    def run(self, progress: Progress) -> Surveyed:
        work, subjob = self.work, self.work.subjob
        with naming(work.name, work.secrets):
            routes, counter = work.routes(), work.counter()
            now = Checkpoint(
                counted=".".join(counter or ()),
                counter=work.source.highest(*counter) if counter else None,
                layout=_digest(subjob.model_dump_json(include=_LAYOUT, exclude_defaults=True)),
                origin=_digest(work.origin),
                chosen=_digest(repr([(route.source, route.target, sorted(route.filters.items())) for route in routes])),
                fields=tuple(f"'{name}' of {route.source}" for route in routes for name in route.copied.values()),
            )
            lacking = tuple(route.target for route in routes if work.target.has_lost(route.target))
            return Surveyed(work.target.checkpoint(work.name), now, reconciles_by_block(routes[0], work), lacking)


@dataclass(frozen=True)
class Cut:
    """Cuts a span of the counter into blocks, and returns the ends of the first `count`."""

    work: Work
    span: Span
    count: int

    def run(self, progress: Progress) -> list[int]:
        work = self.work
        with naming(work.name, work.secrets):
            table, counter = work.counter() or ("", "")
            return work.source.block_ends(table, counter, self.span, work.subjob.counter_interval, self.count)


@dataclass(frozen=True)
class BlockStep:
    """One block, with what is needed to work out the checkpoint that follows it."""

    block: Block
    token: str
    today: Checkpoint = field(repr=False)
    now: float

    def checkpoint_after(self, before: Checkpoint, empty: tuple[Span, ...]) -> Checkpoint:
        """The checkpoint once the block is committed. `empty` are the parts of it that had no row."""
        block, counter = self.block, before.counter
        if block.spans:
            end = block.spans[-1][1]
            counter = end if counter is None or (block.reconciles and block.is_last) else max(counter, end)
        gaps = before.gaps_after(block.spans, empty, self.now)
        gaps = tuple(gap for gap in gaps if counter is not None and gap[1] <= counter)
        # Until all blocks are reconciled, the next run must still find the old layout.
        known = before if block.reconciles and not block.is_last else self.today
        return replace(known, token=self.token, counted=self.today.counted, counter=counter, gaps=gaps)


@dataclass(frozen=True)
class Moved:
    """What `Move` did with one block."""

    rows_read: int = 0
    counts: RowCounts = field(default_factory=RowCounts)
    empty: tuple[Span, ...] = ()
    staged: tuple[Staged, ...] = ()
    """The rows that the master is to commit, if the target is the store."""
    committed: Checkpoint | None = None
    """The checkpoint, if an earlier try had committed the block."""
    refusal: str | None = None
    """Why the block's rows cannot be used. This is not raised, so that earlier blocks are still committed."""
    can_be_accepted: bool = False
    """Whether a person can overrule the refusal."""


@dataclass(frozen=True)
class Move:
    """Moves one block in one transaction. It is safe to repeat, because the checkpoint names the last block."""

    work: Work
    step: BlockStep
    before: Checkpoint = field(repr=False)

    def run(self, progress: Progress) -> Moved:
        try:
            return self._move(progress)
        except InputError as error:
            return Moved(refusal=str(error), can_be_accepted=isinstance(error, DoubtfulInput))

    def _move(self, progress: Progress) -> Moved:
        work = self.work
        with naming(work.name, work.secrets):
            routes, asked_at = work.routes(), time.monotonic()
            with work.target.begin(work.name, work.is_dry) as transaction:
                if (waited_sec := time.monotonic() - asked_at) > _NOTABLE_WAIT_SEC:
                    logger.info("Subjob %s waited %.0f s to connect to its target and lock it", work.name, waited_sec)
                if transaction.checkpoint.token == self.step.token:
                    return Moved(committed=transaction.checkpoint)
                has_one_writer = work.target.capabilities.is_committed_by_master
                if not (work.is_dry or has_one_writer) and transaction.checkpoint.token != self.before.token:
                    raise ReplenError("another run has written to the target meanwhile. Run it again.")
                transfer = BlockTransfer(work, routes, transaction, progress)
                transfer.move(self.step.block)
                if not work.is_dry:
                    if work.subjob.mark_sent:
                        self._put_aside(transfer.sent)
                    transaction.commit(self.step.checkpoint_after(self.before, transfer.empty))
            staged = tuple(transaction.staged) if isinstance(transaction, StoreTransaction) else ()
            return Moved(transfer.rows_read, transfer.counts, transfer.empty, staged)

    def _put_aside(self, sent: list[pa.Table]) -> None:
        """Save the sent keys before the commit, so that they exist whenever the checkpoint names this block."""
        store, name = self.work.store, sent_file(self.work.name, self.step.token)
        if not sent:
            store.delete(name)  # of an earlier try
            return
        aside = f"{name}.{uuid.uuid4().hex}"
        with store.create(aside) as sink, pa.ipc.new_stream(sink, sent[0].schema) as writer:
            writer.write_table(pa.concat_tables(sent))
        store.move(aside, name)


def sent_file(subjob: str, token: str) -> str:
    """The path in the store of the keys that a block is to mark as sent."""
    return f"{sent_folder(subjob)}/{_digest(token)}.arrows"


def sent_folder(subjob: str) -> str:
    return f"_sent/{subjob}"


@dataclass(frozen=True)
class MarkSent:
    """Sets the `mark_sent` field in the source rows of a block that has been committed."""

    work: Work
    file: str

    def run(self, progress: Progress) -> None:
        work, source = self.work, self.work.source
        assert isinstance(source, SqlDatabase)
        with naming(work.name, work.secrets):
            sent = pa.ipc.open_stream(work.store.read(self.file)).read_all()
            source.mark_sent(unsent_rows(work.subjob, work.routes()[0]), sent)
