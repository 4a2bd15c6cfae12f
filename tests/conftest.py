"""Fixtures that start real processes. See `tests/processes.py` for what they hand out."""

import pytest

from tests.processes import Folder


@pytest.fixture
def folder(tmp_path):
    """An empty Replen folder. A service started in it is stopped afterwards."""
    with Folder(tmp_path / "chain") as made:
        yield made


@pytest.fixture(scope="session")
def _shared_service(tmp_path_factory):
    with Folder(tmp_path_factory.mktemp("shared") / "chain") as made:
        made.up()
        yield made


@pytest.fixture
def served(_shared_service):
    """A folder whose service is up, so that a run takes a fraction of a second.

    Its input and settings start empty, but its store has the history of earlier tests.
    """
    _shared_service.clear()
    return _shared_service
