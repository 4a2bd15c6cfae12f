"""What the input folder's listing shows before any file is read."""

from collections.abc import Collection, Iterator

from replen_actors.base.storage import Storage
from replen_actors.ingest.files import Listing
from replen_actors.planning.guards.findings import Finding
from replen_actors.tables.inputs import HISTORIES, TABLES

OLDER_DAYS = 2


def file_findings(folder: Storage, listing: Listing, filled: Collection[str]) -> Iterator[Finding]:
    """`filled` are the tables that subjobs fill."""
    for name, table in listing.unfinished:
        if table not in filled and not any(file.table == table for file in listing.files):
            yield Finding(
                f"{name} is still being written, and there is no other {table}. Wait until it is whole.", stops=True
            )
    snapshots = [
        file for file in listing.files if TABLES[file.table].has_document_lines or file.table == "unposted_sales"
    ]
    written = [folder.modified_at(file.name) for file in listing.files if snapshots and file.table in HISTORIES]
    for file in snapshots if written else ():
        if (days := int((max(written) - folder.modified_at(file.name)) / 86_400)) >= OLDER_DAYS:
            yield Finding(
                f"{file.source} is {days} days older than the ledger. What was posted since would count twice."
            )
