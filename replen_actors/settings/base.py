"""What all settings share: strictness, and errors that name the key."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from replen_actors.base.date_formulas import parse_formula
from replen_actors.base.filters import parse_filter
from replen_actors.errors import InputError, did_you_mean


class Section(BaseModel):
    """A table of `replen.toml`, or a request. It cannot be changed, and it refuses an unknown key with a hint."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            refuse_unknown_keys(given, [field.alias or name for name, field in cls.model_fields.items()])
        return given


def refuse_unknown_keys(given: Iterable[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise ValueError(f"unknown key {key!r}. {did_you_mean(key, known)}")


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    """Check a string with a parser that raises ValueError, and keep the string."""

    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,63}$")]
Call = Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
"""A user's function, as `module:function`."""
Formula = Annotated[str, parsed_by(parse_formula)]
FilterString = Annotated[str, parsed_by(parse_filter)]
OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
"""Lets a list of one string be written as just the string."""
S = TypeVar("S", bound=Section)


def explain(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors as "key: what is wrong"."""
    # Pydantic adds the tag of a union's member to the path; ours are written <like this>.
    key = ".".join(str(part) for part in problem["loc"] if not str(part).startswith("<"))
    message: str = problem["msg"].removeprefix("Value error, ")
    if problem["type"] != "value_error" and isinstance(problem["input"], str | int | float):
        message += f", not {problem['input']!r:.60}"
    return f"{key}: {message}" if key else message


def validate(model: type[S], given: Any, origin: str) -> S:
    """Build the model, or raise an InputError with one line for each problem. `origin` begins each line."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InputError("\n".join(f"{origin}: {explain(problem)}" for problem in error.errors())) from None
