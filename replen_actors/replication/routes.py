"""A subjob's settings for one table, resolved against the fields that source and target really have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from replen_actors.errors import InputError
from replen_actors.replication.ports import Source, Target, find_name, require_name
from replen_actors.settings.replication import Linked, TableRules


@dataclass(frozen=True)
class Route:
    """How one source table maps to one target table: which fields are copied, under which names, and which are
    constant.
    """

    source: str
    target: str
    schema: pa.Schema
    """The schema of the source table."""
    copied: Mapping[str, str]
    """Maps each target field to the source field that it is copied from."""
    constants: Mapping[str, Any]
    verbatim: frozenset[str]
    rules: TableRules

    @classmethod
    def resolve(cls, rules: TableRules, source: Source, target: Target) -> "Route":
        table, schema = rules.source.table, source.schema(rules.source.table)

        def own(names: Sequence[str]) -> list[str]:
            return [require_name(name, schema.names, f"{table} has no field") for name in names]

        listed = {name: own([rule.source or name])[0] for name, rule in rules.fields.items() if rule.constant is None}
        taken = {*own(rules.exclude), *listed.values()}
        unlisted = [n for n in own(rules.include) or schema.names if n not in taken]
        unlisted = [name for name in unlisted if not find_name(name, list(rules.fields))]
        names = target.match(rules.to.table, [*rules.fields, *unlisted])
        for name in rules.fields.keys() - names.keys():
            raise InputError(f"{rules.to.table} has no field '{name}'.")
        if not names:
            raise InputError(f"no field of {table} matches one of {rules.to.table}. The setting `fields` maps them.")
        copied = {names[name]: listed.get(name, name) for name in (*unlisted, *listed) if name in names}
        constants = {names[name]: rule.constant for name, rule in rules.fields.items() if rule.constant is not None}
        verbatim = frozenset(names[name] for name, rule in rules.fields.items() if rule.skip_text_conversion)
        return cls(table, rules.to.table, schema, copied, constants, verbatim, rules)

    def field(self, name: str) -> str:
        """The source's own spelling of a field that the settings name."""
        return require_name(name, self.schema.names, f"{self.source} has no field")

    def sent_as(self, name: str) -> str | None:
        """The target field that a source field is copied to, if any."""
        return next((target for target, source in self.copied.items() if source == name), None)

    def require_sent(self, name: str, role: str) -> str:
        if (target := self.sent_as(name)) is None:
            raise InputError(f"{role} '{name}' must be among the fields that {self.target} is sent.")
        return target

    @property
    def filters(self) -> dict[str, str]:
        return {self.field(name): text for name, text in self.rules.filters.items()}

    @property
    def link(self) -> dict[str, str]:
        """Maps each link field of a linked table to its parent's field, as the settings spell that."""
        link = self.rules.link if isinstance(self.rules, Linked) else {}
        return {self.field(own): parents for own, parents in link.items()}

    @property
    def key(self) -> dict[str, str | None]:
        """Maps each target field of the key to its source field, or to None for a constant.

        The settings may name a key field by either name.
        """
        key: dict[str, str | None] = {}
        for name in self.rules.key:
            if constant := find_name(name, list(self.constants)):
                key[constant] = None
            elif not find_name(name, self.schema.names) and (target := find_name(name, list(self.copied))):
                key[target] = self.copied[target]
            else:
                key[self.require_sent(self.field(name), "the key")] = self.field(name)
        return key

    @property
    def source_key(self) -> tuple[str, ...]:
        return tuple(filter(None, self.key.values()))

    def convert(self, rows: pa.Table) -> pa.Table:
        """Turn source rows into target rows."""
        copied = {target: rows[source] for target, source in self.copied.items()}
        return pa.table(copied | {name: pa.repeat(value, len(rows)) for name, value in self.constants.items()})
