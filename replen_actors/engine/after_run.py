"""Decides whether a run that has ended cleans up the store."""

from replen_actors.engine.context import Context
from replen_actors.errors import InputError
from replen_actors.store import clean_up
from replen_actors.store.catalog import check_store


def tidy_up(context: Context) -> None:
    """Remove what the store no longer needs. The runner calls this while the run still holds the store."""
    claim, catalog, now = context.claim, context.catalog, context.clock()
    # A run of a few items that got as far as publishing must stay quick, and leaves little behind.
    if claim.options.items and "tables" in context.summary:
        with catalog.database.read() as connection:
            if len(clean_up.spare_partial(connection, now)) < clean_up.KEEP_PARTIAL:
                return
    try:
        check_store(catalog.store, catalog.database.id)
    except InputError:  # every file of another database's store would look like a stray one
        return
    clean_up.tidy(context.lease, catalog.store, claim.folder.settings.keep_days, now)
