"""Moves one block of a subjob: chooses its rows, and sends them with their linked rows."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import value_type
from replen_actors.base.filters import range_filter
from replen_actors.base.tasks import Progress
from replen_actors.errors import InputError
from replen_actors.replication.checkpoint import HIGHEST, without
from replen_actors.replication.ports import Change, Query, RowCounts, Transaction, find_name, require_name
from replen_actors.replication.routes import Route
from replen_actors.replication.selecting import all_counters, counters, exactly, lacking, refuse_invalid_times
from replen_actors.replication.sent import with_digests
from replen_actors.replication.work import Work
from replen_actors.settings.replication import Subjob
from replen_actors.store.manifest import Span

_ALL_VERBS = frozenset({"add", "update", "delete"})


@dataclass(frozen=True)
class Block:
    """The rows of a subjob that are moved in one transaction."""

    spans: tuple[Span, ...] = ()
    """Ranges of the counter, with both ends included. An empty tuple selects every row."""
    reconciles: bool = False
    """Whether it makes the target equal to the source, whatever was sent before."""
    is_last: bool = True

    @property
    def part(self) -> str:
        """The block's name in file names.

        Several spans add a digest, because the gaps of two runs can have the same outer ends and yet bring other rows.
        """
        between = f"-{hashlib.sha256(repr(self.spans).encode()).hexdigest()[:12]}" if len(self.spans) > 1 else ""
        return f"{max(self.spans[0][0], 0):012}-{self.spans[-1][1]:012}{between}"

    def __str__(self) -> str:
        return f"{max(self.spans[0][0], 0)}..{self.spans[-1][1]}" if self.spans else "all"


def unsent_rows(subjob: Subjob, route: Route) -> Query:
    """The query for rows not yet marked as sent. If one of its fields changes, the row must be sent again."""
    flag = route.field(subjob.mark_sent or "")
    kind = value_type(route.schema.field(flag).type)
    if not (pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
        raise InputError(f"mark_sent '{flag}' must be a boolean or a number.")
    fields = tuple(dict.fromkeys((*route.copied.values(), *route.filters, flag)))
    return Query(route.source, fields, route.filters, unsent=flag)


def reconciles_by_block(route: Route, work: Work) -> bool:
    """Whether the subjob can be reconciled one block at a time, rather than in one transaction.

    The target must have the source's counter, to tell which of its rows belong to a block. The counter must be part of
    the key, or else a row may have moved to another block and would be deleted from this one. With linked tables the
    target must also be readable, to tell whose linked rows are to go.
    """
    subjob, target = work.subjob, work.target.capabilities
    can_delete = target.can_update_rows and (target.can_read_back or not subjob.linked)
    if not subjob.counter or subjob.actions_table or not can_delete:
        return False
    counter = route.field(subjob.counter)
    sent_as = route.sent_as(counter) if counter in (route.source_key or (counter,)) else None
    return sent_as is not None and not find_name(subjob.update_counter or "", [sent_as])


class BlockTransfer:
    """Reads one block from the source and puts it into an open transaction, which the task `Move` then commits."""

    def __init__(self, work: Work, routes: Sequence[Route], transaction: Transaction, progress: Progress) -> None:
        self.work, self.routes, self.transaction, self.progress = work, routes, transaction, progress
        self.subjob, self.source, self.target = work.subjob, work.source, work.target.capabilities
        self.rows_read, self.counts = 0, RowCounts()
        self.empty: tuple[Span, ...] = ()
        """The parts of the block that had no row."""
        self.sent: list[pa.Table] = []
        """The keys to mark as sent, with their rows' digests."""

    def move(self, block: Block) -> None:
        subjob, route = self.subjob, self.routes[0]
        query, change = Query(route.source, filters=route.filters), self._change(route, block)
        if subjob.mark_sent and not block.reconciles:
            query = replace(query, unsent=route.field(subjob.mark_sent))
        seen = np.zeros(0, np.int64)
        if block.spans and subjob.actions_table:
            keys, seen = self._replay(block)
            query = replace(query, keys=keys)
            change = replace(change, scope=replace(change.scope or Query(route.target), keys=_as_sent(route, keys)))
        elif block.spans:
            counter = route.field(subjob.counter or "")
            if query.tested:  # rows that a condition leaves out are not gaps
                seen = all_counters(self.source.read, route.source, counter, block.spans)
            query, change = replace(query, counter=counter, spans=block.spans), self._by_counter(change, block, counter)
        elif subjob.move_actions:  # a subjob that carries the rows onward needs the log, though it be empty
            self._replay(block)

        links = [tuple(map(route.field, child.link.values())) for child in self.routes[1:]]
        orphaned = [self._parents_at_risk(change, link) for link in links]
        noted = self._send(route, query, change, [*filter(None, [query.counter]), *sum(links, ())])
        if block.spans:
            seen = np.append(seen, counters(noted, query.counter)) if query.counter else seen
            self.empty = without(block.spans, seen)
        for child, link, at_risk in zip(self.routes[1:], links, orphaned, strict=True):
            if query.keys is not None and {*link} <= {*route.source_key}:
                at_risk.append(query.keys.select(link))
            self._send_children(child, block, change, noted.select(link), at_risk)

    def _change(self, route: Route, block: Block) -> Change:
        subjob, key = self.subjob, route.key
        verbs = _ALL_VERBS if block.reconciles else subjob.verbs
        is_plain = subjob.is_plain(self.target.can_update_rows, bool(key))
        replaces = subjob.replaces(self.target.can_update_rows, bool(key))
        replaces = replaces or (block.reconciles and (is_plain or not key))
        scope = None
        is_shared = route.target in self.work.shared
        replaces_lines = route is not self.routes[0] and not key and is_shared
        if self.target.has_foreign_rows and ("delete" in verbs or replaces or replaces_lines) and not subjob.truncate:
            scope = Query(route.target, filters=self._own_rows(route))
        return Change(
            route.target,
            route.convert(route.schema.empty_table()).schema,
            tuple(key),
            verbs,
            replaces,
            scope,
            may_empty=self.work.allow_shrink or route.rules.may_be_empty,
            verbatim=route.verbatim,
            update_counter=subjob.update_counter if route is self.routes[0] else None,
            part=block.part if block.spans else "",
            is_shared=is_shared,
        )

    def _own_rows(self, route: Route) -> dict[str, str]:
        """The filters that tell the subjob's rows in an SQL table from those of others."""
        filters = {route.require_sent(n, "to delete, the filtered field"): text for n, text in route.filters.items()}
        for name, value in route.constants.items():
            # A filter cannot name a time of day.
            if name in route.key or (route.target in self.work.shared and not isinstance(value, datetime)):
                filters[name] = range_filter(str(value), str(value))
        return filters

    def _covers_table(self, block: Block) -> bool:
        """Whether the block stands for the whole table, so that target rows which it lacks are outdated."""
        is_one_of_many = reconciles_by_block(self.routes[0], self.work)
        return not block.spans or (block.reconciles and not is_one_of_many)

    def _by_counter(self, change: Change, block: Block, counter: str) -> Change:
        """The change for a block that is selected by the counter. To reconcile, it deletes only within the block."""
        route = self.routes[0]
        if not block.reconciles:
            return replace(change, are_new=route.source_key in ((), (counter,)))
        if not reconciles_by_block(route, self.work):
            return change
        span = (block.spans[0][0], HIGHEST if block.is_last else block.spans[0][1])
        scope = replace(change.scope or Query(route.target), counter=route.sent_as(counter), spans=(span,))
        return replace(change, scope=scope)

    def _replay(self, block: Block) -> tuple[pa.Table, np.ndarray]:
        """The keys that a block of the log names, and its counters.

        What was done to a row does not matter: it is sent as it is now, or deleted if it is gone.
        """
        route, (table, counter) = self.routes[0], self.work.counter() or ("", "")
        schema = self.source.schema(table)
        names = [require_name(name, schema.names, f"{table} has no field") for name in route.source_key]
        query = Query(table, tuple(schema.names), counter=counter, spans=block.spans)
        log = _together(list(exactly(self.source.read, query)) if block.spans else [], schema)
        if self.subjob.move_actions:
            self._move_log(block, table, counter, log, names)
        return _distinct(log.select(names).rename_columns(route.source_key)), counters(log, counter)

    def _move_log(self, block: Block, table: str, counter: str, log: pa.Table, key_names: Sequence[str]) -> None:
        """Copy the block of the change log to the target, with the key under the target's names.

        A log whose counter has started again replaces the earlier copy.
        """
        route = self.routes[0]
        log = log.rename_columns(dict(zip(key_names, (n for n, source in route.key.items() if source), strict=True)))
        for name in (name for name, source in route.key.items() if not source):
            log = log.append_column(name, pa.repeat(route.constants[name], len(log)))
        reached = self.transaction.checkpoint.counter or 0
        is_new = block.reconciles and (self.source.highest(table, counter) or 0) < reached
        self.transaction.put(Change(table, log.schema, (counter,), replaces=is_new, may_empty=True), [log])

    def _send(self, route: Route, query: Query, change: Change, to_note: Sequence[str] = ()) -> pa.Table:
        """Put the query's rows into the target, and return their fields `to_note`."""
        names, noted = list(dict.fromkeys(to_note)), []
        marked = unsent_rows(self.subjob, route).fields if self.subjob.mark_sent and route is self.routes[0] else ()
        fields = tuple(dict.fromkeys((*route.copied.values(), *marked, *names))) or (route.schema.names[0],)

        def converted() -> Iterator[pa.Table]:
            for rows in exactly(self._read, replace(query, fields=fields)):
                self.rows_read += len(rows)
                noted.append(rows.select(names))
                if marked:
                    self.sent.append(with_digests(rows.select(marked), route.source_key))
                yield route.convert(rows)

        self.counts += self.transaction.put(change, converted())
        return _together(noted, pa.schema(map(route.schema.field, names)))

    def _read(self, query: Query) -> Iterator[pa.Table]:
        for rows in self.source.read(query):
            if self.source.capabilities.may_give_invalid_times:
                refuse_invalid_times(rows)
            yield rows
            self.progress(self.rows_read)

    def _parents_at_risk(self, change: Change, link: tuple[str, ...]) -> list[pa.Table]:
        """The link fields of the target's rows that may be deleted, as their linked rows must go with them."""
        if not self.target.can_read_back or self.subjob.truncate or not change.removes:
            return []
        names = tuple(self.routes[0].require_sent(name, "to delete, the link") for name in link)
        query = replace(change.scope or Query(change.table), fields=names)
        return [rows.rename_columns(link) for rows in exactly(self.transaction.read, query)]

    def _send_children(
        self, route: Route, block: Block, parent: Change, sent: pa.Table, at_risk: Sequence[pa.Table]
    ) -> None:
        """Send a linked table's rows.

        `sent` holds the link fields of the parents that were sent, and `at_risk` of those that may have been deleted.
        """
        link, change = tuple(route.link), self._change(route, block)
        is_whole = self._covers_table(block) and parent.removes
        if not self.target.can_update_rows or self.subjob.truncate or (is_whole and not self.target.has_foreign_rows):
            change = replace(change, replaces=parent.replaces or (is_whole and not change.key))
        else:  # without a key, a parent's rows can only be replaced together
            parents = _distinct(pa.concat_tables([sent, *(each.cast(sent.schema) for each in at_risk)]))
            scope = replace(change.scope or Query(route.target), keys=_as_sent(route, parents.rename_columns(link)))
            change = replace(change, replaces=not change.key, scope=scope, may_empty=True)
            if at_risk and not is_whole:
                sent = pa.concat_tables([sent, *self._still_linked(lacking(parents, sent))])
        self._send(route, Query(route.source, filters=route.filters, keys=_distinct(sent).rename_columns(link)), change)

    def _still_linked(self, links: pa.Table) -> Iterator[pa.Table]:
        """Those of `links` that a parent in the source still has. Parents in other blocks may share a linked row."""
        route, names = self.routes[0], tuple(links.column_names)
        if not route.source_key or not {*route.source_key} <= {*names}:
            yield from exactly(self._read, Query(route.source, names, route.filters, keys=links))


def _as_sent(route: Route, keys: pa.Table) -> pa.Table:
    return keys.rename_columns([route.require_sent(name, "the field") for name in keys.column_names])


def _together(parts: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables(parts) if parts else schema.empty_table()


def _distinct(rows: pa.Table) -> pa.Table:
    return rows.combine_chunks().group_by(rows.column_names, use_threads=False).aggregate([])
