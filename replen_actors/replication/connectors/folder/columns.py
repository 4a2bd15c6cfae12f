"""Finds types for the columns of text files. A column gets a type only if all its values fit it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import flags, whole
from replen_actors.errors import InputError
from replen_actors.ingest.bad_values import BadValue, refuse
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.conventions import MINUS_SIGNS, Convention
from replen_actors.ingest.formats import Batches
from replen_actors.ingest.names import COMPANY, count_known
from replen_actors.ingest.totals import ONLY_TOTAL
from replen_actors.ingest.values import clean, trim_free_text, trimmed
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import Column, InputTable, Kind

Types = Mapping[str, pa.DataType]
TEXT, INTEGER, DECIMAL, DATE, BOOLEAN = pa.string(), pa.int64(), pa.decimal128(38, 20), pa.date32(), pa.bool_()
_YEAR, _MIDNIGHT = r"((19|20|21)\d\d|0001|1753)", r"([T ]0?0:00(:00(\.0+)?)?Z?)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY_AND_MONTH = rf"\d\d?[-/.]\d\d?[-/.]|\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? "
_DIGITS = "(0|[1-9]\\d{0,17}|[1-9]\\d{0,2}([,. '\u00a0\u202f\u2019]\\d{3}){1,5})"
_FORMS = {
    INTEGER: r"0|-?[1-9]\d{0,17}",
    DECIMAL: f"[-{MINUS_SIGNS}(]?{_DIGITS}([.,]\\d+)?([eE](-\\d\\d?|[+]0?\\d))?[-{MINUS_SIGNS})]?",
    DATE: rf"({_YEAR}[-/.]\d\d?[-/.]\d\d?|({_DAY_AND_MONTH}){_YEAR}){_MIDNIGHT}",
    BOOLEAN: "(?i:true|false)",
}
"""The pattern of each type. None allows a leading zero or a plus, so codes and telephone numbers stay text."""
_ANY = (*_FORMS, TEXT)
_SETTLED: dict[Kind, pa.DataType] = {"integer": INTEGER, "quantity": DECIMAL, "date": DATE, "boolean": BOOLEAN}
_KINDS = {kind: name for name, kind in _SETTLED.items()}
_NAMES_CODE = re.compile(r"(?:(?:^|[\W_])(?i:code|sku|ean|gtin|barcode)|[a-z]Code)\W*$")
_NAMES_NUMBER = re.compile(r"(?:(?:^|[\W_])(?i:no|nr|id|number|version)|[a-z](?:No|Id|Number))[\W_]*$")


def shared(one: Sequence[pa.DataType], other: Sequence[pa.DataType]) -> tuple[pa.DataType, ...]:
    return tuple(kind for kind in one if kind in other)


def narrowest(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """The first of the types that a column fits. A column that fits all types has no values, and is text."""
    return TEXT if tuple(kinds) == _ANY else kinds[0]


class TypeFinder(Cleaner):
    """Reads every column of a text file under its own header.

    With empty `types`, call `survey` to find the types that each column fits. With them, `clean` converts the rows.
    """

    def __init__(self, known: InputTable, source: str, reading: Reading, types: Types, wanted: Sequence[str]) -> None:
        super().__init__(known, source, reading)
        self._known, self._types, self._wanted = known, types, wanted

    def begin(self, headers: Sequence[str], all_values: Callable[[str], pa.Array], **style: bool) -> None:
        named = [header for header in headers if header.strip() and not header.startswith("@odata.")]
        self.matches = {header.strip(): header for header in named}
        if len(self.matches) < len(named):
            twice = next(name for name in self.matches if [header.strip() for header in named].count(name) > 1)
            raise InputError(f"{self.source} has two columns named {twice!r}.")
        self.table = InputTable("", tuple(map(self._column, self.matches)))

        def distinct(header: str) -> pa.Array:
            return trimmed(pc.unique(all_values(header)).cast(TEXT))

        self._conventions = {
            name: Convention(self.reading, partial(distinct, header), **style) for name, header in self.matches.items()
        }
        if COMPANY in self.matches and self._types:
            self.choose_company(sorted(distinct(COMPANY).drop_null().to_pylist()))

    def _settled(self, name: str) -> Column | None:
        """The column of the known input table that this header stands for, if any."""
        alone = (replace(self._known, columns=(column,)) for column in self._known.columns)
        return next((each.columns[0] for each in alone if count_known(each, [name], self.reading)), None)

    def _column(self, name: str) -> Column:
        """The column as `Cleaner` needs it to recognise a row of totals, in which numbers may be sums."""
        if column := self._settled(name):
            return replace(column, name=name)
        is_label = name == next(iter(self.matches)) or _NAMES_NUMBER.search(name)
        return Column(name, "quantity" if self._types.get(name) in (INTEGER, DECIMAL) and not is_label else "text")

    def says_total(self, name: str, text: pa.Array, ids: np.ndarray) -> np.ndarray:
        """In an unknown table "Total" may be a brand, so it counts only alone in the column's last cell."""
        if self._known.name or self._types.get(name) != TEXT:
            return super().says_total(name, text, ids)
        found, last = np.zeros(len(ids), bool), np.flatnonzero(flags(pc.not_equal(text, "")).take(ids))[-1:]
        found[last] = flags(pc.match_substring_regex(text.take(ids[last]), ONLY_TOTAL))
        return found

    def survey(self, batches: Batches) -> dict[str, tuple[pa.DataType, ...]]:
        fitting: dict[str, tuple[pa.DataType, ...]] = {}
        for raw, _ in batches:
            for name, header in self.matches.items():
                kinds = fitting.get(name) or self._possible(name)
                fitting[name] = _fitting(raw[header], name, kinds) if len(kinds) > 1 else kinds
        return {name: fitting.get(name) or self._possible(name) for name in self.matches}

    def _possible(self, name: str) -> tuple[pa.DataType, ...]:
        if column := self._settled(name):
            return (_SETTLED.get(column.kind, TEXT),)
        return (TEXT,) if _NAMES_CODE.search(name) else (INTEGER, TEXT) if _NAMES_NUMBER.search(name) else _ANY

    def _convert(self, raw: pa.Table, row_numbers: np.ndarray) -> pa.Table:
        columns = {}
        for name in self._wanted or list(self.matches)[:1]:
            values, kind = raw[self.matches[name]], self._types[name]
            try:
                columns[name] = _typed(values, kind, self._conventions[name]) if raw else pa.nulls(0, kind)
            except BadValue as bad:
                place, value = f"{self.source}, row {row_numbers[bad.index]}, column {name}", values[bad.index].as_py()
                raise InputError(f"{place}: cannot use {(value or '')[:60]!r}: {bad.why}.") from None
        return pa.table(columns)


def _fitting(raw: pa.ChunkedArray, name: str, kinds: Sequence[pa.DataType]) -> tuple[pa.DataType, ...]:
    text = trimmed(raw.unique().cast(TEXT)).drop_null()
    text = text.filter(~flags(pc.or_(pc.equal(text, name), pc.match_substring_regex(text, ONLY_TOTAL))))
    return tuple(k for k in kinds if k == TEXT or flags(pc.match_substring_regex(text, f"^({_FORMS[k]})$")).all())


def _typed(raw: pa.ChunkedArray, kind: pa.DataType, convention: Convention) -> pa.Array:
    if kind in (INTEGER, DATE, BOOLEAN):
        return clean(raw, Column("", _KINDS[kind]), convention)
    if kind != DECIMAL:
        text = trimmed(whole(raw).cast(TEXT), trim_free_text)
        return pc.replace_substring_regex(text, '^="(.*)"$', r"\1").fill_null("")
    text = convention.standard_numbers(trimmed(whole(raw).cast(TEXT)), whole_only=False)
    size = pc.abs(text.cast(pa.float64()))
    refuse(pc.greater_equal(size, 1e18), "a number has at most 18 digits before its decimals")
    text = pc.if_else(pc.less(size, 1e-20), "0", pc.replace_substring_regex(text, r"(\.\d{30})\d+", r"\1"))
    return pc.round(text.cast(pa.decimal256(76, 50)), DECIMAL.scale).cast(DECIMAL)
