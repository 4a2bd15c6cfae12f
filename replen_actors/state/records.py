"""Runs and queue entries as users see them, and the report that is stored with each run.

These types are the one declaration of the public JSON: the API answers with them, `--json` prints them, and the
console and notifications read them. Renaming a key changes that JSON, and in a `Report` also the stored rows.
The thin client uses this module, so it must stay quick to import.
"""

from typing import Any, NotRequired

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from replen_actors.state.statuses import ENDINGS, Cause, Status


class LinkedJobReport(TypedDict, total=False):
    """How far one of a run's linked jobs has got."""

    id: str
    status: Status
    weight: int | float
    share_percent: float
    filter: str
    items_done: int
    items_total: int
    attempts: int
    user: str | None
    node: str | None
    pid: int | None
    message: str
    rows_done: int
    seconds: int | float
    heartbeat_age_sec: float | None


class StageReport(TypedDict):
    """The stage that a run has reached."""

    name: str
    chunks_done: int
    chunks: int


class JournalStep(TypedDict):
    """The run of one of a journal's jobs."""

    job: str
    run_id: str
    status: Status
    seconds: NotRequired[float | None]
    error: NotRequired[str | None]
    cause: NotRequired[Cause | None]


class Attempt(TypedDict):
    """How one attempt of a linked job ended."""

    linked_job: str
    attempt: int
    status: Status
    message: str
    ended_at: float
    """Seconds since 1970"""


class Diagnostics(TypedDict, total=False):
    """The keys that a run has only once it has had a master."""

    stage_seconds: dict[str, float]
    resumed_chunks: int
    master: dict[str, Any]
    takeovers: list[str]


class Report(Diagnostics, total=False):
    """What is stored about a run's progress. It is empty until the run starts. Only a journal has the last two keys."""

    work_date: str | None
    warnings: list[str]
    linked_jobs: list[LinkedJobReport]
    stage: StageReport
    summary: dict[str, Any]
    timeline: dict[str, list[Any]]
    steps: list[JournalStep]
    times_out_at: float | None


class Run(Diagnostics):
    """One execution of a job. A journal shows the progress of its steps as its own."""

    run_id: str
    job: str
    status: Status
    """It ends as finished, error, timed_out or cancelled"""
    work_date: str | None
    """As in 2026-09-18"""
    seconds: float | None
    error: str | None
    cause: Cause | None
    queued_at: float
    """Seconds since 1970"""
    queued_by: str | None
    journal_id: str | None
    waited_seconds: float
    warnings: list[str]
    linked_jobs: list[LinkedJobReport]
    stage: StageReport | None
    summary: dict[str, Any]
    """Its keys depend on the kind of job"""
    steps: NotRequired[list[JournalStep]]
    attempt_log: NotRequired[list[Attempt]]


class Entry(TypedDict):
    """A place in the queue: a run, or a linked job that its user starts."""

    entry_id: str
    linked_job: str | None
    """Set if the entry is one of a run's linked jobs"""
    status: Status
    user: str | None
    run_id: str
    job: str
    priority: str | None
    start_at: float
    """Seconds since 1970"""
    waits_for: list[str]
    """What it needs and a running entry holds, such as `category LEDGER`"""


# The API then shows the keys' docstrings, and passes on any key that another release has stored.
Run.__pydantic_config__ = {"extra": "allow", "use_attribute_docstrings": True}  # type: ignore[attr-defined]
Entry.__pydantic_config__ = {"use_attribute_docstrings": True}  # type: ignore[attr-defined]


def is_over(run: Run) -> bool:
    return run["status"] in ENDINGS
