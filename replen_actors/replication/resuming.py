"""Decides whether a subjob may go on from its checkpoint, and from where."""

import logging
from dataclasses import replace

from replen_actors.errors import InputError
from replen_actors.replication.checkpoint import LOWEST, Checkpoint
from replen_actors.replication.tasks import Surveyed
from replen_actors.replication.work import Work
from replen_actors.settings.replication import Subjob

logger = logging.getLogger(__name__)


def starting_point(work: Work, surveyed: Surveyed, is_asked: bool) -> tuple[Checkpoint, bool]:
    """The checkpoint to go on from, and whether to reconcile. `is_asked` is the run's --reconcile."""
    before, today, subjob = surveyed.before, surveyed.now, work.subjob
    target = work.target.capabilities
    # The store knows which rows are this subjob's, so it can safely follow changed settings without being asked.
    reconciles = is_asked or (target.is_committed_by_master and before.layout not in ("", today.layout))
    if not reconciles and before.origin not in ("", today.origin) and not subjob.mirrors(target.can_update_rows):
        raise InputError(
            f"connection {subjob.source.connection} has another address or company than at the last run, so its "
            "rows might be mixed with those of another source. To replace them, run with --reconcile."
        )
    has_fallen = _has_fallen(subjob, before, today)
    if has_fallen and not is_asked:
        raise InputError(
            f"the counter {today.counted} has fallen from {before.counter:,} to {today.counter or 0:,}, as it "
            "does after a restore. If the source is right, run with --reconcile."
        )
    if reconciles:
        logger.info("Subjob %s reconciles, as %s", work.name, "it was asked to" if is_asked else "its settings changed")
    else:
        _refuse_outdated_checkpoint(work, surveyed)
    # A log that was emptied may count from the start again, but not beside the copy of its earlier rows.
    is_emptied = today.counter is None and before.counter != LOWEST and (reconciles or not subjob.move_actions)
    starts_anew = before.counted != today.counted or (subjob.actions_table and (has_fallen or is_emptied))
    return replace(before, counter=None, gaps=()) if starts_anew else before, reconciles


def new_field_warnings(work: Work, surveyed: Surveyed) -> list[str]:
    """Warn of newly sent fields. Rows behind the counter are not sent again, so they lack those."""
    before, today = surveyed.before, surveyed.now
    new = [name for name in today.fields if name not in before.fields]
    if not (new and before.fields and today.counted):
        return []
    return [
        f"Subjob {work.name} now also sends {', '.join(new)}, which the rows that it sent before lack. "
        "To fill them in, run its job once with --reconcile."
    ]


def _has_fallen(subjob: Subjob, before: Checkpoint, today: Checkpoint) -> bool:
    if before.counted != today.counted or before.counter is None:
        return False
    if today.counter is None:  # a log may be emptied
        return before.counter > LOWEST and not subjob.actions_table
    return before.counter > today.counter


def _refuse_outdated_checkpoint(work: Work, surveyed: Surveyed) -> None:
    """Refuse a checkpoint from which the subjob would lose fields, lose rows, or send rows twice."""
    before, today, subjob = surveyed.before, surveyed.now, work.subjob
    if before.layout == today.layout and (gone := [name for name in before.fields if name not in today.fields]):
        raise InputError(
            f"the field {gone[0]} was sent before, and now source or target lacks it. "
            "If it was renamed, map it with `fields`. To go on without it, run with --reconcile."
        )
    if not (before.token and today.counted):
        return
    if before.counted == today.counted and surveyed.lacking:
        raise InputError(
            f"the target has no table {surveyed.lacking[0]}, which would get only the rows past the counter. "
            "To send them all, run with --reconcile."
        )
    if before.counted == today.counted and before.chosen not in ("", today.chosen):
        raise InputError(
            "its tables or filters have changed, and only the rows past the counter would follow them. "
            "To send them all, run with --reconcile."
        )
    knows_rows = subjob.mark_sent or (subjob.key and work.target.capabilities.can_update_rows)
    if before.counted != today.counted and not knows_rows:
        raise InputError(
            f"its counter is now {today.counted}, so the rows that were sent before would be added again. "
            "To replace them, run with --reconcile."
        )
