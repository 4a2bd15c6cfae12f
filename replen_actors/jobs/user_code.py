"""Load and call a user's function from the folder."""

import importlib
import os
import sys
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from replen_actors.base.tasks import Progress
from replen_actors.errors import DamagedFile, DoubtfulInput, InputError, ReplenError, describe

_folders: set[str] = set()
_stamps: dict[str, tuple[int, ...]] = {}
"""The size, change time and inode that each of the user's files had when it was first seen."""


def _user_modules() -> dict[str, str]:
    """The file of each module that was imported from a folder itself, and not from a virtual environment in it."""
    found, starts = {}, tuple(_folders)
    for name, module in list(sys.modules.items()) if _folders else ():
        file = getattr(module, "__dict__", {}).get("__file__")
        if not file or not file.startswith(starts) or (top := name.partition(".")[0]) == __name__.partition(".")[0]:
            continue
        if any(file.startswith((f"{folder}/{top}/", f"{folder}/{top}.")) for folder in _folders):
            found[name] = file
    return found


def _stamp(file: str) -> tuple[int, ...]:
    try:
        stat = os.stat(file)
    except OSError:
        return ()
    return stat.st_size, stat.st_ctime_ns, stat.st_ino


def forget_user_code() -> None:
    """Make the next call import the folder's modules afresh, as they may have been edited."""
    for name in _user_modules():
        del sys.modules[name]
    _stamps.clear()
    importlib.invalidate_caches()


def forget_edited_user_code() -> None:
    """`forget_user_code` only after an edit, so that modules keep their connections and caches."""
    if any(_stamps.setdefault(file, stamp := _stamp(file)) != stamp for file in _user_modules().values()):
        forget_user_code()


def load_function(folder: str, call: str) -> Callable[..., Any]:
    """Import `module:function` from the folder. Any failure is bad input, as trying again cannot help."""
    module_name, _, function_name = call.partition(":")
    if folder not in _folders:
        _folders.add(folder)
        sys.path.insert(0, folder)
        # Cached bytecode goes unnoticed as stale after an edit of equal size within the same second.
        sys.dont_write_bytecode = True
    is_new = module_name not in sys.modules
    try:
        if is_new:
            importlib.invalidate_caches()
        with chdir(folder):
            function: Callable[..., Any] = getattr(importlib.import_module(module_name), function_name)
    except (Exception, SystemExit) as error:
        hint = "" if Path(folder).is_dir() else " This node cannot see that folder."
        raise InputError(f"Cannot load {call} from {folder}: {describe(error)}.{hint}") from None
    finally:
        for file in _user_modules().values() if is_new else ():
            _stamps.setdefault(file, _stamp(file))
    if not callable(function):
        raise InputError(f"Cannot load {call} from {folder}: it is not a function.")
    return function


@dataclass(frozen=True)
class CallFunction:
    """The task of a Python job: one call of the user's function, with the folder as working directory."""

    folder: str
    call: str
    args: dict[str, Any]
    items: tuple[str, ...] | None

    def run(self, progress: Progress) -> None:
        function = load_function(self.folder, self.call)
        try:
            with chdir(self.folder):
                function(*([] if self.items is None else [list(self.items)]), **self.args)
        except DamagedFile as error:  # the run no longer holds the store, so it must not set about a repair
            raise ReplenError(str(error)) from None
        except DoubtfulInput as error:  # the function's own call of calculate() would not hear of an acceptance
            raise InputError(str(error)) from None
