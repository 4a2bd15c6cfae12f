"""Who is told about a job's runs."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from replen_actors.base.channels import scheme_of
from replen_actors.errors import did_you_mean
from replen_actors.settings.base import Section

ResultName = Literal["out_of_stock", "item_quantities", "proposals"]
Ending = Literal["finished", "error", "timed_out", "cancelled"]
FORMATS = ("csv", "tsv", "parquet", "xlsx", "json", "jsonl")
_one_or_more = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


def _looks_like_a_url(url: str) -> str:
    scheme_of(url)
    return url


def _file_name(given: str) -> str:
    table, _, ending = given.partition(".")
    if table not in get_args(ResultName):
        raise ValueError(f"'{table}' is not a result table. {did_you_mean(table, get_args(ResultName))}")
    if ending and ending not in FORMATS:
        raise ValueError(f"'{ending}' is not a format. {did_you_mean(ending, FORMATS)}")
    return f"{table}.{ending or 'csv'}"


Address = Annotated[str, AfterValidator(_looks_like_a_url)]


class Notify(Section):
    on: Annotated[tuple[Ending, ...], _one_or_more] = ("error", "timed_out")
    to: Annotated[tuple[Address, ...], _one_or_more] = Field(default=(), repr=False)
    attach: Annotated[tuple[Annotated[str, AfterValidator(_file_name)], ...], _one_or_more] = ()

    @model_validator(mode="before")
    @classmethod
    def _is_a_table(cls, given: Any) -> Any:
        if isinstance(given, str):  # pydantic's own message would quote it
            raise ValueError('expected a table, as in notify = { to = ["${URL}"] }')
        return given

    def hears(self, event: str) -> bool:
        for_the_attachment = event == "finished" and bool(self.attach) and "on" not in self.model_fields_set
        return event in self.on or event == "overrun" or for_the_attachment
