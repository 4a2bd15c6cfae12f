"""Reads one item from the store: its published result rows, and the input that they were calculated from."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import is_any
from replen_actors.base.codes import as_code
from replen_actors.errors import InputError
from replen_actors.explanations.records import MissingFigures, TableRow, WhyMissing
from replen_actors.explanations.values import plain_rows
from replen_actors.ingest.values import MAX_CODE_LENGTH
from replen_actors.jobs.calculation_tasks import StoredRange, files_for, lenders_among
from replen_actors.planning.workings import Workings, work_out
from replen_actors.store.catalog import Catalog, check_store
from replen_actors.store.files import read_rows, selected
from replen_actors.store.index import combine, workload_of
from replen_actors.store.manifest import Basis, Manifest, Selection
from replen_actors.tables.inputs import HISTORIES
from replen_actors.tables.results import RESULTS

_CANDIDATES, _SUGGESTIONS = 200, 5


def alike(code: str, known: Iterable[str]) -> list[str]:
    """Suggestions for a mistyped code: those that differ only in leading zeros, or else the most similar."""
    others = [each for each in known if each != code]
    same = [each for each in others if each and each.lstrip("0") == code.lstrip("0")]
    return same[:_SUGGESTIONS] or get_close_matches(code, others, _SUGGESTIONS)


def of_sku(rows: pa.Table, variant: str, location: str) -> np.ndarray:
    return np.flatnonzero(is_any(rows["variant_code"], variant) & is_any(rows["location_code"], location))


class PublishedItem:
    """One item in the publication that was the latest when this was made. It is made anew for each request."""

    def __init__(self, catalog: Catalog, item: str) -> None:
        self.code = as_code(item)
        if not self.code:
            raise InputError("Name an item.")
        self._catalog, self._selection = catalog, Selection(self.code, f"{self.code}\0")
        self._held_by = catalog.held_by()
        self.results = catalog.versions({name: self._held_by[name] for name in RESULTS if name in self._held_by})
        if self.results:
            check_store(catalog.store, catalog.database.id)
        self._workings: dict[str, Workings] = {}

    def rows(self, table: str) -> pa.Table:
        return self._read(table, self.results.get(table, Manifest()))

    def card(self) -> TableRow | None:
        """The item's row in the current `items` table."""
        found = self._catalog.versions({"items": self._held_by.get("items", 0)})
        return next(iter(plain_rows(self._read("items", found.get("items", Manifest())))), None)

    def _read(self, table: str, manifest: Manifest) -> pa.Table:
        return read_rows(self._catalog.store, table, manifest.touching(self._selection), self._selection)

    def basis(self, table: str) -> Basis | None:
        """The input and rules of the last run on record that calculated the item's rows of this table."""
        code, bases = pa.array([self.code]), self.results.get(table, Manifest()).bases
        return next((b for b in bases if not b.items or selected(Selection(filters=(b.items,)), code)[0]), None)

    def workings(self, basis: Basis) -> Workings:
        """Calculate the item again from this basis. Raises FileNotFoundError if its input has been cleaned up."""
        if basis.run_id not in self._workings:
            store, inputs = self._catalog.store, self._catalog.versions(basis.inputs)
            if len(inputs) < len(basis.inputs):
                raise FileNotFoundError
            items = StoredRange(
                store, self._selection, files_for(inputs, self._selection), lenders=lenders_among(store, inputs)
            )
            # The run checked leading zeros against all codes. Checking one item's alone could wrongly refuse them.
            rules = replace(basis.rules, leading_zeros_matter=True)
            self._workings[basis.run_id] = work_out(items.read(lambda items_done: None), rules)
        return self._workings[basis.run_id]

    def why_absent(self, if_known: WhyMissing) -> MissingFigures:
        """Why the item has no rows: `if_known` if today's input has it, or else that it is unknown, with near codes."""
        tables = self._catalog.versions({name: self._held_by.get(name, 0) for name in (*HISTORIES, "items")})
        sorted_sets = [files for each in tables.values() for files in each.sorted_sets]
        codes = combine([workload_of(self._catalog.store, files) for files in sorted_sets]).items
        if codes.index(self.code).as_py() >= 0:
            return {"why": if_known}
        marks = (
            pc.equal(pc.utf8_ltrim(codes, "0"), self.code.lstrip("0")),
            pc.match_substring_regex(codes, _one_slip_from(self.code[: MAX_CODE_LENGTH + 1])),
            pc.match_substring(codes, self.code),
        )
        near = {each for mark in marks for each in codes.filter(mark)[:_CANDIDATES].to_pylist()}
        return {"why": WhyMissing.UNKNOWN_ITEM, "choices": alike(self.code, near)}


def _one_slip_from(code: str) -> str:
    """A pattern for the codes that have one character more, less or different."""
    letters = [f"\\x{{{ord(letter):x}}}" for letter in code]
    slips = ([*letters[:at], ".?", *letters[at + lost :]] for at in range(len(code) + 1) for lost in (0, 1))
    return f"^(?:{'|'.join(map(''.join, slips))})$"
