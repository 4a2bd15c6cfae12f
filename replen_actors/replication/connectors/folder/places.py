"""Where in a folder a table's name points."""

import os
from dataclasses import dataclass

from replen_actors.errors import InputError
from replen_actors.ingest.files import ENDINGS, is_hidden, name_parts
from replen_actors.tables.inputs import simplify


@dataclass(frozen=True)
class TablePlace:
    """The path of a table inside a folder, split from its file ending."""

    stem: str
    """The path of the table's folder, and of its file without the ending."""
    ending: str

    def __str__(self) -> str:
        return self.stem + self.ending

    @property
    def parent(self) -> str:
        return self.stem.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.stem.rpartition("/")[2]


def split_ending(path: str) -> TablePlace:
    """Split off the ending of a known format. Any other dot is part of the table's name."""
    stem, ending, _ = name_parts(path)
    end = path.rfind("/") + 1 + len(stem) if ending in ENDINGS else len(path)
    return TablePlace(path[:end], path[end:])


def table_place(table: str) -> TablePlace:
    steps = table.split("/")
    if not all(steps) or any(step.startswith(".") for step in steps) or is_hidden(table) or {"\\", "\0"} & {*table}:
        raise InputError(
            f"{table!r} cannot name a table in a folder. Give a path inside it, in which no step starts with . or _."
        )
    return split_ending(table)


def overlap(one: str, other: str) -> bool:
    """Whether the files of one table could be taken for the other's. Both are whole paths."""

    def steps(place: str) -> list[str]:
        path = split_ending(place).stem
        *folders, name = (path if "://" in path else os.path.realpath(path)).split("/")
        return [*folders, simplify(name)]

    (*above, name), longer = sorted((steps(one), steps(other)), key=len)
    return longer[: len(above)] == above and simplify(longer[len(above)]) == name
