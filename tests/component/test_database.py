import sqlite3
from threading import Timer

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from replen_actors import InputError
from replen_actors.jobs.activities import schema  # noqa: F401  (it adds its tables to the metadata)
from replen_actors.state.database import Database
from replen_actors.state.schema import metadata


def test_the_migrations_build_the_schema_that_the_code_uses(tmp_path):
    with Database(f"sqlite:///{tmp_path}/state.db").read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_of_a_later_release_is_refused(tmp_path):
    url = f"sqlite:///{tmp_path}/state.db"
    with Database(url).write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="later Replen"):
        Database(url)


def test_a_writer_waits_for_sqlites_lock_and_leaves_readers_their_wait(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/state.db")
    other = sqlite3.connect(tmp_path / "state.db", check_same_thread=False)
    other.execute("UPDATE alembic_version SET version_num = 'held'")
    Timer(0.1, other.commit).start()
    with database.write() as connection:
        assert connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == "held"
        assert connection.exec_driver_sql("PRAGMA busy_timeout").scalar() == 30_000
