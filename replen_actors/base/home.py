"""The `.replen` subfolder of a Replen folder. It holds files that only the folder's owner may read."""

from pathlib import Path


def home_of(folder: Path) -> Path:
    return folder / ".replen"


def make_home(folder: Path) -> Path:
    home = home_of(folder)
    home.mkdir(mode=0o700, exist_ok=True)
    (home / ".gitignore").write_text("*\n")
    return home
