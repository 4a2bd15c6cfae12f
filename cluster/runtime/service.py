"""The service: a Ray head with its dashboard, warm tiers and the Ray Serve app."""

import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from tenacity import RetryError, Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from cluster.client import ServiceFiles
from cluster.runtime import ray_setup
from cluster.runtime.signals import Interrupt
from cluster.runtime.watchdog import CHECK_SEC
from replen_actors.base.home import make_home
from replen_actors.errors import InputError, ReplenError
from replen_actors.settings.folder import Folder
from serve.addresses import LOOPBACK, free_port, reserve_port, url_of

USUAL_PORT, USUAL_DASHBOARD_PORT = 8000, 8265
_START_SEC, _RECOVERY_SEC = 420, 60
"""Its watchdog ends a service sooner than this, unless the service's own process is frozen."""


def _free_port(host: str, chosen: int | None, usual: int, option: str) -> int:
    """The chosen port; else the usual one, or any if that is taken."""
    for port in [usual, 0] if chosen is None else [chosen]:
        try:
            return reserve_port(host, port)
        except (OSError, OverflowError):
            continue
    raise InputError(f"Port {chosen} cannot be used. Choose another with {option}.")


def _own_address(host: str) -> str:
    try:
        address = LOOPBACK if host == "localhost" else str(ip_address(host))
        free_port(address, 0)
    except (OSError, ValueError):
        raise InputError(f"--host: '{host}' is not an IP address of this machine. 0.0.0.0 stands for all.") from None
    return address


def serve_forever(
    path: Path, host: str, port: int | None, dashboard_port: int | None, announce: Callable[[dict[str, Any]], None]
) -> None:
    """Run the service in this process until a signal ends it, or its watchdog does."""
    folder, address, host = Folder.open(path), ray_setup.cluster_address(), _own_address(host)
    ray_setup.refuse_temporary_copy(folder.store, folder.database_url)
    files = ServiceFiles(folder.path)
    make_home(folder.path)
    with files.lock.open("a") as lock:
        _take(lock.fileno(), folder.path)
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        interrupt = Interrupt()
        free = _free_port(host, port, USUAL_PORT, "--port")
        dashboard_port = _free_port(LOOPBACK, dashboard_port, USUAL_DASHBOARD_PORT, "--dashboard-port")
        ray_setup.prepare_environment(own_head=address is None)

        from replen_actors.actors.process import namespace_of
        from replen_actors.state.database import Database
        from serve.app import check_serve, deploy, listen, undeploy
        from serve.state import ServiceConfig

        database_id = Database(folder.database_url).id
        options = {"namespace": namespace_of(database_id), "log_to_driver": False}
        with ray_setup.joined(address, **options) if address else ray_setup.own_head(dashboard_port, **options) as ray:
            interrupt.catch()
            ray.watchdog.expect_service()
            bound = listen(host, free)
            if bound != (host, port or bound[1]):
                raise InputError(
                    f"Ray Serve already listens on {bound[0]}, port {bound[1]}, in this cluster. "
                    "Give that --host and no --port, or end it with `serve shutdown`."
                )
            config = ServiceConfig(folder.path, folder.database_url, url_of(*bound), ray.dashboard_url)
            deploy(config)
            ray.watchdog.watch_service(lambda: check_serve(CHECK_SEC), files.note_well)
            found = {"url": config.url, "host": host, "dashboard_url": ray.dashboard_url, "database_id": database_id}
            private = {"pid": os.getpid(), "token": config.operator_token, "ray_address": ray.address}
            draft = files.address.with_suffix(".new")
            draft.touch(0o600)
            draft.write_text(json.dumps(found | private))
            draft.replace(files.address)
            announce(found | private)
            interrupt.wait()
            files.address.unlink(missing_ok=True)
            if address:  # the cluster goes on without us
                undeploy()


def _take(lock: int, path: Path) -> None:
    """Take the service's lock. This retries, as a client that checks on the service holds the lock for an instant."""
    retrying = Retrying(retry=retry_if_exception_type(BlockingIOError), stop=stop_after_delay(1), wait=wait_fixed(0.02))
    try:
        retrying(fcntl.flock, lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except RetryError:
        raise InputError(f"The service of {path} is already up.") from None


def start_in_background(path: Path, host: str, port: int | None, dashboard_port: int | None) -> dict[str, Any]:
    """Returns where the folder's service is, once it is ready, whoever started it."""
    files = ServiceFiles(path.resolve())
    if found := files.read() and _once_well(files):
        return found
    deadline = time.monotonic() + _START_SEC
    if files.owner() is None:
        folder = Folder.open(path)
        make_home(folder.path)
        given = {"--host": host, "--port": port, "--dashboard-port": dashboard_port}
        command = [sys.executable, "-P", "-m", "cluster", "up", "--foreground", "--dir", str(folder.path)]
        command += [f"{option}={value}" for option, value in given.items() if value is not None]
        files.log.write_text("")
        with files.log.open("a") as log:  # the API writes to it too
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, cwd="/", start_new_session=True, **streams)
        while process.poll() is None and files.owner() is None:
            _pause_until(deadline, files)
    while not (found := files.read()):
        if files.owner() is None:
            last = files.log.read_text(errors="replace").strip().rpartition("\n")[2] if files.log.exists() else ""
            if last.startswith("Error: "):
                raise InputError(last.removeprefix("Error: "))
            raise ReplenError(f"The service did not start: {last} See {files.log}.")
        _pause_until(deadline, files)
    return found


def _once_well(files: ServiceFiles) -> dict[str, Any] | None:
    """Wait until a running service has passed all its checks afresh. Returns None if it ends instead."""
    asked_at, deadline = time.time(), time.monotonic() + _RECOVERY_SEC
    while (found := files.read()) and not files.was_well_since(asked_at):
        _pause_until(deadline, files)
    return found


def _pause_until(deadline: float, files: ServiceFiles) -> None:
    """Pause for a moment in a wait for the service, or give up if the deadline has passed."""
    if time.monotonic() > deadline:
        raise ReplenError(f"The service does not answer. End it with `replen down`, and see {files.log}.")
    time.sleep(0.05)
