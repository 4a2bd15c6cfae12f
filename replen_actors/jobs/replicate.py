"""The plan of a replication job: its subjobs run side by side, each as a series of blocks."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import chain, pairwise, takewhile
from typing import Any

from replen_actors.base.tasks import Chunk, Plan, Stage, Task
from replen_actors.engine.context import Context
from replen_actors.errors import DoubtfulInput, InputError, ReplenError
from replen_actors.replication import tasks
from replen_actors.replication.block_transfer import Block
from replen_actors.replication.checkpoint import LOWEST, Checkpoint
from replen_actors.replication.connections import connect, naming, origin_of, secrets_of
from replen_actors.replication.ports import RowCounts, Source
from replen_actors.replication.resuming import new_field_warnings, starting_point
from replen_actors.replication.store_commit import StoreCommitter, store_source
from replen_actors.replication.store_publication import StorePublication
from replen_actors.replication.work import Work
from replen_actors.settings.folder import Settings
from replen_actors.settings.replication import Subjob
from replen_actors.store.manifest import Span

logger = logging.getLogger(__name__)
_BLOCKS_PER_CUT = 64
_ROWS_PER_COMMIT, _SEC_PER_COMMIT = 8_000_000, 10
"""Each commit costs the store a merge, so blocks that come quickly are committed together, up to these limits."""


def replicate(context: Context) -> Plan[None]:
    """Run the job's subjobs. Those that read the same connection share one snapshot of it."""
    folder, names = context.claim.folder, context.claim.job.named("subjobs")
    subjobs = folder.settings.subjobs
    context.summary |= {"subjobs": {}, "dry_run": context.claim.options.dry_run}
    with ExitStack() as snapshots:
        sources: dict[str | None, Source] = {}
        for name in names:
            if (connection := subjobs[name].source.connection) not in sources:
                with naming(name, _secrets(context)):
                    found = connect(folder, connection) if connection else store_source(context)
                    sources[connection] = yield from _snapshot(context, name, found, snapshots)
        publication = StorePublication(context)
        plans = [_Subjob(context, name, sources[subjobs[name].source.connection], publication) for name in names]
        yield from _side_by_side(list(plans))
        publication.check()
        publication.publish()
        for plan in plans:
            with naming(plan.work.name, plan.work.secrets):
                yield from plan.finish()


def _snapshot(context: Context, subjob: str, source: Source, held: ExitStack) -> Plan[Source]:
    try:
        return held.enter_context(source.snapshot())
    except InputError:
        raise
    except ReplenError:
        logger.warning("Subjob %s cannot reach its source, so a linked job tries until it answers", subjob)
        yield _Subjob(context, subjob, source, StorePublication(context)).connecting()  # it is retried like any stage
        return held.enter_context(source.snapshot())


def _secrets(context: Context) -> tuple[str, ...]:
    return tuple(chain(*map(secrets_of, context.claim.folder.settings.connections.values())))


def _targets(settings: Settings, subjob: Subjob) -> dict[tuple[str | None, str], str]:
    """Maps a normalised name of each of the subjob's target tables to the name as it is written."""
    to = subjob.to.connection
    ending = f".{settings.connections[to].format}" if to else ""
    return {(to, rules.to.table.casefold().removesuffix(ending)): rules.to.table for rules in subjob.tables}


def _side_by_side(waiting: list["_Subjob"]) -> Plan[None]:
    """Run the subjobs' plans as one, in which each stage joins the next stage of every running subjob.

    Subjobs that have a target table in common run one after another, in the job's order.
    """
    running: dict[_Subjob, tuple[Plan[None], Stage]] = {}

    def go_on(subjob: _Subjob, plan: Plan[None], results: Any) -> None:
        with naming(subjob.work.name, subjob.work.secrets):
            try:
                running[subjob] = plan, plan.send(results)
            except StopIteration:
                running.pop(subjob, None)

    while waiting or running:
        for subjob in list(waiting):
            if all(subjob.targets.isdisjoint(other.targets) for other in (*running, *waiting[: waiting.index(subjob)])):
                waiting.remove(subjob)
                go_on(subjob, subjob.plan(), None)
        stages = dict(running)
        name = ", ".join(dict.fromkeys(stage.name for _, stage in stages.values()))
        results = iter((yield Stage(name, tuple(chunk for _, stage in stages.values() for chunk in stage.chunks))))
        for subjob, (plan, stage) in stages.items():
            go_on(subjob, plan, [next(results) for _ in stage.chunks])


class _Subjob:
    """The plan of one subjob. It runs in the master, and tracks the checkpoint as blocks are committed."""

    def __init__(self, context: Context, name: str, source: Source, publication: StorePublication) -> None:
        claim, settings = context.claim, context.claim.folder.settings
        subjob = settings.subjobs[name]
        self._context, self._subjob, to = context, subjob, subjob.to.connection
        self._committer = None if to else StoreCommitter(context, name, publication)
        self._publication, self._only_adds = publication, False
        self._held: list[tuple[str, RowCounts]] = []
        """The token and the counts of each commit that is yet to be published."""
        local_numbers = source.capabilities.has_local_numbers
        target = self._committer.target(local_numbers) if self._committer else connect(claim.folder, to or "")
        targets = _targets(settings, subjob)
        others = {each for n, other in settings.subjobs.items() if n != name for each in _targets(settings, other)}
        self.targets = set(targets)
        self.work = Work(
            name,
            claim.run_id,
            claim.lease,
            subjob,
            source,
            origin_of(settings, subjob.source.connection),
            target,  # type: ignore[arg-type]
            frozenset(targets[each] for each in self.targets & others),
            _secrets(context),
            context.catalog.store,
            claim.options.dry_run,
            claim.options.allow_shrink,
        )
        self._checkpoint = self._today = Checkpoint()
        self._counts, self._rows_read, self._blocks_at_once = RowCounts(), 0, len(context.linked_jobs)

    def connecting(self) -> Stage:
        return self._stage("connecting", [tasks.Survey(self.work)])

    def plan(self) -> Plan[None]:
        surveyed: tasks.Surveyed = (yield self.connecting())[0]
        self._checkpoint, reconciles = starting_point(self.work, surveyed, self._context.claim.options.reconcile)
        self._today = surveyed.now
        self._context.warnings += [] if reconciles else new_field_warnings(self.work, surveyed)
        subjob, highest = self._subjob, surveyed.now.counter
        deletes = reconciles or subjob.actions_table or subjob.truncate or "delete" in subjob.verbs
        self._only_adds = bool(subjob.counter) and not deletes
        logger.info("Subjob %s starts at counter %s; the source is at %s", self.work.name, self._counter, highest)
        if (surveyed.before.layout, surveyed.before.origin) == (surveyed.now.layout, surveyed.now.origin):
            yield from self._mark_as_sent([self._checkpoint.token])  # in case the last master ended before it could
        is_unseeded = subjob.actions_table and surveyed.before.counted != surveyed.now.counted
        if not surveyed.now.counted or is_unseeded or (reconciles and subjob.actions_table):
            yield from self._commit([Block(reconciles=reconciles)])
        if reconciles and subjob.counter and not subjob.actions_table:
            span = (LOWEST, LOWEST if highest is None else highest)
            yield from (
                self._through(span, True) if surveyed.reconciles_by_block else self._commit([Block((span,), True)])
            )
        elif surveyed.now.counted:
            if self._checkpoint.gaps:
                yield from self._look_at_gaps()
            first = LOWEST if self._checkpoint.counter is None else self._checkpoint.counter + 1
            if highest is not None and first <= highest:
                yield from self._through((first, highest), False)
            elif not self._checkpoint.token or self._checkpoint.counter is None:
                # An empty source still creates its target table.
                yield from self._commit([Block(((LOWEST, LOWEST),))])
        if not self._held:
            self._report("has finished")

    def finish(self) -> Plan[None]:
        """Do what had to wait until the job's commits to the store were published."""
        if self._held:
            yield from self._count_as_published()
            self._report("has finished")

    def _count_as_published(self) -> Plan[None]:
        held, self._held = self._held, []
        self._counts = sum((counts for _, counts in held), self._counts)
        yield from self._mark_as_sent([token for token, _ in held])

    def _look_at_gaps(self) -> Plan[None]:
        """Read the gaps again, and then forget those older than `gap_hours`.

        Even an old gap is read once more, because the last run may have been longer ago than that.
        """
        oldest = self._context.clock() - self._subjob.gap_hours * 3600
        yield from self._commit([Block(tuple((first, last) for first, last, _ in self._checkpoint.gaps))])
        recent = tuple(gap for gap in self._checkpoint.gaps if gap[2] > oldest)
        self._checkpoint = replace(self._checkpoint, gaps=recent)

    def _through(self, span: Span, reconciles: bool) -> Plan[None]:
        """Move all rows in a span of the counter, block by block."""
        first, last = span
        while first <= last:
            (ends,) = yield self._stage("finding blocks", [tasks.Cut(self.work, (first, last), _BLOCKS_PER_CUT)])
            blocks = [Block(((end + 1, to),), reconciles, to == last) for end, to in pairwise([first - 1, *ends])]
            for group in self._groups(blocks):
                yield from self._commit(group)
            first = ends[-1] + 1

    def _groups(self, blocks: list[Block]) -> Iterator[list[Block]]:
        """The blocks to commit together. Only appends to the store are grouped, as many as take about ten seconds."""
        is_append = self._committer and not (self._subjob.actions_table or self._subjob.mark_sent)
        most = max(_ROWS_PER_COMMIT // self._subjob.counter_interval, 1) if is_append else 1
        while blocks:
            size, began = min(self._blocks_at_once, most), time.monotonic()
            group, blocks = blocks[:size], blocks[size:]
            yield group
            self._blocks_at_once = max(int(len(group) * _SEC_PER_COMMIT / (time.monotonic() - began)), 1)

    def _commit(self, blocks: Sequence[Block]) -> Plan[None]:
        work, now = self.work, self._context.clock()
        steps = [tasks.BlockStep(block, self._token(block), self._today, now) for block in blocks]
        moved: list[tasks.Moved] = yield self._stage(
            "moving", [tasks.Move(work, step, self._checkpoint) for step in steps], blocks
        )
        refused = next((each for each in moved if each.refusal), None)
        moved = list(takewhile(lambda each: not each.refusal, moved))
        for step, each in zip(steps, moved, strict=False):
            self._checkpoint = each.committed or step.checkpoint_after(self._checkpoint, each.empty)
            self._counts, self._rows_read = self._counts + each.counts, self._rows_read + each.rows_read
        if self._committer and moved:
            staged = [one for each in moved for one in each.staged]
            self._held.append((self._checkpoint.token, (yield from self._committer.commit(staged, self._checkpoint))))
            if self._publication.may_publish_early(self._only_adds):
                self._publication.publish()
                yield from self._count_as_published()
        elif not self._committer:
            yield from self._mark_as_sent([self._checkpoint.token])
        self._report("is under way")
        if refused:
            raise (DoubtfulInput if refused.can_be_accepted else InputError)(refused.refusal)

    def _mark_as_sent(self, tokens: Sequence[str]) -> Plan[None]:
        """Mark the source rows of these blocks, which the target now holds for good."""
        work = self.work
        if self._subjob.mark_sent and not work.is_dry:
            for file in filter(work.store.exists, [tasks.sent_file(work.name, token) for token in tokens]):
                yield self._stage("marking as sent", [tasks.MarkSent(work, file)])
            for name in work.store.list(tasks.sent_folder(work.name)):
                work.store.delete(f"{tasks.sent_folder(work.name)}/{name}")

    def _token(self, block: Block) -> str:
        """A name for the block that is the same on every try, so that the target can tell a repeat."""
        work, subjob = self.work, self._subjob
        if block.spans:  # the counter tells a block of gaps from an earlier block with the same ends
            return f"{work.run_id} {block} {self._checkpoint.counter}"
        # A new master has a new snapshot, so the store gets a whole table again, unless its rows would be added twice.
        may_repeat = "only" not in subjob.verbs if subjob.key else subjob.replaces(can_update_rows=True, has_key=False)
        return f"{work.run_id} {block} {work.lease if self._committer and may_repeat else ''}"

    def _stage(self, name: str, to_do: Sequence[Task], blocks: Sequence[Block] = ()) -> Stage:
        labels = [f"{self.work.name} {block}" for block in blocks] or [self.work.name] * len(to_do)
        return Stage(name, tuple(Chunk(task, label=label) for task, label in zip(to_do, labels, strict=True)))

    @property
    def _counter(self) -> int | None:
        return None if self._checkpoint.counter == LOWEST else self._checkpoint.counter

    def _report(self, state: str) -> None:
        """Put the subjob's totals so far into the run's summary and the log."""
        name, totals = self.work.name, {"read": self._rows_read, **asdict(self._counts), "counter": self._counter}
        self._context.summary["subjobs"] = self._context.summary["subjobs"] | {name: totals}
        shown = ", ".join(f"{key} {value}" for key, value in totals.items() if value is not None)
        logger.info("Subjob %s %s%s: %s", name, state, " (dry run)" if self.work.is_dry else "", shown)
