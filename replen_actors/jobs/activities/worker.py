"""A worker: take the next activity, call its handler, and record the result with the next claim."""

import asyncio
import inspect
import json
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from typing import Any

from tenacity import Retrying, retry_if_exception_type, wait_fixed

from replen_actors.errors import describe
from replen_actors.jobs.activities import claims
from replen_actors.jobs.activities.claims import ActivityClaim, Ending
from replen_actors.jobs.activities.intake import as_json
from replen_actors.jobs.activities.sql import Sql, direct
from replen_actors.jobs.user_code import forget_edited_user_code, load_function
from replen_actors.queue.manager import new_owner
from replen_actors.settings.activities import Activity
from replen_actors.state.database import Database, DatabaseDown

logger = logging.getLogger(__name__)
_WATCH_SEC = 0.1
_RETRY_SEC = 0.5
# The table is often empty when PostgreSQL plans a query and full when it runs, so the planner must use indexes.
_SESSION = (
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off; "
    "SET idle_in_transaction_session_timeout = '10s'"
)
Handler = Callable[[ActivityClaim], Ending]


def _load_handler(folder: str, call: str) -> Handler:
    forget_edited_user_code()
    function = load_function(folder, call)
    try:
        wants_id = "activity_id" in inspect.signature(function).parameters
    except ValueError:  # a function written in C may have no signature
        wants_id = False

    def handle(claim: ActivityClaim) -> Ending:
        try:
            result: Any = function(json.loads(claim.payload), **({"activity_id": claim.id} if wants_id else {}))
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except BaseException as error:
            logger.exception("Activity %d failed in %s", claim.id, call)
            return Ending(error=describe(error))
        try:
            return Ending(None if result is None else as_json(result))
        except ValueError as error:
            return Ending(error=f"{call} ran, but what it returned is not JSON: {error}")

    return handle


class Worker:
    """Serves one kind of activity, for the service or for a job that drains them.

    It needs a `Database` and a process of its own, because it stops a handler by ending the process.
    """

    def __init__(self, database: Database, folder: str, kind: str, is_alive: Callable[[], None] = lambda: None) -> None:
        self.name = new_owner()
        self._database, self._folder, self._kind, self._is_alive = database, folder, kind, is_alive
        self._held: tuple[ActivityClaim, Ending] | None = None
        self._in_hand: tuple[ActivityClaim, float] | None = None
        """The claim whose handler is running, and since when."""

    def work(self, activity: Activity, for_sec: float, last_id: int = claims.LAST_ID) -> bool:
        """Serve activities until none is ready, and return False, or until `for_sec` has passed, and return True."""
        handle, until = _load_handler(self._folder, activity.call or ""), time.monotonic() + for_sec
        over = threading.Event()
        threading.Thread(target=self._keep_claim, args=(activity, over), daemon=True).start()
        try:
            # It waits out any outage of the database, so that a result in hand is not lost.
            for attempt in Retrying(retry=retry_if_exception_type(DatabaseDown), wait=wait_fixed(_RETRY_SEC)):
                with attempt, self._database.read() as connection, direct(connection) as sql, chdir(self._folder):
                    self._prepare(sql, was_cut_off=attempt.retry_state.attempt_number > 1)
                    has_more = self._serve(sql, handle, activity, until, last_id)
            return has_more
        finally:
            over.set()

    def _prepare(self, sql: Sql, was_cut_off: bool) -> None:
        if not sql.is_sqlite and not sql.connection.info.get("is_prepared"):
            with sql.transaction():
                sql.connection.exec_driver_sql(_SESSION)
            sql.connection.info["is_prepared"] = True
        if was_cut_off:
            with sql.transaction():
                claims.release_unheard(sql, self.name, self._held[0] if self._held else None)

    def _serve(self, sql: Sql, handle: Handler, activity: Activity, until: float, last_id: int) -> bool:
        while True:
            has_time, held = time.monotonic() < until, self._held
            with sql.transaction(is_patient=True):
                now = time.time()
                if held:
                    claims.end(sql, held[:1], held[1], now)
                claim = claims.pick(sql, self._kind, self.name, now, activity.lease_sec, last_id) if has_time else None
            self._held = None
            if claim is None:
                return not has_time
            self._in_hand = claim, time.monotonic()
            self._held = claim, handle(claim)
            self._in_hand = None

    def _keep_claim(self, activity: Activity, over: threading.Event) -> None:
        """Renew the running handler's claim, and end the process if it times out or the claim is lost."""
        renewed_at = 0.0
        while not over.wait(_WATCH_SEC):
            self._is_alive()
            if (in_hand := self._in_hand) is None:
                continue
            (claim, began_at), now = in_hand, time.monotonic()
            is_late = must_stop = 0 < activity.timeout_min * 60 < now - began_at
            if is_late or now - max(began_at, renewed_at) > activity.lease_sec / 4:
                why = f"it passed its timeout_min of {activity.timeout_min:g}" if is_late else None
                with suppress(DatabaseDown):
                    must_stop |= not claims.renew(self._database, claim, time.time() + activity.lease_sec, why)
                    renewed_at = now
            if must_stop and self._in_hand is in_hand:
                os._exit(1)  # otherwise it would go on working beside its own retry
