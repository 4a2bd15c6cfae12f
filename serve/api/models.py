"""What the API answers with. These describe dictionaries, so an answer keeps exactly the keys that it was given."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

_open_ended = with_config(ConfigDict(extra="allow"))
Moment = Annotated[float, Field(description="Seconds since 1970")]


@_open_ended
class LinkedJob(TypedDict, total=False):
    id: str
    status: str
    weight: int | float | None
    share_percent: float | None
    filter: str | None
    items_done: int | None
    items_total: int | None
    attempts: int
    user: str | None
    node: str | None
    pid: int | None
    message: str | None


@_open_ended
class Attempt(TypedDict):
    linked_job: str
    attempt: int
    status: str
    message: str
    ended_at: Moment


@_open_ended
class Run(TypedDict):
    run_id: str
    job: str
    status: Annotated[str, Field(description="It ends as finished, error, timed_out or cancelled")]
    work_date: Annotated[str | None, Field(examples=["2026-09-18"])]
    seconds: float | None
    error: str | None
    cause: str | None
    queued_at: Moment
    waited_seconds: float
    warnings: list[str]
    linked_jobs: list[LinkedJob]
    stage: dict[str, Any] | None
    summary: dict[str, Any]
    attempt_log: NotRequired[list[Attempt]]


class Runs(TypedDict):
    runs: list[Run]


class Entry(TypedDict):
    entry_id: str
    run_id: str
    job: str
    linked_job: Annotated[str | None, Field(description="Set if the entry is one of a run's linked jobs")]
    status: str
    user: str | None
    priority: str | None
    start_at: Moment
    waits_for: Annotated[list[str], Field(examples=[["category LEDGER"]])]


class Entries(TypedDict):
    entries: list[Entry]


class Page(TypedDict):
    rows: list[dict[str, Any]]
    next_cursor: str | None


class Identity(TypedDict):
    user: str


class Grant(TypedDict):
    access_token: str
    token_type: Literal["Bearer"]
    expires_in: int


class GrantRefused(TypedDict):
    error: str
    error_description: NotRequired[str]
