"""Sends messages through Apprise. Errors never show an address, because any part of one may be a secret."""

import logging
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from replen_actors.errors import InputError, ReplenError

if TYPE_CHECKING:
    from apprise import NotifyBase

SEND_SEC = 120
_KINDS = {"finished": "success", "error": "failure", "timed_out": "failure"}
_loading_plugins = threading.Lock()


def _open(url: str) -> "NotifyBase":
    for name in ("apprise", "urllib3"):  # their warnings quote tokens and whole URLs
        logger = logging.getLogger(name)
        logger.propagate, logger.handlers = False, logger.handlers or [logging.NullHandler()]
    scheme = scheme_of(url)
    with _loading_plugins:
        from apprise import Apprise, AppriseAsset

        try:
            channel = Apprise.instantiate(url, AppriseAsset(app_id="Replen", app_desc="Replen"))
        except Exception:
            channel = None
    if channel is None:
        raise InputError(f"Apprise cannot use this {scheme}:// address. Check it against Apprise's list of services")
    return channel


def refuse_bad_address(url: str, origin: str = "--notify") -> None:
    """Raise if Apprise cannot use the address. One with a `${NAME}` passes, as that is only filled in on sending."""
    try:
        if not re.search(r"\$\{\w+\}", url):
            _open(url)
    except InputError as error:
        raise InputError(f"{origin}: {error}.") from None


def takes_files(url: str) -> bool:
    """Whether the address's service accepts attachments."""
    return bool(_open(url).attachment_support)


def send(url: str, event: str, title: str, body: str, files: Sequence[Path] = ()) -> None:
    """Send one message, or raise a `ReplenError` that says why it was not delivered."""
    channel = _open(url)
    from apprise import Apprise

    sender = Apprise()
    sender.add(channel)
    attach = [str(file) for file in files] or None
    result = sender.notify(body, title, _KINDS.get(event, "warning"), "text", attach=attach, timeout=SEND_SEC)
    if result:
        return
    said = " ".join(entry.message for entry in result.logs())
    if status := re.search(r"error=([1-5]\d\d)\b", said):
        raise ReplenError(f"{scheme_of(url)}:// answered with status {status[1]}")
    unreachable = "connection error" in said.lower()
    raise ReplenError(f"{scheme_of(url)}:// {'could not be reached' if unreachable else 'did not take the message'}")


def scheme_of(url: str) -> str:
    """The only part of an address that is safe to show."""
    if not (match := re.match(r"([A-Za-z0-9]{1,32})://", url)):
        raise InputError("expected an Apprise URL, such as mailtos://user:password@example.com")
    return match[1]
