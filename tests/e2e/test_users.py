"""The commands for users."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from replen_actors.state.database import Database
from replen_actors.state.schema import users
from tests.support.issuer import CLIENT, Issuer


def test_users_are_added_listed_and_removed_without_the_service(folder):
    with closing(Issuer()) as issuer:
        folder.settings(issuer.settings() + "[users.anna]")
    address = "json://anna:hunter2@127.0.0.1:9/"
    added = folder.json("users", "add", "anna", "--notify", address)
    listed = folder.json("users", "list")
    assert [(user["name"], user["kind"], user["client_id"]) for user in listed] == [
        ("anna", "local", added["client_id"]),
        ("erp", "entra", CLIENT),
    ]
    refused = folder.replen("users", "add", "ben", "--notify", "nope://hunter2", status=2).stderr
    assert "--notify" in refused
    assert "hunter2" not in f"{added}{listed}{refused}"
    with closing(Database(f"sqlite:///{folder.store}/state.db")) as database, database.read() as connection:
        assert connection.scalars(sa.select(users.c.notify)).all() == [address]
    assert "Entra ID user" in folder.replen("users", "add", "erp", status=2).stderr
    assert "replen.toml" in folder.replen("users", "remove", "erp", status=2).stderr
    assert "replen up" in folder.replen("users", "test", status=1).stderr


def test_users_are_tested_against_the_service(served):
    with closing(Issuer()) as issuer:
        served.settings(issuer.settings())
        name = served.json("users", "add", "tested")["name"]
        results = {each["name"]: each["ok"] for each in served.json("users", "test")}
        assert results.items() >= {("erp", True), ("replen", True), (name, True)}
        served.settings(issuer.settings(secret="hunter2"))
        shown = served.replen("users", "test", "erp", status=1).stdout
        assert "AADSTS7000215" in shown
        assert "hunter2" not in shown
        served.settings("")


@pytest.mark.parametrize("fault", ["keep_dais = 3", "keep_days = ", "[jobs\nstore = 'other'"])
def test_a_user_is_removed_while_the_settings_have_a_fault(folder, fault):
    folder.settings("store = 'kept'")
    folder.json("users", "add", "anna")
    folder.settings(f"# store = 'old'\nstore = 'kept'\n{fault}")
    assert "replen.toml" in folder.replen("users", "remove", "anna").stderr
    folder.settings("store = 'kept'")
    assert folder.json("users", "list") == []


def test_nobody_is_removed_from_a_database_that_the_service_does_not_use(served):
    served.settings("store = 'moved'")
    served.json("users", "add", "elsewhere")
    assert "another state database" in served.replen("users", "remove", "elsewhere", status=2).stderr
