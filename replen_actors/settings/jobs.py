"""The settings of each kind of job, and the options of one run.

Other modules ask a job what it can do, and never test its kind. To add a kind, give it a member of `JobKind` and a
model in `_MODELS` here, and join it to its plan in `jobs/plans.py`.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, TypeAdapter, model_validator

from replen_actors.errors import InputError
from replen_actors.settings.activities import Activity
from replen_actors.settings.backtest import BacktestOptions, Day
from replen_actors.settings.base import Call, FilterString, Name, Section, refuse_unknown_keys, validate
from replen_actors.settings.notify import Notify, ResultName
from replen_actors.settings.schedules import Schedule, within_years

MAX_LINKED_JOBS = 1000
Minutes = Annotated[float, Field(ge=0)]
StartAt = Annotated[datetime, AfterValidator(within_years)]
Priority = Literal["high", "normal", "low"]


class JobKind(StrEnum):
    """The values of a job's `kind`. They are stored with runs, and are public."""

    CALCULATE = "calculate"
    PYTHON = "python"
    REPLICATE = "replicate"
    JOURNAL = "journal"
    ACTIVITIES = "activities"
    BACKTEST = "backtest"


class Group(Section):
    """`[groups.NAME]`: jobs that share a limit on how many run at once, or a set of nodes."""

    concurrency: int | None = Field(default=None, ge=1)
    node_labels: dict[str, str] = {}


class LinkedJobSettings(Section):
    """One of the parallel workers of a run, as `linked_jobs` lists it."""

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
    """What every `[jobs.NAME]` has: its place in the queue, and what it can do. Each kind overrides what differs."""

    kind: JobKind = JobKind.CALCULATE
    group: Name | None = None
    category: Name | None = None
    priority: Priority = "normal"
    schedule: Schedule | None = None
    notify: Notify | None = None
    timeout_min: Minutes = 0

    required_key: ClassVar[str] = ""
    """The key that says what a job of this kind does. No other kind may have it."""
    can_dry_run: ClassVar[bool] = False

    @property
    def works_on_items(self) -> bool:
        """Whether it loads the input into the store and shares the items among its linked jobs."""
        return False

    @property
    def takes_workers(self) -> bool:
        """Whether `--workers` can set the number of its linked jobs."""
        return False

    @property
    def users(self) -> set[str]:
        """The users that it names to start its linked jobs."""
        return set()

    def named(self, key: Literal["jobs", "subjobs", "args"]) -> tuple[str, ...]:
        """The names that it lists under `key`, or none if this kind has no such key."""
        return tuple(getattr(self, key, ()))

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments of the user's function, for a run that was `given` these."""
        return {}


class Journal(Job):
    """Runs other jobs, its steps, in order. The queue does that itself, so a journal has no master and no plan."""

    kind: JobKind = JobKind.JOURNAL
    jobs: tuple[Name, ...]
    continue_on_error: bool = False

    required_key = "jobs"
    can_dry_run = True


class DistributedJob(Job):
    """A job that a master carries out by handing the chunks of its plan to linked jobs."""

    launch: Literal["tier", "session", "listener", "web_service"] = "tier"
    user: str | None = None
    linked_jobs: LinkedJobs | None = None
    node_labels: dict[str, str] = {}
    cpus: float = Field(default=1, ge=0)
    disable_balancing: bool = False
    top_picking: bool | None = None
    chunk_rows: int | None = Field(default=None, ge=1)
    item_counter_interval: int = Field(default=1000, ge=0)
    check_interval_sec: float = Field(default=1, gt=0)
    heartbeat_timeout_sec: float = Field(default=30, ge=0)
    stall_timeout_min: Minutes = 15
    max_attempts: int = Field(default=3, ge=1)

    runs_user_code: ClassVar[bool] = False
    """If so, a run without the service passes on what its linked jobs print."""
    uses_kernels: ClassVar[bool] = False
    """If so, its actors load the compiled kernels as they start."""
    uses_state_database: ClassVar[bool] = False
    """If so, its linked jobs stay on the master's node when that database is SQLite."""
    reports_progress: ClassVar[bool] = True
    """If not, the stall timeout does not apply to the stage that works through the items."""
    reuses_failed_run: ClassVar[bool] = True
    """Whether a run skips the chunks that a failed run of the job had finished."""
    reuses_chunks_for_sec: ClassVar[float] = math.inf
    """For how long after a run's start its finished chunks may be skipped."""
    holds_store_to_end: ClassVar[bool] = True
    """Whether a run that writes the store still holds it when it ends, and so may clean it up."""

    @model_validator(mode="after")
    def _linked_jobs_are_consistent(self) -> Self:
        if len({linked.id for linked in self.listed}) < len(self.listed):
            raise ValueError("two linked jobs have the same id")
        if self.disable_balancing and (not self.listed or any(linked.filter is None for linked in self.listed)):
            raise ValueError("disable_balancing needs a list of linked_jobs that each have a filter")
        return self

    @property
    def listed(self) -> tuple[LinkedJobSettings, ...]:
        """Its linked jobs, if `linked_jobs` is a list and not a number."""
        return self.linked_jobs if isinstance(self.linked_jobs, tuple) else ()

    @property
    def takes_workers(self) -> bool:
        return not self.listed

    @property
    def is_started_by_users(self) -> bool:
        return self.launch in ("listener", "web_service")

    @property
    def users(self) -> set[str]:
        named = (self.user, *(linked.user for linked in self.listed))
        return {user for user in named if user and self.is_started_by_users}

    def usual_workers(self, cpus: float, activities: Mapping[str, Activity]) -> int:
        """How many linked jobs it gets when neither the job nor the run gives a number."""
        return max(int(cpus), 1) if self.takes_workers else 1


class CalculateJob(DistributedJob):
    """Loads the input, calculates the figures and publishes the result tables."""

    tables: tuple[ResultName, ...] = Field(default=get_args(ResultName), min_length=1)

    uses_kernels = True

    @property
    def works_on_items(self) -> bool:
        return True


class PythonJob(DistributedJob):
    """Calls a user's function: once, or with `linked_jobs` once for each chunk of items."""

    kind: JobKind = JobKind.PYTHON
    call: Call
    args: dict[str, Any] = {}

    required_key = "call"
    runs_user_code = True
    reports_progress = reuses_failed_run = holds_store_to_end = False
    reuses_chunks_for_sec = 12 * 3600  # a function acts on the world, so what it did last night is not done tonight

    @property
    def works_on_items(self) -> bool:
        return self.linked_jobs is not None

    @property
    def takes_workers(self) -> bool:
        return isinstance(self.linked_jobs, int)

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """The declared `args`, with each given value read as the type of the one that it replaces."""
        chosen = dict(self.args)
        for name in filter(self.args.__contains__, given):
            kind, value = type(self.args[name]), given[name]
            adapter, as_json = TypeAdapter(kind), kind in (list, dict) and isinstance(value, str)
            try:
                chosen[name] = adapter.validate_json(value) if as_json else adapter.validate_python(value)
            except ValueError:
                raise InputError(f"Argument {name} must be of type {kind.__name__}, not {value!r}.") from None
        return chosen


class ReplicateJob(DistributedJob):
    """Runs subjobs, which move tables between connections and the store."""

    kind: JobKind = JobKind.REPLICATE
    subjobs: tuple[Name, ...]

    required_key = "subjobs"
    can_dry_run = True

    @model_validator(mode="after")
    def _subjobs_differ(self) -> Self:
        if len(set(self.subjobs)) < len(self.subjobs):
            raise ValueError("a subjob is listed twice")
        return self


class ActivitiesJob(DistributedJob):
    """Serves the activities of one kind that were queued before the run started."""

    kind: JobKind = JobKind.ACTIVITIES
    activity: Name
    cpus: float = Field(default=0, ge=0)  # handlers mostly wait
    max_attempts: int = Field(default=20, ge=1)  # each try of an activity that kills its worker uses up one

    required_key = "activity"
    runs_user_code = uses_state_database = True

    def usual_workers(self, cpus: float, activities: Mapping[str, Activity]) -> int:
        return activities[self.activity].workers


class BacktestJob(DistributedJob):
    """Replays past nights, and publishes nothing. Every folder has one named `backtest`, unless it defines that."""

    kind: JobKind = JobKind.BACKTEST

    uses_kernels = True

    @property
    def works_on_items(self) -> bool:
        return True

    def named(self, key: Literal["jobs", "subjobs", "args"]) -> tuple[str, ...]:
        return tuple(field.alias or name for name, field in BacktestOptions.model_fields.items() if key == "args")

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        return dict(self.options(given))

    def options(self, given: dict[str, Any]) -> BacktestOptions:
        return validate(BacktestOptions, {key: given[key] for key in self.named("args") if key in given}, "backtest")


_MODELS: tuple[type[Job], ...] = (CalculateJob, PythonJob, ReplicateJob, Journal, ActivitiesJob, BacktestJob)
_BY_KIND = {model.model_fields["kind"].default: model for model in _MODELS}
_KIND_WITH_KEY = {key: kind for kind, model in _BY_KIND.items() for key in model.model_fields}
_IGNORED_ELSEWHERE = {"tables", "continue_on_error", *DistributedJob.model_fields}
"""Release 0.1.0 accepts and ignores these on kinds that have no use for them, so files and queued runs have them."""


def _as_its_kind(given: Any) -> Any:
    """Validate a job with the model of its `kind`.

    Pydantic's own discriminator would call another kind's key unknown, where the real slip is often a missing `kind`.
    """
    if not isinstance(given, dict):
        return given
    refuse_unknown_keys(given, _KIND_WITH_KEY)
    model = _BY_KIND[Job.model_validate({"kind": given.get("kind", JobKind.CALCULATE)}).kind]
    for kind, each in _BY_KIND.items():
        if each.required_key and (each is model) != bool(given.get(each.required_key)):
            raise ValueError(f'kind = "{kind}" and {each.required_key} go together')
    if model is Journal and (misplaced := given.keys() & {"linked_jobs", "launch", "user", "tables"}):
        raise ValueError(f"a journal has no {min(misplaced)} of its own. Set it on each of its jobs")
    for key in sorted(given.keys() - model.model_fields.keys() - _IGNORED_ELSEWHERE):
        if given[key] not in ([], {}):
            raise ValueError(f'only a job with kind = "{_KIND_WITH_KEY[key]}" takes {key}')
    return model.model_validate({key: value for key, value in given.items() if key in model.model_fields})


AnyJob = Annotated[Job, BeforeValidator(_as_its_kind)]
"""The union of `_MODELS`, discriminated by `kind`."""


def family_of(name: str, steps_of: Callable[[str], Iterable[str]]) -> list[str]:
    """The job's name and, for a journal, those of all the jobs that it runs at any depth, once each."""
    below = (each for step in dict.fromkeys(steps_of(name)) for each in family_of(step, steps_of))
    return [name, *dict.fromkeys(below)]


class RunOptions(Section):
    """What one run may choose for itself."""

    work_date: Day | None = None
    items: FilterString = ""
    workers: int | None = Field(default=None, ge=1, le=MAX_LINKED_JOBS)
    args: dict[str, Any] = {}
    allow_shrink: bool = False
    dry_run: bool = Field(default=False, description="Subjobs only count what they would change")
    reconcile: bool = Field(default=False, description="Subjobs compare source and target, and mend the differences")
    start_at: StartAt | None = Field(default=None, description="In the folder's time_zone, unless it has an offset")
    priority: Priority | None = None
    group: Name | None = None
    notify: tuple[str, ...] = Field(default=(), max_length=20, exclude=True, repr=False)
    """Addresses, which are kept apart from the rest as they may hold a secret."""
