"""A query's conditions as `$filter`. They may let more rows through than `selecting.matching`, but never fewer.

Each `or` stays within one field, as Business Central takes no other.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.filters import AllOf, AnyOf, Filter, Inequality, Like, Not, OneOf, parse_filter
from replen_actors.ingest.values import BOOLEANS
from replen_actors.replication.ports import Query
from replen_actors.store.manifest import Span
from replen_actors.tables.inputs import TABLES, simplify

MAX_REQUESTS, TERMS_PER_REQUEST = 10, 20
_MAX_LENGTH = 600
_OPERATORS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_CODES = {simplify(c.name) for table in TABLES.values() for c in table.columns if c.kind == "code"} | {"no"}
"""Fields that Business Central keeps trimmed and in upper case. `$metadata` does not tell them from other text."""


@dataclass(frozen=True)
class RequestFilter:
    """The `$filter` of one of the requests that a query is split into. No row belongs to two of them."""

    condition: str = ""
    keys: pa.Table | None = None

    @property
    def tested(self) -> list[str]:
        return self.keys.column_names if self.keys else []

    def own(self, rows: pa.Table) -> pa.Table:
        """Keep the rows with exactly this request's keys, as the service may ignore case or accents."""
        return rows.filter(pc.is_in(rows[self.tested[0]], self.keys[0].combine_chunks())) if self.keys else rows


def requests(query: Query, schema: pa.Schema) -> list[RequestFilter]:
    if query.counter:
        return _covering(query.counter, schema.field(query.counter).type, query.spans)
    if query.keys is None:
        return [RequestFilter()]
    options = [_by_key(name, schema.field(name).type, query.keys[name]) for name in query.keys.column_names]
    return max(options, key=lambda option: sum(len(request.condition) for request in option))


def _by_key(name: str, kind: pa.DataType, keys: pa.ChunkedArray) -> list[RequestFilter]:
    values = keys.cast(kind).unique().drop_null()
    if pa.types.is_integer(kind):
        return _covering(name, kind, [(value, value) for value in sorted(values.to_pylist())])
    if kind != pa.string() or simplify(name) not in _CODES or len(values) > MAX_REQUESTS * TERMS_PER_REQUEST:
        return [RequestFilter()]
    parts = _by_request(values.to_pylist())
    return [RequestFilter(_any([f"{name} eq {text(v)}" for v in part]), pa.table({name: part})) for part in parts]


def _covering(name: str, kind: pa.DataType, spans: Sequence[Span]) -> list[RequestFilter]:
    """Filters that cover `spans`. The closest spans are joined until `MAX_REQUESTS` requests are enough."""
    lowest, highest = _limits(kind)
    if not (spans := [span for span in spans if span[0] <= highest and span[1] >= lowest]):
        return []
    apart = np.array([spans[place + 1][0] - spans[place][1] for place in range(len(spans) - 1)], float)
    cuts = sorted(np.argsort(apart, kind="stable")[1 - MAX_REQUESTS * TERMS_PER_REQUEST :].tolist())
    joined = zip([0, *(cut + 1 for cut in cuts)], [*cuts, len(spans) - 1], strict=True)
    terms = [between(name, kind, (spans[first][0], spans[last][1])) for first, last in joined]
    return [RequestFilter(_any(part)) for part in _by_request(terms)]


def _by_request(terms: list[str]) -> list[list[str]]:
    return [terms[start : start + TERMS_PER_REQUEST] for start in range(0, len(terms), TERMS_PER_REQUEST)]


def _limits(kind: pa.DataType) -> Span:
    """The range of an integer type. Business Central's lacks the lowest value of two's complement."""
    highest = 2 ** (kind.bit_width - 1) - 1
    return -highest, highest


def between(name: str, kind: pa.DataType, span: Span) -> str:
    first, last = (min(max(end, _limits(kind)[0]), _limits(kind)[1]) for end in span)
    return f"{name} eq {first}" if first == last else f"({name} ge {first} and {name} le {last})"


def narrowing(query: Query, schema: pa.Schema) -> str:
    """As many of the query's filters as keep the address short."""
    kept: list[str] = []
    for name, written in query.filters.items():
        found = _condition(parse_filter(written), name, schema.field(name).type)
        if found and sum(map(len, kept)) + len(found) <= _MAX_LENGTH:
            kept.append(found)
    return " and ".join(kept)


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _any(terms: Sequence[str]) -> str:
    return _joined(terms, "or") if all(terms) else ""


def _joined(terms: Sequence[str], word: str) -> str:
    terms = list(filter(None, terms))
    return f"({f' {word} '.join(terms)})" if len(terms) > 1 else "".join(terms)


def _condition(tree: Filter, name: str, kind: pa.DataType) -> str:
    """A filter string's tree as `$filter`. It is empty where the service cannot be trusted to narrow the rows."""

    def term(operator: str, value: str) -> str:
        return f"{name} {operator} {literal}" if (literal := _literal(value, name, kind)) else ""

    is_text = kind == pa.string()  # its order, and what counts as the same, depend on the collation
    match tree:
        case AllOf(parts):
            return _joined([_condition(part, name, kind) for part in parts], "and")
        case AnyOf(parts):
            return _any([_condition(part, name, kind) for part in parts])
        case OneOf(values):
            return _any([term("eq", value) for value in values])
        case Not(OneOf(values)) if not is_text:
            return _joined([term("ne", value) for value in values], "and")
        case Inequality(operator, value) if not is_text and kind != pa.bool_():
            return term(_OPERATORS[operator], value)
        case Like(pattern) if is_text and (start := _literal(re.split(r"[*?]", pattern)[0], name, kind)):
            return f"startswith({name},{start})"
    return ""


def _literal(value: str, name: str, kind: pa.DataType) -> str:
    """The value in OData's syntax, or "" if the service might read it otherwise. `matching` reports bad values."""
    if kind == pa.string():
        return text(value) if value and simplify(name) in _CODES and value.lower().upper() == value else ""
    if kind == pa.bool_():
        return str(BOOLEANS.get(value.lower(), "")).lower()
    try:
        if kind == pa.date32():
            return day.isoformat() if (day := date.fromisoformat(value)).year > 1753 else ""
        if pa.types.is_integer(kind):
            return str(int(value)) if abs(int(value)) <= _limits(kind)[1] else ""
    except ValueError:
        return ""
    is_short = pa.types.is_decimal(kind) and re.fullmatch(r"-?[0-9]{1,13}(\.[0-9]{1,5})?", value)
    return f"{Decimal(value):f}" if is_short else ""
