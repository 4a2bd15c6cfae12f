"""The two ways in which a user starts its held queue entries: a listener, and a call to the web service."""

import time
from contextlib import suppress

import ray

from replen_actors.actors.process import prepare_process
from replen_actors.auth.tokens import token_of
from replen_actors.errors import ReplenError
from replen_actors.queue import slots
from replen_actors.queue.manager import Claim
from replen_actors.queue.timetable import next_time
from replen_actors.state.database import Database, DatabaseDown
from replen_actors.state.lease import LeaseLost

_LISTEN_SEC = 0.1
_CALL_SEC = 30


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)
class Listener:
    """Starts one user's held entries for the length of one run."""

    def __init__(self, user: str) -> None:
        prepare_process()
        self._user = user

    def __repr__(self) -> str:
        return f"listener {self._user}"

    def listen(self, claim: Claim, database_url: str) -> str | None:
        return listen(claim, Database(database_url), self._user)


def listen(claim: Claim, database: Database, user: str) -> str | None:
    """Start the user's entries for as long as the run lasts. Returns why it cannot, if so."""
    settings = claim.folder.settings
    schedule = found.listen if (found := settings.users.get(user)) else None
    anchor = claim.started_at // 86_400 * 86_400  # so that a day's runs share their times

    def next_look() -> float | None:
        return next_time(schedule, settings.time_zone, anchor, time.time()) if schedule else time.time()

    due = next_look()
    with suppress(LeaseLost):
        while True:
            with suppress(DatabaseDown):
                claim.lease_in(database).check()
                if due is None and slots.is_held(database, claim.run_id, user):
                    return f"The `listen` schedule of user {user} has ended, so nothing would start its entries."
                if due is not None and time.time() >= due:
                    slots.start(database, claim.run_id, user)
                    due = next_look()
            time.sleep(_LISTEN_SEC)
    return None


def call_start_endpoint(service_url: str, claim: Claim, database: Database, linked_job: str, user: str) -> None:
    """Start a linked job's held entry through the API, with its user's token."""
    import httpx

    headers = {"Authorization": f"Bearer {token_of(user, claim.folder, database)}"}
    url = f"{service_url}/api/v1/queue/{slots.entry_id(claim.run_id, linked_job)}/start"
    # The service is on this node, so a proxy from the environment must not be asked.
    answer = httpx.post(url, headers=headers, timeout=_CALL_SEC, trust_env=False)
    if not answer.is_success:
        raise ReplenError(f"the start endpoint answered {answer.status_code} to user {user}: {answer.text[:300]}")
