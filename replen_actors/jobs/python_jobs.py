"""Call a user's function from the folder."""

import importlib
import sys
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from replen_actors.errors import InputError
from replen_actors.tasks import Progress

_folders: set[str] = set()


def forget_user_code() -> None:
    """Make the next call import the folder's modules afresh, as they may have been edited."""
    for name, module in list(sys.modules.items()) if _folders else ():
        top = name.partition(".")[0]
        file = module and vars(module).get("__file__")
        # Only what was imported from the folder itself: it may also hold a virtual environment.
        own = file and any(file.startswith((f"{folder}/{top}/", f"{folder}/{top}.")) for folder in _folders)
        if own and top != __name__.partition(".")[0]:
            del sys.modules[name]
    importlib.invalidate_caches()


@dataclass(frozen=True)
class CallFunction:
    folder: str
    call: str
    args: dict[str, Any]
    items: tuple[str, ...] | None

    def run(self, progress: Progress) -> None:
        module_name, _, function_name = self.call.partition(":")
        if self.folder not in _folders:
            _folders.add(self.folder)
            sys.path.insert(0, self.folder)
            # Cached bytecode goes unnoticed as stale after an edit of equal size within the same second.
            sys.dont_write_bytecode = True
        try:
            function = getattr(importlib.import_module(module_name), function_name)
        except (ImportError, SyntaxError, AttributeError) as error:
            hint = "" if Path(self.folder).is_dir() else " This node cannot see that folder."
            raise InputError(f"Cannot load {self.call} from {self.folder}: {error}.{hint}") from None
        with chdir(self.folder):
            function(*([] if self.items is None else [list(self.items)]), **self.args)
