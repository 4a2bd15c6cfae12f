"""Whose rows a stored table holds: those of the input folder's files, or of the subjobs that fill it."""

from collections.abc import Mapping

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.ingest.files import Listing, list_input
from replen_actors.ingest.subjob_sources import owner_name, subjobs_filling
from replen_actors.settings.folder import FILE_NAME, Folder, Settings
from replen_actors.store.manifest import Manifest


def present_owners(settings: Settings, table: str, manifest: Manifest) -> list[str]:
    """The source names of the subjobs that have filled the table, and that the settings still send to it."""
    return [owner for owner in map(owner_name, subjobs_filling(settings, table)) if owner in manifest.sources]


def yet_to_run(settings: Settings, table: str, manifest: Manifest) -> list[str]:
    """The subjobs that are set to fill the table, but have not done so yet."""
    return [name for name in subjobs_filling(settings, table) if owner_name(name) not in manifest.sources]


def require_known_owners(folder: Folder, tables: Mapping[str, Manifest]) -> None:
    """Refuse to drop the rows of an unknown subjob while the settings file has a fault, as it may define it."""
    for table, manifest in tables.items() if folder.fault else ():
        present = present_owners(folder.settings, table, manifest)
        for name, source in manifest.sources.items():
            if source.is_subjob and name not in present:
                raise InputError(
                    f"{table} has rows of {name}, which this run was queued without. "
                    f"Only {FILE_NAME} can say whether they are to stay, and it has a fault: {folder.fault}"
                )


def input_listing(folder: Folder, tables: Mapping[str, Manifest]) -> Listing:
    """List the input folder. It may be missing if subjobs fill the store and no table has rows from its files."""
    place = Storage(folder.input)
    if folder.needs_input or place.exists():
        return list_input(place, folder.settings.reading)
    for table, manifest in tables.items():
        if not all(source.is_subjob for source in manifest.sources.values()):
            raise InputError(
                f"There is no input folder {place.uri}, but {table} has rows from its files. "
                "Put it back, or make an empty one if those rows are to go."
            )
    return Listing((), (), ())
