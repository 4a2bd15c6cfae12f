"""Settings for tests that need no `replen.toml` where they work."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from replen_actors.settings.folder import FILE_NAME, Folder


def with_text(path, text):
    with TemporaryDirectory() as scratch:
        Path(scratch, FILE_NAME).write_text(text)
        return replace(Folder.open(Path(scratch)), path=path.resolve())
