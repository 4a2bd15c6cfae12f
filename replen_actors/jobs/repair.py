"""Lets a run that meets a damaged file find all the damage, and start its plan again without those files."""

from collections.abc import Callable, Mapping

from replen_actors.base.tasks import Chunk, Plan, Stage
from replen_actors.engine.context import Context
from replen_actors.errors import DamagedFile, ReplenError
from replen_actors.ingest.subjob_sources import subjobs_filling
from replen_actors.settings.folder import Settings
from replen_actors.store.audit import Audit, Audited
from replen_actors.store.manifest import Manifest
from replen_actors.store.ownership import present_owners
from replen_actors.tables.inputs import TABLES

_RESTORE = "`replen restore` brings back a backup"


def repairing(context: Context, plan: Callable[[Context], Plan[None]]) -> Plan[None]:
    """Carry out the plan of a run that holds the store.

    On the second try the plan finds the damage in `context.damaged`. A load then reads those rows from the input again,
    and the last good night does without them.
    """
    if context.claim.options.reconcile:
        yield from _audit(context)
    warnings, summary = list(context.warnings), dict(context.summary)
    try:
        return (yield from plan(context))
    except DamagedFile as error:
        first = error
    context.warnings[:], context.summary = warnings, summary
    yield from _audit(context)
    if not any(first.fault in warning for warning in context.warnings):
        context.warnings.append(f"{first.fault} The run began again, without what it had worked out so far.")
    try:
        yield from plan(context)
    except DamagedFile as error:
        table = error.path.partition("/")[0]
        if error.path not in context.damaged:
            raise ReplenError(f"{error.fault} That is new since this run checked the store. Check its disk.") from None
        command = "`replen run`" if table in TABLES else "A run of all items"
        raise ReplenError(f"{error.fault} {command} makes {table} anew, or {_RESTORE}.") from None


def _audit(context: Context) -> Plan[None]:
    """Check every file that a run may read: the current tables, and the input that their results came from."""
    catalog = context.catalog
    current = catalog.current()
    bases = [each.bases[-1] for each in current.values() if each.bases]
    held = [*(each.inputs for each in bases), *filter(None, (catalog.accepted_since(each.run_id) for each in bases))]
    versions = [current, *map(catalog.versions, held)]
    files = dict.fromkeys(file for tables in versions for each in tables.values() for file in each.files)
    chunks = tuple(Chunk(Audit(catalog.store, file), label=file.table) for file in files)
    found: list[Audited] = yield Stage("checking the store", chunks, starts_afresh=True)
    context.damaged = {path: fault for each in found for path, fault in each.damaged.items()}
    if mended := [fault for each in found for fault in each.mended]:
        context.warnings.append(f"{_first_of(mended)} An index holds no rows of its own, so it was written anew.")
    _give_up_pulled_tables(context, current)
    if context.damaged:
        context.warnings.append(
            f"{_first_of(list(context.damaged.values()))} Where this run needs such rows, it reads them from the "
            "input again. The last good night is compared only as far as its files are sound."
        )


def _first_of(faults: list[str]) -> str:
    shown = 5
    return " ".join(faults[:shown]) + f" There are {len(faults) - shown:,} more like these." * (len(faults) > shown)


def _give_up_pulled_tables(context: Context, current: Mapping[str, Manifest]) -> None:
    """Empty each damaged table that this run's subjobs fill, so that they fetch all its rows again.

    That takes --reconcile, because the store may hold rows that the source has since dropped.
    """
    claim, settings = context.claim, context.claim.folder.settings
    for table, manifest in current.items():
        fault = next((context.damaged[file.path] for file in manifest.files if file.path in context.damaged), None)
        if not fault or not present_owners(settings, table, manifest):
            continue
        subjobs = subjobs_filling(settings, table)
        is_own = not set(subjobs).isdisjoint(claim.job.named("subjobs"))
        if is_own and claim.options.reconcile and not claim.options.dry_run:
            context.catalog.publish(context.lease, {table: Manifest()}, context.clock())
        elif is_own or claim.job.works_on_items:
            raise ReplenError(f"{fault} {_how_to_fetch(settings, subjobs)} fetches {table} again, or {_RESTORE}.")


def _how_to_fetch(settings: Settings, subjobs: list[str]) -> str:
    jobs = [name for name, job in settings.jobs.items() if not set(subjobs).isdisjoint(job.named("subjobs"))]
    return (
        " and ".join(f"`replen run {name} --reconcile`" for name in jobs) or f"A run of {subjobs[0]} with --reconcile"
    )
