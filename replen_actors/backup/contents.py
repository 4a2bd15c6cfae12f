"""The list of a backup's files. It is written last, so a backup without it is half-made."""

from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError
from xxhash import xxh3_64

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError

CONTENTS, STATE = "backup.json", "state.backup"
"""Beside these two, a backup has the store's data files and indexes, under the paths that they have there."""
_Name = Annotated[str, Field(pattern=r"^(\w+/)*[\w-]+\.\w+$")]
_BLOCK_BYTES = 8 << 20


def checksum_of(source: Storage, name: str, copy_to: Storage | None = None) -> str:
    """Read a whole file for its checksum, and copy it on the way if `copy_to` is given."""
    checksum = xxh3_64()
    with source.open(name) as file, copy_to.create(name) if copy_to else nullcontext() as sink:
        while block := file.read(_BLOCK_BYTES):
            checksum.update(block)
            if sink is not None:
                sink.write(block)
    return checksum.hexdigest()


class Contents(BaseModel):
    """What `backup.json` holds."""

    form: Literal[1]
    made_at: datetime
    state_checksum: str
    checksums: dict[_Name, str]
    """Those of the store's files, by path."""

    @classmethod
    def checked(cls, path: Path) -> Self:
        """The contents of the backup in this folder, once every file has been found as it was written."""
        backup = Storage(str(path.resolve()))
        if not path.is_dir() or not backup.exists(CONTENTS):
            raise InputError(f"{path} has no {CONTENTS}, so it is no backup, or one that was never finished.")
        try:
            contents = cls.model_validate_json(backup.read(CONTENTS).to_pybytes())
        except ValidationError:
            raise InputError(f"{path / CONTENTS} is damaged, or was written by a later Replen.") from None
        for name, checksum in {STATE: contents.state_checksum, **contents.checksums}.items():
            if not backup.exists(name) or checksum_of(backup, name) != checksum:
                fault = "has changed" if backup.exists(name) else "is missing"
                raise InputError(f"The backup is damaged: {path / name} {fault}. Use another backup.")
        return contents
