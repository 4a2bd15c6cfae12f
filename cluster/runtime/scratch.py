"""The temporary folder of a Ray that Replen starts. All of that Ray's processes start with it as their HOME."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_PARENT = Path("/tmp")  # Ray's socket paths must stay under 108 bytes, which a long TMPDIR would break
_PREFIX = "replen-"
_MARK = "locked-while-in-use"
"""A folder has this file only once its owner holds its lock. So one that has it and is not locked was abandoned."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder, which is removed afterwards. Those that killed commands have left are removed first."""
    for folder in _PARENT.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid() and (folder / _MARK).exists():
                with _locked(folder):
                    remove(folder)
    with _locked(folder := Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_PARENT))):
        (folder / _MARK).touch()
        try:
            yield folder
        finally:
            remove(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises `BlockingIOError` if another process holds the lock. A process that is killed lets go of it."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


def belongs_to(process: psutil.Process, folder: Path) -> bool:
    with suppress(psutil.Error):
        if process.environ().get("HOME") == str(folder):
            return process.pid != os.getpid()
        # Ray's agents overwrite their environment with their title, but they log to the folder.
        is_rays = process.name().startswith(("ray::", "ray-"))
        return is_rays and any(Path(file.path).is_relative_to(folder.resolve()) for file in process.open_files())
    return False


def remove(folder: Path) -> None:
    """End what is left of the folder's Ray, also the processes that have lost their parent, and delete the folder."""
    for process in psutil.process_iter():
        if belongs_to(process, folder):
            with suppress(psutil.NoSuchProcess):
                for each in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
    shutil.rmtree(folder, ignore_errors=True)
