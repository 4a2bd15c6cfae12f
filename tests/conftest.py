"""Fixtures that start real processes. See `tests/support/processes.py` for what they hand out."""

import os
import uuid

import psycopg
import pytest

from replen_actors.state.database import Database
from tests.support.processes import Folder
from tests.support.servers import postgresql

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # each of Ray's many processes would compile every module again


def _shares_a_service(test):
    return "_shared_service" in test.fixturenames


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Even an idle service takes a share of a core, so the tests that share one run in a row, on one worker."""
    items.sort(key=lambda test: not _shares_a_service(test))
    for test in items:
        test.add_marker(pytest.mark.xdist_group("served" if _shares_a_service(test) else test.module.__name__))


@pytest.fixture
def folder(tmp_path):
    """An empty Replen folder. A service started in it is stopped afterwards."""
    with Folder(tmp_path / "chain") as made:
        yield made


@pytest.fixture(scope="session")
def _services():
    """By kind of state database, the services that tests share."""
    services = {}
    yield services
    _stop(services)


@pytest.fixture(autouse=True)
def _no_idle_service(request, _services):
    if not _shares_a_service(request.node):
        _stop(_services)


def _stop(services):
    while services:
        services.popitem()[1].close()


@pytest.fixture
def _shared_service(request, _services, tmp_path_factory):
    def cleared(kind):
        if kind not in _services:
            database = request.getfixturevalue("new_postgresql_url")() if kind == "postgresql" else None
            _services[kind] = Folder(tmp_path_factory.mktemp("shared") / "chain", database)
            _services[kind].up()
        else:
            _services[kind].go_back()
        _services[kind].clear()
        return _services[kind]

    return cleared


@pytest.fixture
def served(_shared_service):
    """A folder whose service is up, so that a run takes a fraction of a second.

    Its input and settings start empty, but its store has the history of earlier tests.
    """
    return _shared_service("sqlite")


@pytest.fixture(params=["sqlite", "postgresql"])
def served_on_both(request, _shared_service):
    """Like `served`, once for each kind of state database."""
    return _shared_service(request.param)


@pytest.fixture(scope="session")
def new_postgresql_url():
    """A function that makes an empty database on one shared server."""
    with postgresql("sesame") as port:

        def create():
            name = f"t{uuid.uuid4().hex}"
            with psycopg.connect(f"postgresql://replen:sesame@127.0.0.1:{port}/postgres", autocommit=True) as server:
                server.execute(f"CREATE DATABASE {name}")
            return f"postgresql+psycopg://replen:sesame@127.0.0.1:{port}/{name}"

        yield create


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/state.db"
    return request.getfixturevalue("new_postgresql_url")()


@pytest.fixture
def database(database_url):
    """An empty state database of each kind, for tests that need no Ray."""
    made = Database(database_url)
    yield made
    made.close()
