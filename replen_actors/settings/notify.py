"""Who is told about a job's runs."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, model_validator

from replen_actors.base.channels import scheme_of
from replen_actors.errors import did_you_mean
from replen_actors.settings.base import OneOrMore, Section, parsed_by

ResultName = Literal["out_of_stock", "item_quantities", "proposals", "forecasts"]
Ending = Literal["finished", "error", "timed_out", "cancelled"]
FORMATS = ("csv", "tsv", "parquet", "xlsx", "json", "jsonl")


def _file_name(given: str) -> str:
    table, _, ending = given.partition(".")
    if table not in get_args(ResultName):
        raise ValueError(f"'{table}' is not a result table. {did_you_mean(table, get_args(ResultName))}")
    if ending and ending not in FORMATS:
        raise ValueError(f"'{ending}' is not a format. {did_you_mean(ending, FORMATS)}")
    return f"{table}.{ending or 'csv'}"


Address = Annotated[str, parsed_by(scheme_of)]


class Notify(Section):
    """A job's `notify`: after which endings a message is sent, to whom, and with which tables attached."""

    on: Annotated[tuple[Ending, ...], OneOrMore] = ("error", "timed_out")
    to: Annotated[tuple[Address, ...], OneOrMore] = Field(default=(), repr=False)
    attach: Annotated[tuple[Annotated[str, AfterValidator(_file_name)], ...], OneOrMore] = ()

    @model_validator(mode="before")
    @classmethod
    def _is_a_table(cls, given: Any) -> Any:
        if isinstance(given, str):  # pydantic's own message would quote it
            raise ValueError('expected a table, as in notify = { to = ["${URL}"] }')
        return given

    def hears(self, event: str) -> bool:
        """Whether the event is notified. Overruns always are, and finished runs too if `attach` is set without `on`."""
        for_the_attachment = event == "finished" and bool(self.attach) and "on" not in self.model_fields_set
        return event in self.on or event == "overrun" or for_the_attachment
