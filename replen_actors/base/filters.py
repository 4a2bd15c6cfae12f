"""Business Central filter strings, such as `1000..1999|AB*&<>AB7`.

Arrow and NumPy are imported on use, so that checking a command line stays quick.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any, NoReturn

from replen_actors.base.codes import as_code
from replen_actors.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    Mask = NDArray[np.bool_]

Bounds = tuple[str | None, str | None]

MAX_LENGTH = 100_000
MAX_DEPTH = 50
BLANK_DATES = (date(1, 1, 1), date(1753, 1, 1))
"""What Business Central gives for no date, in OData and in SQL Server."""

_COMPARISONS = {"<=": "less_equal", ">=": "greater_equal", "<": "less", ">": "greater"}
_BOOLEANS = {"YES": True, "TRUE": True, "1": True, "NO": False, "FALSE": False, "0": False}
_SPACE = re.compile(r"\s*")
_QUOTED = re.compile(r"'((?:[^']|'')*+)'")
_BARE = re.compile(r"(?:[^&|()<>=.]|\.(?!\.))*+")
_WILDCARD = re.compile(r"[*?]")


class _Column:
    """The values that a filter is tested on. It converts the filter's literals to their type."""

    def __init__(self, values: pa.Array) -> None:
        import pyarrow as pa

        from replen_actors.base.arrays import value_type

        kind = value_type(values.type)
        self.read: Callable[[str], Any]
        if pa.types.is_boolean(kind):
            self.read, self.expects = _BOOLEANS.__getitem__, "Yes or No"
        elif pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            kind, self.read, self.expects = pa.date32(), date.fromisoformat, "a date like 2026-09-18"
        elif pa.types.is_floating(kind):
            self.read, self.expects = float, "a number"
        elif pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            # Wide enough for both sides, so that neither is rounded to suit the other.
            kind, self.read, self.expects = pa.decimal256(76, 38), Decimal, "a number"
        else:
            kind, self.read, self.expects = pa.string(), str, "text"
        self.values = values.cast(kind).fill_null("") if self.read is str else values.cast(kind)

    def literals(self, *texts: str) -> pa.Array:
        import pyarrow as pa

        def typed(text: str) -> Any:
            try:
                return pa.scalar(self.read(text) if text else None, self.values.type)
            except (ValueError, TypeError, KeyError, ArithmeticError):
                raise InputError(f"The filter value '{text}' is not {self.expects}.") from None

        return pa.array(texts if self.read is str else [typed(text) for text in texts], self.values.type)

    def where(self, function: str, *arguments: Any, **options: Any) -> Mask:
        import numpy as np
        import pyarrow.compute as pc

        return np.asarray(getattr(pc, function)(self.values, *arguments, **options).fill_null(False), bool)


class Filter(ABC):
    """A parsed filter string, from `parse_filter`. Connectors also translate this tree into SQL and OData."""

    def mask(self, values: pa.Array) -> Mask:
        """Which of `values` match. Text must have been through `as_codes`; a null is the blank value."""
        return self._test(_Column(values))

    def bounds(self) -> Bounds:
        """A lower and an upper bound on the codes that match, used to skip files. None leaves that end open."""
        return None, None

    @abstractmethod
    def _test(self, column: _Column) -> Mask: ...


@dataclass(frozen=True)
class OneOf(Filter):
    """`A|B`: equal to one of the values."""

    values: tuple[str, ...]

    def bounds(self) -> Bounds:
        return min(self.values), max(self.values)

    def _test(self, column: _Column) -> Mask:
        blanks = map(str, BLANK_DATES) if "" in self.values and column.read == date.fromisoformat else ()
        return column.where("is_in", value_set=column.literals(*self.values, *blanks))


@dataclass(frozen=True)
class Inequality(Filter):
    """`<A`, `<=A`, `>A` or `>=A`. A range is two of these."""

    operator: str
    value: str

    def bounds(self) -> Bounds:
        return (None, self.value) if "<" in self.operator else (self.value, None)

    def _test(self, column: _Column) -> Mask:
        return column.where(_COMPARISONS[self.operator], column.literals(self.value)[0])


@dataclass(frozen=True)
class Like(Filter):
    """A pattern in which `*` stands for any text and `?` for one character."""

    pattern: str

    def bounds(self) -> Bounds:
        prefix = _WILDCARD.split(self.pattern, maxsplit=1)[0]
        # The upper bound raises the last character by one, which for these two gives no valid character.
        stem = prefix.rstrip("\ud7ff\U0010ffff")
        return prefix or None, (stem[:-1] + chr(ord(stem[-1]) + 1) if stem else None)

    def _test(self, column: _Column) -> Mask:
        if column.read is not str:
            raise InputError(f"The filter value '{self.pattern}' is not {column.expects}.")
        regex = "".join({"*": ".*", "?": "."}.get(c, f"\\x{{{ord(c):x}}}") for c in self.pattern)
        try:
            return column.where("match_substring_regex", f"(?s)^{regex}$")
        except ValueError:
            raise InputError(f"The filter pattern '{self.pattern[:30]}...' is too long.") from None


@dataclass(frozen=True)
class Not(Filter):
    """`<>A`: whatever its part does not match."""

    part: Filter

    def _test(self, column: _Column) -> Mask:
        return ~self.part._test(column)


@dataclass(frozen=True)
class AllOf(Filter):
    """Conditions joined by `&`. With no parts it matches everything."""

    parts: tuple[Filter, ...]

    def bounds(self) -> Bounds:
        ends = [part.bounds() for part in self.parts]
        return (
            max((low for low, _ in ends if low is not None), default=None),
            min((high for _, high in ends if high is not None), default=None),
        )

    def _test(self, column: _Column) -> Mask:
        import numpy as np

        return reduce(np.logical_and, (p._test(column) for p in self.parts), np.ones(len(column.values), bool))


@dataclass(frozen=True)
class AnyOf(Filter):
    """Alternatives joined by `|`."""

    parts: tuple[Filter, ...]

    def bounds(self) -> Bounds:
        lows, highs = zip(*(part.bounds() for part in self.parts), strict=True)
        return None if None in lows else min(lows), None if None in highs else max(highs)

    def _test(self, column: _Column) -> Mask:
        return reduce(lambda a, b: a | b, (part._test(column) for part in self.parts))


class _Parser:
    """A recursive-descent parser, in which `&` binds tighter than `|`. `at` is its position in the text."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def whole(self) -> Filter:
        if undecodable := re.search("[\ud800-\udfff]", self.text):
            self.text, self.at = self.text.encode(errors="replace").decode(), undecodable.start()
            self.fail("expected valid Unicode")
        tree = self.alternatives(depth=0)
        if self.at < len(self.text):
            self.fail(f"unexpected '{self.text[self.at]}' (write a value that holds it in single quotes)")
        return tree

    def alternatives(self, depth: int) -> Filter:
        parts = [self.conditions(depth)]
        while self.take("|"):
            parts.append(self.conditions(depth))
        # One hash lookup serves a pasted list of thousands of codes.
        if values := {value for part in parts if isinstance(part, OneOf) for value in part.values}:
            parts = [OneOf(tuple(sorted(values))), *(part for part in parts if not isinstance(part, OneOf))]
        return parts[0] if len(parts) == 1 else AnyOf(tuple(parts))

    def conditions(self, depth: int) -> Filter:
        parts = [self.term(depth)]
        while self.take("&"):
            parts.append(self.term(depth))
        return parts[0] if len(parts) == 1 else AllOf(tuple(parts))

    def term(self, depth: int) -> Filter:
        if self.take("("):
            if depth == MAX_DEPTH:
                self.fail(f"parentheses nest more than {MAX_DEPTH} deep")
            inner = self.alternatives(depth + 1)
            return inner if self.take(")") else self.fail("expected ')'")
        operator = self.take("<>", *_COMPARISONS, "=")
        value = self.value()
        if not operator and self.take(".."):
            ends = {">=": value, "<=": self.value()}
            parts = tuple(Inequality(sign, end) for sign, end in ends.items() if end is not None)
            return AllOf(parts) if parts else self.fail("a range needs at least one end")
        if value is None:
            self.fail("expected a value ('' is the blank one)")
        if operator in _COMPARISONS:
            return Inequality(operator, value)
        value = value.removeprefix("@")
        match = Like(value) if _WILDCARD.search(value) else OneOf((value,))
        return Not(match) if operator == "<>" else match

    def value(self) -> str | None:
        self.take("@")  # Codes ignore case anyway.
        if self.text.startswith("'", self.at):
            quoted = self.read(_QUOTED) or self.fail("this quote is never closed")
            return as_code(quoted[1:-1].replace("''", "'"))
        return as_code(self.read(_BARE)) or None

    def read(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def take(self, *symbols: str) -> str:
        self.read(_SPACE)
        symbol = next((symbol for symbol in symbols if self.text.startswith(symbol, self.at)), "")
        self.at += len(symbol)
        self.read(_SPACE)
        return symbol

    def fail(self, problem: str) -> NoReturn:
        start = max(0, self.at - 40)
        excerpt, pointer = self.text[start : self.at + 40], " " * (self.at - start) + "^"
        raise InputError(f"Bad filter at position {self.at + 1}: {problem}.\n  {excerpt}\n  {pointer}")


@lru_cache(maxsize=256)
def parse_filter(text: str) -> Filter:
    """The filter that `text` spells. An empty one matches everything."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The filter has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return _Parser(text).whole() if text.strip() else AllOf(())


def quote(code: str) -> str:
    """`code` as a filter value.

    `*`, `?` and a leading `@` have no escape: they are literal only in a range or after `<` or `>`.
    `range_filter(code, code)` matches exactly one code, whatever it holds.
    """
    return code if re.fullmatch(r"[\w/-]+", code) else "'" + code.replace("'", "''") + "'"


def range_filter(first: str | None, last: str | None) -> str:
    """The filter for the codes from `first` to `last`, both included; None leaves an end open."""
    low, high = ("" if end is None else quote(end) for end in (first, last))
    return low if low == high and not re.search(r"[*?]|^'@", low) else f"{low}..{high}"
