"""Sends requests to Business Central: signs in, limits how many run at once, and retries transient failures."""

import fcntl
import hashlib
import json
import logging
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from urllib.parse import urljoin, urlsplit

import httpx
import tenacity

from replen_actors.auth.entra_client import AuthorityDown, Token, request_token
from replen_actors.errors import InputError, ReplenError
from replen_actors.settings.users import is_loopback

logger = logging.getLogger(__name__)
SCOPE = "https://api.businesscentral.dynamics.com/.default"
AT_ONCE = 5
PAGE_ROWS = 20_000
_RENEW_SEC = 120
_TOO_MUCH, _PASSING = (408, 504), (429, 500, 502, 503)
_ADVICE = {
    401: "Enable the client id on Business Central's page Microsoft Entra Applications, and check the tenant.",
    403: "Give the application a permission set that reads this table, on the page Microsoft Entra Applications.",
    404: "Check the tenant, environment and company in the connection.",
}
T = TypeVar("T")
_tokens: dict["ODataClient", Token] = {}


class Refused(InputError):
    """The service does not take this request as it is written."""


@dataclass(eq=False)
class _Transient(Exception):
    """A failure that another try may not meet."""

    why: str
    retry_after_sec: float = 0


@dataclass(eq=False)
class CutShort(_Transient):
    """The body of an answer is incomplete."""

    why: str = "its answer was cut short, or is not OData"


def require_safe(url: str, setting: str) -> None:
    try:
        parts = urlsplit(url)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
        is_safe = is_private and parts.port != 0 and "@" not in parts.netloc and bool(httpx.URL(url).host)
    except (ValueError, httpx.InvalidURL):
        is_safe = False
    if not is_safe:
        raise InputError(f"{setting} must be an https:// address with no password in it, as it is sent a secret.")


@cache
def _http() -> httpx.Client:
    return httpx.Client(timeout=httpx.Timeout(300, connect=20), follow_redirects=False)


@dataclass
class _PageSize:
    """How many rows to ask for in a page. It shrinks when the service times out, and stays so for later pages."""

    rows: int = PAGE_ROWS

    def shrink_if(self, has_timed_out: bool) -> None:
        self.rows = max(self.rows // 4, 1) if has_timed_out else self.rows


@dataclass(frozen=True)
class ODataClient:
    """The HTTP client of one connection. It sends its token only to the connection's own host."""

    connection: str
    host: str
    authority: str
    tenant: str
    client_id: str
    secret: str = field(repr=False)
    first_wait_sec: float = 0.5
    """Each further wait for the same page is twice as long."""
    tries: int = 8
    patience_sec: float = 480
    """How long to keep retrying one page. Even with a slow last answer, the linked job does not count as stalled."""

    def pages(self, address: str, parse: Callable[[bytes], tuple[T, str | None]]) -> Iterator[T]:
        """Follow the links from page to page. `parse` returns a page's content and the link to the next."""
        size, seen = _PageSize(), set()
        while address:
            seen.add(address)
            content, link = self.get(address, parse, "application/json", size)
            following = urljoin(address, link) if link and not urlsplit(link).netloc else link or ""
            if following and _origin(following) != _origin(address):
                raise InputError(
                    f"{self.host} links its next page to another host, which gets no token: {_origin(following)}."
                )
            if following in seen:
                raise ReplenError(f"{self.host} links its pages in a circle.")
            yield content
            address = following

    def get(self, address: str, parse: Callable[[bytes], T], accept: str, size: _PageSize | None = None) -> T:
        """The parsed answer. After a transient failure it waits and asks again, within `tries` and `patience_sec`."""

        def wait_sec(state: Any) -> float:
            backoff = self.first_wait_sec * 2 ** (state.attempt_number - 1) * random.uniform(1, 1.25)
            return max(backoff, state.outcome.exception().retry_after_sec)

        def outage(state: Any) -> str:
            why = state.outcome.exception().why.replace(self.secret, "***")
            return f"connection {self.connection} ({self.host}) is down or busy, on try {state.attempt_number}: {why}."

        def give_up(state: Any) -> NoReturn:
            raise ReplenError(outage(state))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Transient),
            stop=tenacity.stop_after_attempt(self.tries) | tenacity.stop_before_delay(self.patience_sec),
            wait=wait_sec,
            before_sleep=lambda state: logger.warning("%s Waiting %.1f s.", outage(state), state.upcoming_sleep),
            retry_error_callback=give_up,
        )
        return retrying(self._get_once, address, parse, accept, size or _PageSize())

    def _get_once(self, address: str, parse: Callable[[bytes], T], accept: str, size: _PageSize) -> T:
        headers = {"Accept": accept, "Data-Access-Intent": "ReadOnly"}
        headers |= {"Prefer": f"odata.maxpagesize={size.rows}"} if size.rows < PAGE_ROWS else {}
        try:
            if (answer := self._send(address, headers)).status_code == 401:  # the token may have been revoked
                _tokens.pop(self, None)
                answer = self._send(address, headers)
            if (status := answer.status_code) == 200:
                return parse(answer.content)
        except (httpx.HTTPError, AuthorityDown) as error:
            size.shrink_if(isinstance(error, httpx.ReadTimeout))
            raise _Transient(str(error).rstrip(".") or type(error).__name__) from None
        token = answer.request.headers["Authorization"].removeprefix("Bearer ")
        why = f"it answered {status}{_message(answer).replace(token, '***')}"
        if status not in (*_TOO_MUCH, *_PASSING):
            raise self._refusal(status, why)
        size.shrink_if(status in _TOO_MUCH)
        raise _Transient(why, _retry_after(answer))

    def _send(self, address: str, headers: dict[str, str]) -> httpx.Response:
        signed = headers | {"Authorization": f"Bearer {self._token()}"}
        with self._request_slot():
            return _http().get(address, headers=signed)

    def _refusal(self, status: int, why: str) -> InputError:
        moved = "Redirects are not followed: give the connection its final address." if 300 <= status < 400 else ""
        kind = Refused if status in (400, 414, 501) else InputError
        return kind(f"connection {self.connection} ({self.host}): {why}. {_ADVICE.get(status, moved)}".strip())

    def _token(self) -> str:
        token, now = _tokens.get(self), time.time()
        if token is None or token.expires_at - _RENEW_SEC <= now:
            try:
                token = request_token(self.authority, self.tenant, self.client_id, self.secret, SCOPE, now)
            except InputError as error:
                advice = f"Check tenant, client_id and client_secret in connections.{self.connection}."
                raise InputError(f"{str(error).rstrip('.')}. {advice}") from None
            _tokens[self] = token
        return token.value

    @contextmanager
    def _request_slot(self) -> Iterator[None]:
        """Wait for one of the `AT_ONCE` slots.

        They are file locks, so all linked jobs of a machine share the limit, and a killed one frees its slot.
        """
        (locks := Path(tempfile.gettempdir(), f"replen-odata-{os.getuid()}")).mkdir(mode=0o700, exist_ok=True)
        name = hashlib.sha256(f"{self.tenant} {self.client_id}".encode()).hexdigest()[:16]
        for polls in count():
            if polls == 50:  # a second has passed
                logger.info("connection %s waits, as %d of its requests are under way", self.connection, AT_ONCE)
            for number in range(AT_ONCE):
                with open(locks / f"{name}.{number}", "w") as lock:
                    try:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        continue
                    yield
                    return
            time.sleep(0.02)


def _origin(address: str) -> str:
    url = httpx.URL(address)
    return f"{url.scheme}://{url.netloc.decode()}"


def _message(answer: httpx.Response) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return ": " + " ".join(str(json.loads(answer.content)["error"]["message"]).split())[:400].rstrip(".")
    return ""


def _retry_after(answer: httpx.Response) -> float:
    text = answer.headers.get("Retry-After", "")
    with suppress(ValueError):
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    return 0
