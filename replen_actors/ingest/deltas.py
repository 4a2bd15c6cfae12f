"""Finds the rows of a bc2adls export that later ones have outdated.

That exporter only ever adds rows. It writes a changed record again under the same `systemId`, and a deleted one as a
row that has little else than that id.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import flags, numbers, whole
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.names import COMPANY, system_field
from replen_actors.ingest.totals import cells_of
from replen_actors.ingest.values import trimmed
from replen_actors.tables.inputs import LEDGER, InputTable

FIELDS = ("systemId", "timestamp", "SystemModifiedAt", "SystemCreatedAt")
_WIDTH = 40
_ISO_MOMENT = r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)\.?(\d*)(?:Z|\+00:?00)?$"


def may_have_deltas(table: InputTable) -> bool:
    """Whether the table's records change. A ledger entry that is exported again is only a repeat."""
    return bool(table.key) and table is not LEDGER


class VersionReader(Cleaner):
    """Reads which record each row of a source is a version of, in place of the row's values."""

    def begin(self, headers: Sequence[str], all_values: Callable[[str], pa.Array], **style: bool) -> None:
        super().begin(headers, all_values, **style)
        self.matches |= {name: header for name in FIELDS if (header := system_field(headers, name))}

    @property
    def is_delta(self) -> bool:
        return "systemId" in self.matches

    def clean(self, raw: pa.Table, row_numbers: np.ndarray) -> pa.Table:
        def text(name: str) -> pa.Array:
            found = whole(raw[self.matches[name]]).cast(pa.string()) if name in self.matches else pa.nulls(len(raw))
            return trimmed(found)

        # The exporter can also be set to keep a deleted record's key. Its lack of a creation time then marks it.
        kept = self.table.key if "SystemCreatedAt" in self.matches else ()
        is_deletion = flags(text("SystemCreatedAt").is_null())
        for column in self.table.columns:
            if column.kind in ("code", "text") and column.name in self.matches and column.name not in kept:
                distinct, ids = cells_of(raw[self.matches[column.name]])
                is_deletion = is_deletion & flags(pc.equal(distinct, "")).take(ids)
        # Both forms are padded, so that they sort as text.
        counter = pc.utf8_lpad(pc.if_else(pc.equal(text("timestamp"), "0"), None, text("timestamp")), _WIDTH, "0")
        moment = pc.utf8_rpad(
            pc.replace_substring_regex(text("SystemModifiedAt"), _ISO_MOMENT, r"\1 \2.\3"), _WIDTH, "0"
        )
        moment = pc.if_else(pc.match_substring_regex(moment, r"^2\d{3}-"), moment, None)
        versions = pa.table(
            {
                "id": pc.utf8_lower(pc.utf8_trim(text("systemId"), "{}")),
                "time": counter if "timestamp" in self.matches else moment,
                "is_deletion": is_deletion,
                "row": pa.array(row_numbers, pa.int64()),
            }
        )
        # A company that was copied has the same ids as its original.
        if COMPANY in self.matches:
            versions = versions.filter(self.of_our_company(raw) | flags(text(COMPANY).is_null()))
        return versions.filter(versions["id"].is_valid())


def outdated_rows(sources: Sequence[Iterable[pa.Table]]) -> list[np.ndarray]:
    """For each source, the numbers of the rows to leave out. The arguments are what `VersionReader` gave.

    If rows in two sources do not say which is later, both stay, and the check of repeated keys compares them.
    """
    parts = [
        batch.append_column("source", pa.array(np.full(len(batch), number)))
        for number, batches in enumerate(sources)
        for batch in filter(None, batches)
    ]
    if not parts:
        return [np.zeros(0, np.int64) for _ in sources]
    rows = pa.concat_tables(parts)
    is_deletion, source, row = flags(rows["is_deletion"]), numbers(rows["source"]), numbers(rows["row"])
    record = numbers(pc.dictionary_encode(whole(rows["id"])))
    time = pc.rank(rows["time"].fill_null(""), tiebreaker="dense").to_numpy().astype(np.int64)
    time[is_deletion & flags(rows["time"].is_null())] = len(rows) + 1  # a deletion without a time is final
    rank = 2 * time + is_deletion
    highest = np.zeros(record.max() + 1, np.int64)
    np.maximum.at(highest, record, rank)
    is_outdated = is_deletion | (rank < highest[record])
    # Within one source, the lower of two rows is the later.
    left = np.flatnonzero(~is_outdated)
    left = left[np.lexsort((row[left], source[left], record[left]))]
    is_outdated[left[:-1]] = (record[left[:-1]] == record[left[1:]]) & (source[left[:-1]] == source[left[1:]])
    return [row[is_outdated & (source == number)] for number in range(len(sources))]
