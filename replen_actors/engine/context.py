"""What a job's plan has to work with.

A plan is a generator: it yields a stage of chunks, and is sent their results when all are done.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from replen_actors.base.tasks import Chunk, Stage, Task
from replen_actors.engine import balancing
from replen_actors.engine.messages import NODE_LABEL
from replen_actors.queue.manager import Claim
from replen_actors.settings.jobs import LinkedJobSettings
from replen_actors.state.lease import Lease
from replen_actors.store import item_ranges
from replen_actors.store.catalog import Catalog
from replen_actors.store.item_ranges import Share


def linked_jobs_of(claim: Claim, cpus: float, master_node: str) -> tuple[LinkedJobSettings, ...]:
    job = claim.job
    if isinstance(job.linked_jobs, tuple):
        listed = job.linked_jobs
    else:
        usual = max(int(cpus), 1) if job.works_on_items or job.subjobs else 1
        usual = claim.folder.settings.activities[job.activity].workers if job.activity else usual
        count = claim.options.workers or job.linked_jobs or usual
        listed = tuple(LinkedJobSettings.model_construct(id=f"{claim.job_name}-{n + 1}") for n in range(count))
    # Workers use the state database, and an SQLite one is on the master's disk.
    is_bound = job.activity and claim.folder.database_url.startswith("sqlite")
    labels = job.node_labels | ({NODE_LABEL: master_node} if is_bound else {})
    return tuple(each.model_copy(update={"node_labels": labels | each.node_labels}) for each in listed)


@dataclass
class Context:
    claim: Claim
    lease: Lease
    catalog: Catalog
    linked_jobs: Sequence[LinkedJobSettings]
    clock: Callable[[], float]
    work_date: str | None = None
    warnings: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)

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
