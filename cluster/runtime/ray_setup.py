"""Starting and joining Ray 2.61. Every workaround for how it starts is here, with its reason."""

import logging
import os
import secrets
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partialmethod
from pathlib import Path
from typing import Any

import psutil

from cluster.runtime.scratch import scratch_folder
from cluster.runtime.watchdog import CHECK_SEC, Watchdog
from replen_actors.errors import InputError, ReplenError

_OBJECT_STORE_BYTES = 80 << 20  # rows never pass through it
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Under `uv run`, Ray would upload the working folder and start each worker through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_OWN_HEAD = {
    # The only way to stay on loopback: a node address of 127.0.0.1 is silently replaced.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    # Serve looks after its one replica ten times a second, which takes time from runs.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.3",
}


@dataclass(frozen=True)
class Cluster:
    """The Ray that this process has started or joined."""

    address: str
    dashboard_url: str | None
    watchdog: Watchdog


def cluster_address() -> str | None:
    """The cluster that this command was submitted to, or that RAY_ADDRESS names."""
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def refuse_temporary_copy(*places: str) -> None:
    """`ray job submit --working-dir` runs in a copy that Ray deletes afterwards."""
    for place in places:
        if "/runtime_resources/working_dir_files/" in place:
            raise InputError(
                "The store would be inside Ray's temporary copy of the working folder, and be lost with it. "
                "Give --dir a lasting folder, or set `store` (and `database` for s3://) in replen.toml."
            )


def prepare_environment(own_head: bool) -> None:
    """Ray reads these when it is imported."""
    assert "ray" not in sys.modules
    os.environ.update(_QUIET | (_OWN_HEAD if own_head else {}))
    if own_head:  # each process keeps some memory for good with every report of Ray's own metrics
        os.environ.setdefault("RAY_enable_metrics_collection", "0")
        # The dashboard's list of past tasks would go on growing for years of nights.
        os.environ.setdefault("RAY_task_events_max_num_task_in_gcs", "5000")
    # The kernels use no BLAS, and its idle threads slow every process's start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextmanager
def joined(address: str, **options: Any) -> Iterator[Cluster]:
    import ray

    if "://" in address:
        raise InputError(
            f"RAY_ADDRESS is {address}, which is outside the cluster. Use `ray job submit -- replen run`, "
            "or on a node of the cluster set RAY_ADDRESS to auto."
        )
    try:
        context = ray.init(address, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise ReplenError(f"Cannot join the Ray cluster at {address}: {error}") from None
    with _watched(context, Watchdog()) as cluster:
        yield cluster


@contextmanager
def own_head(dashboard_port: int | None = None, **options: Any) -> Iterator[Cluster]:
    """A Ray on loopback that leaves nothing behind. It has a dashboard only if it is given a port."""
    import ray

    if dashboard_port is None:
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        _skip_unused_processes()
    else:  # where `ray job submit` looks for it
        os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(_token_file()))
        _use_any_free_ports()
    with scratch_folder() as scratch:
        with _private_home(scratch):
            context = ray.init(
                "local",
                include_dashboard=dashboard_port is not None,
                dashboard_port=dashboard_port,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                _temp_dir=str(scratch),
                **options,
            )
        node = ray._private.worker._global_node
        with _watched(context, Watchdog(scratch, lambda: [name for name, _ in node.dead_processes()])) as cluster:
            yield cluster


@contextmanager
def _watched(context: Any, watchdog: Watchdog) -> Iterator[Cluster]:
    """Leaves Ray afterwards. Until it has, the watchdog sees to it that nothing waits for a Ray that is lost."""
    import ray

    node = ray._private.worker._global_node
    raylet = ray._common.network_utils.build_address(node.node_ip_address, node.node_manager_port)
    watchdog.start({"Ray's GCS": ray.nodes, "Ray's raylet": lambda: _connect_to(raylet)})
    try:
        yield Cluster(context["gcs_address"], f"http://{url}" if (url := context.dashboard_url) else None, watchdog)
    finally:
        watchdog.expect_shutdown()
        started = psutil.Process().children(recursive=True)
        ray.shutdown()
        for process in started:  # shutdown does not wait for actors, or for what they started
            with suppress(psutil.NoSuchProcess):
                process.kill()
        watchdog.stop()


def _connect_to(address: str) -> None:
    """Raises unless a gRPC server answers. The GCS would take over a minute to call a frozen raylet dead."""
    import grpc
    from ray._private.grpc_utils import init_grpc_channel

    with init_grpc_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        grpc.channel_ready_future(channel).result(CHECK_SEC)


@contextmanager
def _private_home(home: Path) -> Iterator[None]:
    """A head calls cloud metadata addresses, even with usage statistics off, unless HOME has this file."""
    from replen_actors.actors.process import REAL_HOME

    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real = os.environ.get(REAL_HOME, str(Path.home()))
    os.environ.update({"HOME": str(home), REAL_HOME: real, "PYTHONUSERBASE": site.getuserbase()})
    try:
        yield
    finally:
        os.environ["HOME"] = real


def _token_file() -> Path:
    path = Path.home() / ".ray" / "auth_token"
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError), open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(secrets.token_hex(32))
    return path


def _skip_unused_processes() -> None:
    """Without a dashboard Ray still starts its API server and an autoscaler, which take seconds."""
    from ray._private.node import Node

    Node.start_api_server = Node.start_monitor = lambda *args, **kwargs: None


def _use_any_free_ports() -> None:
    """The job agent's port is fixed and `ray.init` cannot set it, so a second service could take no jobs."""
    from ray._private.parameter import RayParams

    RayParams.__init__ = partialmethod(RayParams.__init__, dashboard_agent_listen_port=0)
