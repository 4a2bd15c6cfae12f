"""What a job's plan has to work with.

A plan is a generator: it yields a stage of chunks, and is sent their results when all are done.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from replen_actors.base.tasks import Chunk, Stage, Task
from replen_actors.engine import balancing
from replen_actors.engine.messages import NODE_LABEL
from replen_actors.queue.manager import Claim
from replen_actors.settings.jobs import Job, LinkedJobSettings
from replen_actors.state.lease import Lease
from replen_actors.store import item_ranges
from replen_actors.store.catalog import Catalog
from replen_actors.store.item_ranges import Share

J = TypeVar("J", bound=Job)


def linked_jobs_of(claim: Claim, cpus: float, master_node: str) -> tuple[LinkedJobSettings, ...]:
    """The run's linked jobs: those that the job lists, or else a number of equal ones."""
    job = claim.job
    usual = job.usual_workers(cpus, claim.folder.settings.activities)
    count = claim.options.workers or (job.linked_jobs if isinstance(job.linked_jobs, int) else usual)
    listed = job.listed or [LinkedJobSettings.model_construct(id=f"{claim.job_name}-{n + 1}") for n in range(count)]
    is_bound = job.uses_state_database and claim.folder.database_url.startswith("sqlite")
    labels = job.node_labels | ({NODE_LABEL: master_node} if is_bound else {})
    return tuple(each.model_copy(update={"node_labels": labels | each.node_labels}) for each in listed)


@dataclass
class Context:
    """What the runner gives a plan. The plan fills in `work_date`, `warnings` and `summary` for the run's report."""

    claim: Claim
    lease: Lease
    catalog: Catalog
    linked_jobs: Sequence[LinkedJobSettings]
    clock: Callable[[], float]
    work_date: str | None = None
    warnings: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    damaged: dict[str, str] = field(default_factory=dict)
    """By path, what is wrong with each stored file that the plan must do without."""

    def job_as(self, model: type[J]) -> J:
        """The run's job, typed as the model of its kind."""
        assert isinstance(self.claim.job, model)
        return self.claim.job

    def item_stage(self, name: str, items: Share, chunk_rows: int, task: Callable[[Share], Task]) -> Stage:
        """The stage in which each linked job works through its share of `items`."""
        if self.claim.job.disable_balancing:
            shares = balancing.by_filters(items, self.linked_jobs)
        else:
            shares = item_ranges.split(items, [linked.weight for linked in self.linked_jobs])
        chunks = tuple(
            Chunk(task(part), owner, len(part.work.items), part.rows, _label(part))
            for owner, share in enumerate(shares)
            for part in item_ranges.in_chunks(share, chunk_rows, taper=True)
        )
        return Stage(name, chunks, tuple(share.filter for share in shares))


def _label(part: Share) -> str:
    return f"{part.work.items[0]}..{part.work.items[-1]}"
