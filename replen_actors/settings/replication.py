"""Connections, and the subjobs that move tables between them."""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from replen_actors.settings.base import FilterString, Name, OneOrMore, Section

Kind = Literal["store", "sql", "odata", "folder"]
Text = Annotated[str, Field(min_length=1)]
_CONNECTION_STRING = re.compile(r"(?is)(?![.~]|/[^/])([^/\\]{2,}:|.*(=.*;|:.*@|@.*:|\b(password|pwd|host|dbname)\s*=))")
"""Matches a database connection string. If one were taken for a folder, messages would show its password."""


class Connection(Section):
    """`[connections.NAME]`: a database, an OData service or a folder. Its URL says which."""

    url: Text = Field(repr=False)
    tenant: str | None = None
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    authority: str | None = None
    """Where tokens come from; by default that of `[entra]`."""
    company: str | None = None
    """Whose tables a bare name stands for, in a Business Central database with several companies."""
    format: Literal["csv", "tsv", "parquet", "json", "jsonl", "xlsx"] = "csv"
    """The format of the files that are written to a folder."""

    @property
    def kind(self) -> Kind:
        scheme, has_scheme, _ = self.url.lower().partition("://")
        if not has_scheme or scheme in ("s3", "az", "file"):
            return "folder"
        return "odata" if scheme in ("http", "https") else "sql"

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if "://" not in self.url and _CONNECTION_STRING.match(self.url):
            raise ValueError(
                "its url looks like a database's, but is no URL. Write it as postgresql://user:password@host/database, "
                "mssql://user:password@host/database or sqlite:///erp.db. A folder of such a name needs ./ in front"
            )
        if self.kind == "odata" and not (self.tenant and self.client_id and self.client_secret):
            raise ValueError("an OData connection needs tenant, client_id and client_secret")
        return self


class Place(Section):
    """One end of a subjob: a table on a connection, or in the store."""

    connection: Name | None = None
    """None means the store."""
    table: Text


class FieldRule(Section):
    """Where a target field gets its value: from a source field, or from a constant."""

    source: Text | None = Field(default=None, alias="from")
    constant: bool | int | float | str | datetime | date | None = None
    skip_text_conversion: bool = False

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.source is not None and self.constant is not None:
            raise ValueError("give from or constant, not both")
        return self


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda given: {key: given} if isinstance(given, str) else given)


def _same_names(given: Any) -> Any:
    return {name: name for name in given} if isinstance(given, list | tuple) else given


def _verbs(text: str) -> str:
    if text != "add-only" and not set(text.split("-")) <= {"add", "update", "delete"}:
        raise ValueError(f"it is add-only, or any of add, update and delete joined by dashes, not '{text}'")
    return text


Names = Annotated[tuple[Text, ...], OneOrMore]


class TableRules(Section):
    """How one table is copied. A subjob and its linked tables each have these settings."""

    source: Annotated[Place, _short_for("table")] = Field(alias="from")
    to: Annotated[Place, _short_for("table")]
    key: Names = ()
    include: Names = ()
    exclude: Names = ()
    fields: dict[Text, Annotated[FieldRule, _short_for("from")]] = {}
    filters: dict[Text, FilterString] = {}
    may_be_empty: bool = False


class Linked(TableRules):
    """A child table, on its parent's two connections."""

    link: Annotated[dict[Text, Text], BeforeValidator(_same_names), OneOrMore] = Field(min_length=1)
    """Maps each linking field of the child to that of the parent."""


class Subjob(TableRules):
    """`[subjobs.NAME]`: one table to replicate, how its changes are found, and what is done with them."""

    method: Literal["normal", "actions"] = "normal"
    actions_table: Text | None = None
    move_actions: bool = False
    what_to_do: Annotated[str, AfterValidator(_verbs)] | None = None
    truncate: bool = False
    counter: Text | None = None
    counter_interval: int = Field(default=500_000, ge=1, le=5_000_000)
    gap_hours: float = Field(default=72, ge=0)
    update_counter: Text | None = None
    mark_sent: Text | None = None
    linked: tuple[Linked, ...] = ()

    @property
    def verbs(self) -> frozenset[str]:
        default = "update-add-delete" if self.method == "actions" else "update-add" if self.key else "add"
        return frozenset((self.what_to_do or default).split("-"))

    @property
    def sends_all(self) -> bool:
        """Whether each run sends the whole table."""
        return self.method == "normal" and not self.counter and not self.mark_sent

    def is_plain(self, can_update_rows: bool, has_key: bool) -> bool:
        """Whether a whole table can replace the target's rows without being matched to them by key."""
        return not can_update_rows or not (has_key or self.what_to_do)

    def replaces(self, can_update_rows: bool, has_key: bool) -> bool:
        return self.truncate or (self.sends_all and self.is_plain(can_update_rows, has_key))

    def mirrors(self, can_update_rows: bool) -> bool:
        """Whether each run leaves nothing in the target that an earlier one sent."""
        return self.replaces(can_update_rows, bool(self.key)) or (self.sends_all and "delete" in self.verbs)

    @property
    def tables(self) -> tuple[TableRules, ...]:
        return (self, *self.linked)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        is_actions = self.method == "actions"
        for is_wrong, why in (
            (self.source.connection is self.to.connection is None, "from or to must name a connection"),
            (is_actions != bool(self.actions_table), 'method = "actions" and actions_table go together'),
            (self.move_actions and not is_actions, 'move_actions needs method = "actions"'),
            (is_actions and self.mark_sent, 'mark_sent does not go with method = "actions"'),
            (self.truncate and not self.sends_all, "truncate would drop the rows that are not sent again"),
            (self.truncate and self.what_to_do, "give truncate or what_to_do, not both"),
            (
                "delete" in self.verbs and not (self.sends_all or is_actions),
                'with a counter or mark_sent, delete would remove the rows sent earlier. Use method = "actions"',
            ),
            (
                not self.key and (is_actions or self.mark_sent or self.verbs != {"add"}),
                "it needs a key, to tell which rows are the same",
            ),
            (
                "add" not in self.verbs and not all(each.key for each in self.linked),
                "where what_to_do does not add, a linked table needs a key",
            ),
            (
                any(each.source.connection not in (None, self.source.connection) for each in self.linked)
                or any(each.to.connection not in (None, self.to.connection) for each in self.linked),
                "a linked table uses the connections of its parent",
            ),
        ):
            if is_wrong:
                raise ValueError(why)
        return self

    def unfit_for(self, source: Kind, target: Kind) -> str | None:
        """Why the subjob cannot run between these kinds of connection, or None if it can."""
        for is_wrong, why in (
            (target == "odata", "an OData connection can only be read"),
            (self.mark_sent and source != "sql", "mark_sent needs an SQL source"),
            (self.update_counter and target != "sql", "update_counter needs an SQL target"),
            (self.move_actions and target != "sql", "move_actions needs an SQL target"),
            (
                target == "folder" and (self.method == "actions" or not self.verbs >= {"add"} or "only" in self.verbs),
                "files cannot be updated in place. A folder takes whole tables, or the rows past a counter",
            ),
            (
                target == "sql" and self.sends_all and not (self.key or self.truncate or self.what_to_do),
                "each run would add all rows again. Give it a key, a counter or truncate = true",
            ),
        ):
            if is_wrong:
                return why
        return None
