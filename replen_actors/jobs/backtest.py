"""The plan of a back-test."""

from dataclasses import replace

from replen_actors.base.tasks import Plan
from replen_actors.engine.context import Context
from replen_actors.errors import InputError
from replen_actors.jobs.calculate import OnRay
from replen_actors.jobs.calculation_tasks import StoredOutput
from replen_actors.jobs.items import all_items, items_in
from replen_actors.jobs.last_good_night import overview_of
from replen_actors.jobs.load import load
from replen_actors.planning.backtest.plan import plan_replay, plan_trial
from replen_actors.settings.jobs import BacktestJob
from replen_actors.store.index import Workload

CHUNK_ROWS = 2_000_000
"""Each night has a cost of its own in every chunk, so chunks are no smaller than this."""


def backtest(context: Context) -> Plan[None]:
    """It publishes nothing, not even the input that it loads: only a run that the guards have passed may do that."""
    claim, store = context.claim, context.catalog.store
    options = context.job_as(BacktestJob).options(claim.options.args)
    settings = options.applied_to(claim.folder.settings)
    loaded = yield from load(context, needs_ledger=True)
    if not (chosen := items_in(context, loaded.inputs)).rows:
        raise InputError(f"No item in the input matches the filter {claim.options.items}.")
    site = OnRay(context, loaded.inputs, all_items(context, loaded.inputs), StoredOutput(store))
    overview = overview_of(store, loaded.inputs, checks_codes=False)
    trial = yield from plan_trial(site, overview, settings, options, settings.today(claim.started_at))
    # About half of a replay's time goes by an item's entries, and half by its SKUs, of which most items have as many.
    weights = (chosen.work.rows + chosen.rows // len(chosen.work.rows) + 1) // 2
    chosen = replace(chosen, work=Workload(chosen.work.items, weights))
    context.summary["backtest"] = yield from plan_replay(replace(site, work=chosen, least_rows=CHUNK_ROWS), trial)
