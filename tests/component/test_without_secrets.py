"""An operator's shell lacks the variables that the service has."""

import json
import subprocess
import sys

import pytest

from replen_actors.errors import InputError
from replen_actors.settings.folder import Folder

SETTINGS = """
connections.erp.url = "${UNSET_ERP}"
subjobs.items = { from = { connection = "erp", table = "Item" }, to = { table = "items" } }
connections.out.url = "${UNSET_FOLDER}"
subjobs.orders = { from = "proposals", to = { connection = "out", table = "orders" } }  # only a folder takes this
users.planner.notify = "${UNSET_MAIL}"
jobs.nightly = { schedule = { cron = "0 2 * * *" }, notify = { to = "${UNSET_TEAMS}" } }
"""


def test_schedules_are_listed_without_secrets(tmp_path):
    (tmp_path / "replen.toml").write_text(SETTINGS)
    command = [sys.executable, "-m", "cluster", "schedules", "--json", "--dir", tmp_path]
    assert [each["job"] for each in json.loads(subprocess.check_output(command))["schedules"]] == ["nightly"]
    with pytest.raises(InputError, match="UNSET_ERP"):
        Folder.open(tmp_path)


@pytest.mark.parametrize(
    ("text", "named"),
    [('database = "${UNSET_STATE}"', "UNSET_STATE"), ("jobs = 1", "jobs"), ("jobs.a.schedul = 1", "schedul")],
)
def test_other_faults_are_still_refused(tmp_path, text, named):
    (tmp_path / "replen.toml").write_text(text)
    with pytest.raises(InputError, match=named):
        Folder.without_secrets(tmp_path)
