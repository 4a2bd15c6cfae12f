"""Identifies the version of the source code that is running."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def code_version() -> str:
    """Differs whenever the library's source does, so that old actors and old chunks are not reused."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]
