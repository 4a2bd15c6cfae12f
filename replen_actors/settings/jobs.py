"""Job definitions, and the options of one run."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Discriminator, Field, Tag, TypeAdapter, ValidationError, field_validator, model_validator

from replen_actors.errors import InputError
from replen_actors.settings.base import FilterString, Name, Section
from replen_actors.settings.notify import Notify
from replen_actors.settings.schedules import Schedule

MAX_LINKED_JOBS = 1000
ResultName = Literal["out_of_stock", "item_quantities", "proposals"]
Minutes = Annotated[float, Field(ge=0)]
Priority = Literal["high", "normal", "low"]
_NEEDED = {"python": "call", "replicate": "subjobs", "journal": "jobs", "activities": "activity"}
"""By kind, the key that says what the job does."""


class Group(Section):
    concurrency: int | None = Field(default=None, ge=1)
    node_labels: dict[str, str] = {}


class LinkedJobSettings(Section):
    id: Name
    weight: float = Field(default=1, gt=0, le=1e9)
    filter: FilterString | None = None
    timeout_min: Minutes = 0
    user: str | None = None
    node_labels: dict[str, str] = {}


LinkedJobs = Annotated[
    Annotated[int, Field(ge=1, le=MAX_LINKED_JOBS), Tag("<count>")]
    | Annotated[tuple[LinkedJobSettings, ...], Field(min_length=1, max_length=MAX_LINKED_JOBS), Tag("<list>")],
    Discriminator(lambda given: "<list>" if isinstance(given, list | tuple) else "<count>"),
]


class Job(Section):
    kind: Literal["calculate", "python", "replicate", "journal", "activities"] = "calculate"
    tables: tuple[ResultName, ...] = Field(default=get_args(ResultName), min_length=1)
    call: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")] | None = None
    args: dict[str, Any] = {}
    subjobs: tuple[Name, ...] = ()
    jobs: tuple[Name, ...] = ()
    continue_on_error: bool = False
    activity: Name | None = None
    group: Name | None = None
    category: Name | None = None
    priority: Priority = "normal"
    schedule: Schedule | None = None
    notify: Notify | None = None
    launch: Literal["tier", "session", "listener", "web_service"] = "tier"
    user: str | None = None
    linked_jobs: LinkedJobs | None = None
    node_labels: dict[str, str] = {}
    cpus: float = Field(default=1, ge=0)
    disable_balancing: bool = False
    top_picking: bool | None = None
    chunk_rows: int | None = Field(default=None, ge=1)
    item_counter_interval: int = Field(default=1000, ge=0)
    timeout_min: Minutes = 0
    check_interval_sec: float = Field(default=1, gt=0)
    heartbeat_timeout_sec: float = Field(default=30, ge=0)
    stall_timeout_min: Minutes = 15
    max_attempts: int = Field(default=3, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_activities(cls, given: Any) -> Any:
        """Handlers mostly wait, and each try of an activity that kills its worker costs a linked job an attempt."""
        drains = isinstance(given, dict) and given.get("kind") == "activities"
        return {"cpus": 0, "max_attempts": 20} | given if drains else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for kind, key in _NEEDED.items():
            if (self.kind == kind) != bool(getattr(self, key)):
                raise ValueError(f'kind = "{kind}" and {key} go together')
        if self.kind == "journal" and (given := self.model_fields_set & {"linked_jobs", "launch", "user", "tables"}):
            raise ValueError(f"a journal has no {min(given)} of its own. Set it on each of its jobs")
        if self.args and self.kind != "python":
            raise ValueError('only a job with kind = "python" takes args')
        if len(set(self.subjobs)) < len(self.subjobs):
            raise ValueError("a subjob is listed twice")
        listed = self.linked_jobs if isinstance(self.linked_jobs, tuple) else ()
        if len({linked.id for linked in listed}) < len(listed):
            raise ValueError("two linked jobs have the same id")
        if self.disable_balancing and (not listed or any(linked.filter is None for linked in listed)):
            raise ValueError("disable_balancing needs a list of linked_jobs that each have a filter")
        return self

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """The declared `args`, with each given value read as the type of the one that it replaces."""
        chosen = dict(self.args)
        for name, value in given.items():
            kind = type(self.args[name])
            as_json = kind in (list, dict) and isinstance(value, str)
            try:
                chosen[name] = (
                    TypeAdapter(kind).validate_json(value) if as_json else TypeAdapter(kind).validate_python(value)
                )
            except ValidationError:
                raise InputError(f"Argument {name} must be of type {kind.__name__}, not {value!r}.") from None
        return chosen

    @property
    def works_on_items(self) -> bool:
        return self.kind == "calculate" or (self.kind == "python" and self.linked_jobs is not None)

    @property
    def takes_workers(self) -> bool:
        return (self.kind != "journal" and (self.kind != "python" or self.works_on_items)) and not isinstance(
            self.linked_jobs, tuple
        )

    @property
    def is_started_by_users(self) -> bool:
        return self.launch in ("listener", "web_service")

    @property
    def users(self) -> set[str]:
        listed = self.linked_jobs if isinstance(self.linked_jobs, tuple) else ()
        return {user for user in (self.user, *(linked.user for linked in listed)) if user and self.is_started_by_users}


class RunOptions(Section):
    """What one run may choose for itself."""

    work_date: Annotated[date, Field(ge=date(1900, 1, 1), le=date(2199, 12, 31))] | None = None
    items: FilterString = ""
    workers: int | None = Field(default=None, ge=1, le=MAX_LINKED_JOBS)
    args: dict[str, Any] = {}
    allow_shrink: bool = False
    dry_run: bool = Field(default=False, description="Subjobs only count what they would change")
    reconcile: bool = Field(default=False, description="Subjobs compare source and target, and mend the differences")
    start_at: datetime | None = Field(default=None, description="In the folder's time_zone, unless it has an offset")
    priority: Priority | None = None
    group: Name | None = None
    notify: tuple[str, ...] = Field(default=(), max_length=20, exclude=True, repr=False)
    """Addresses, which are kept apart from the rest as they may hold a secret."""

    @field_validator("start_at")
    @classmethod
    def _is_near(cls, start_at: datetime | None) -> datetime | None:
        if start_at and not 1971 <= start_at.year <= 2199:
            raise ValueError("it must be in the years 1971 to 2199")
        return start_at
