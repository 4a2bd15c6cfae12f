"""A folder of files, on a disk or in an object store."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.fs as pafs

from replen_actors.errors import DiskFull, InputError

ROOM_TO_LEAVE = 4 << 20
"""In bytes. SQLite lets its write-ahead log grow to this size."""


@cache
def _connect(uri: str) -> tuple[pafs.FileSystem, str]:
    if "://" not in uri:
        return pafs.LocalFileSystem(), uri
    parts, env = urlsplit(uri), os.environ
    path = parts.netloc + parts.path
    if parts.scheme == "s3":
        # Without a region the SDK would ask the cloud's metadata service for one.
        return pafs.S3FileSystem(region=_s3_region(), endpoint_override=env.get("AWS_ENDPOINT_URL")), path
    if parts.scheme == "az" and "AZURE_STORAGE_ACCOUNT_NAME" in env:
        key = env.get("AZURE_STORAGE_ACCOUNT_KEY")
        return pafs.AzureFileSystem(env["AZURE_STORAGE_ACCOUNT_NAME"], account_key=key), path
    raise InputError(
        f"Cannot open {uri}: use a path, s3://bucket/path, or az://container/path with AZURE_STORAGE_ACCOUNT_NAME set."
    )


def _s3_region() -> str:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"


@dataclass(frozen=True)
class Storage:
    """A local path, or an `s3://` or `az://` address. The input folder and the store are both reached through this.

    Files are named relative to it, with `/`. It holds no connection, so a task can carry it to another process.
    """

    uri: str

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    @property
    def delta_options(self) -> dict[str, str]:
        """The storage options that the `deltalake` library needs to reach this folder."""
        if not self.uri.startswith("s3://"):
            return {}
        plain_http = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
        return {"AWS_REGION": _s3_region(), "AWS_ALLOW_HTTP": str(plain_http).lower()}

    def _locate(self, name: str) -> tuple[pafs.FileSystem, str]:
        filesystem, root = _connect(self.uri)
        return filesystem, f"{root}/{name}" if name else root

    def exists(self, name: str = "") -> bool:
        filesystem, path = self._locate(name)
        return filesystem.get_file_info(path).type != pafs.FileType.NotFound

    def list(self, folder: str = "") -> list[str]:
        """The names of all files in and below `folder`, relative to it."""
        filesystem, path = self._locate(folder)
        found = filesystem.get_file_info(pafs.FileSelector(path, allow_not_found=True, recursive=True))
        return sorted(info.path[len(path) + 1 :] for info in found if info.type != pafs.FileType.Directory)

    def stamp(self, name: str) -> str:
        """A value that changes whenever the file does, even if a copy keeps its size and modification time."""
        if self.is_local:
            stat = os.stat(self._locate(name)[1])
            return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"
        with self.open(name) as file:
            return f"{file.size()}:{file.metadata()['ETag'].decode()}"

    def modified_at(self, name: str) -> float:
        filesystem, path = self._locate(name)
        return float(filesystem.get_file_info(path).mtime_ns / 1e9)

    def open(self, name: str) -> pa.NativeFile:
        filesystem, path = self._locate(name)
        return filesystem.open_input_file(path)

    def map(self, name: str) -> pa.NativeFile:
        """Open an immutable file. A local one is memory-mapped, so that reading it copies nothing."""
        return pa.memory_map(self._locate(name)[1]) if self.is_local else self.open(name)

    def read(self, name: str) -> pa.Buffer:
        with self.open(name) as file:
            return file.read_buffer()

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        """Open a new file for writing. It is safely on disk once the block ends, and is deleted if the block fails."""
        filesystem, path = self._locate(name)
        try:
            if self.is_local:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            with filesystem.open_output_stream(path, compression=None, buffer_size=1 << 20) as sink:
                yield sink
            self.sync(name)
            self.require_room()
        except BaseException as error:
            with suppress(OSError):  # a half-written file must not keep a full disk full
                self.delete(name)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise self._disk_full() from None
            raise

    def require_room(self) -> None:
        """Refuse to use the last of a local disk, which the state database needs to record how a run ended."""
        if self.is_local and self.exists() and shutil.disk_usage(self.uri).free < ROOM_TO_LEAVE:
            raise self._disk_full()

    def _disk_full(self) -> DiskFull:
        return DiskFull(f"Cannot write to {self.uri}: its disk is full, or nearly. Free some space, and run again.")

    def sync(self, name: str) -> None:
        """Flush a local file and its folder's entry to the disk."""
        if self.is_local:
            path = self._locate(name)[1]
            for target in (path, os.path.dirname(path)):
                descriptor = os.open(target, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def move(self, name: str, new_name: str) -> None:
        """Rename a file atomically: readers of `new_name` see either the old file or the whole new one."""
        (filesystem, path), new_path = self._locate(name), self._locate(new_name)[1]
        if self.is_local:
            os.makedirs(os.path.dirname(new_path), exist_ok=True)
            os.replace(path, new_path)
            self.sync(new_name)
        else:
            filesystem.copy_file(path, new_path)
            filesystem.delete_file(path)

    def delete(self, name: str) -> None:
        filesystem, path = self._locate(name)
        with suppress(FileNotFoundError):
            filesystem.delete_file(path)
