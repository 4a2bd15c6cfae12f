"""Checksums that cover every byte of a data file.

A file is written in sections, such as a row group or the footer, and its manifest has a checksum for each. A reader
checks just the sections that it uses. Parquet's own checksums would leave out page headers and the footer.
"""

import errno
import io
import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from xxhash import xxh3_64, xxh3_64_intdigest

from replen_actors.base.storage import Storage
from replen_actors.errors import DamagedFile
from replen_actors.store.manifest import DataFile, Section

CHANGED = "has changed since it was written"
FOOTER = -1
"""The number of a file's last section."""


class SectionWriter(io.RawIOBase):
    """Passes bytes on to a file, and notes the end and the checksum of each section."""

    def __init__(self, sink: pa.NativeFile) -> None:
        self._sink, self._hash = sink, xxh3_64()
        self.sections: list[Section] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._hash.update(data)
        return int(self._sink.write(data))

    def end_section(self) -> None:
        self.sections.append((self._sink.tell(), self._hash.intdigest()))
        self._hash.reset()


def damaged(store: Storage, path: str, fault: str) -> DamagedFile:
    return DamagedFile(path, f"The stored file {store.uri}/{path} {fault}.")


@contextmanager
def naming_damage(store: Storage, path: str) -> Iterator[None]:
    """Name the file if it is missing, or if its bytes make no sense."""
    try:
        yield
    except FileNotFoundError:
        raise damaged(store, path, "is missing") from None
    except (pa.ArrowInvalid, UnicodeDecodeError, OSError) as error:
        # Arrow reports some bad bytes as an OSError with no number. From an object store, that may be an outage.
        if isinstance(error, OSError) and not (store.is_local and error.errno in (None, errno.EIO)):
            raise
        raise damaged(store, path, f"cannot be read ({error})") from None


@contextmanager
def open_checked(store: Storage, file: DataFile, sections: Iterable[int]) -> Iterator[pa.NativeFile]:
    """Open a data file, after checking the sections with these numbers. The caller must read no others."""
    with naming_damage(store, file.path), store.map(file.path) as source:
        if source.size() != file.size_bytes:
            raise damaged(store, file.path, f"has {source.size():,} bytes instead of {file.size_bytes:,}")
        if not file.sections:
            yield source
            return
        # What is fetched from an object store is kept at its place in an empty image, so that it is fetched only once.
        image = None if store.is_local else mmap.mmap(-1, file.size_bytes)
        for number in sorted({each % len(file.sections) for each in sections}):
            start, (end, checksum) = file.sections[number - 1][0] if number else 0, file.sections[number]
            source.seek(start)
            data = source.read_buffer(end - start)
            if xxh3_64_intdigest(data) != checksum:
                raise damaged(store, file.path, CHANGED)
            if image is not None:
                image[start:end] = data
        yield source if image is None else pa.BufferReader(pa.py_buffer(image))
