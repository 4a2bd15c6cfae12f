"""The API without the service, as a run that needs the start endpoint has it."""

import subprocess
import sys

from tests.support.processes import wait_for

SCRIPT = """
import os
from pathlib import Path
from cluster.runtime import ray_setup

ray_setup.prepare_environment(own_head=True)
import httpx
from ray import serve
from replen_actors.state.database import Database
from replen_actors.auth.tokens import token_of
from replen_actors.settings.folder import Folder
from serve.app import api_only

folder = Folder.open(Path(os.environ["REPLEN_DIR"]))
token = {"Authorization": f"Bearer {token_of('replen', folder, Database(folder.database_url))}"}

def ask(url, headers):
    print(httpx.get(f"{url}/api/v1/runs", headers=headers, trust_env=False).status_code)

with ray_setup.own_head(log_to_driver=False), api_only(folder.path, folder.database_url) as first:
    with api_only(folder.path, folder.database_url) as second:  # Serve is running already
        ask(second, token)
        ask(second, {})
    print(len(serve.status().applications))
    ask(first, token)
"""


def test_it_starts_serve_or_joins_it_and_removes_only_its_own_app(folder):
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=folder.env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["200", "401", "1", "200"]), done.stderr
    assert done.stderr == ""
    wait_for(lambda: not folder.processes(), 10)
