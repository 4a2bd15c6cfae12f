"""The Ray Serve deployment: the HTTP API, and beside it the dispatcher that starts queued runs."""

import logging
import secrets
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import ray
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from ray import serve as ray_serve

from replen_actors.actors.activity_pool import ActivityPool
from replen_actors.actors.dispatcher import Dispatcher
from replen_actors.actors.process import prepare_process, this_node
from replen_actors.actors.tiers import warm_tiers
from replen_actors.errors import InputError
from replen_actors.queue.manager import new_owner
from replen_actors.settings.folder import Settings
from replen_actors.state.database import Database
from serve import background, console, problems
from serve.addresses import LOOPBACK, free_port, url_of
from serve.api import activities, explain, metrics, queue, runs, tables
from serve.security import connections, guard, oauth
from serve.state import Service, ServiceConfig

_MAX_REQUESTS = 200
_LOGS = {"enable_access_log": False}
_HEALTH_CHECK_SEC = 3
"""Serve replaces a lost replica or proxy at its next check."""
_SERVE_ENVIRONMENT = connections.PROXY_ENVIRONMENT | {"RAY_SERVE_PROXY_HEALTH_CHECK_PERIOD_S": str(_HEALTH_CHECK_SEC)}
"""For the controller, whose proxies inherit it."""


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    # With the usual 40 threads, requests that wait for a run would keep all others out.
    anyio.to_thread.current_default_thread_limiter().total_tokens = _MAX_REQUESTS
    yield


def build_api(service: Service) -> FastAPI:
    app = FastAPIOffline(
        title="Replen",
        version="1",
        redoc_url=None,
        static_url=connections.ASSETS,
        swagger_ui_parameters={"validatorUrl": None},
        responses=problems.RESPONSES,
        lifespan=_lifespan,
    )
    app.state.service = service
    problems.install(app)
    app.add_middleware(guard.guarded)
    app.include_router(oauth.router)
    for router in (runs.router, queue.router, tables.router, explain.router, activities.router, oauth.identity_router):
        app.include_router(router, prefix="/api/v1", dependencies=oauth.SCHEMES)
    app.include_router(metrics.router, dependencies=oauth.SCHEMES)
    console.install(app)

    @app.get("/healthz", summary="Whether the service is alive")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    return app


def _keep_replica_on_loopback() -> None:
    """A Ray 2.61 replica opens a port for other deployments on every interface. There are no others."""
    from ray.serve._private import replica

    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, "127.0.0.1:0")


def modules_for(settings: Settings) -> list[str]:
    """The modules that actors import ahead of time, so that the first pull or push does not wait for them."""
    modules = ["replen_actors.jobs.replicate"] if settings.subjobs else []
    if any(each.url.startswith("postgres") for each in settings.connections.values()):
        modules += ["sqlalchemy.dialects.postgresql", "psycopg", "adbc_driver_postgresql"]
    return modules


class Api:
    """The Serve replica. The service's also runs the dispatcher, the schedules, notifications and activities.

    One that is deployed for a run without the service only answers requests.
    """

    def __init__(self, config: ServiceConfig, is_service: bool) -> None:
        prepare_process()
        _keep_replica_on_loopback()
        database = Database(config.database_url)
        if not is_service:
            unheard = threading.Event()
            self._service = Service(config, database, unheard, threading.Condition(), ActivityPool(database, unheard))
            return
        dispatcher = Dispatcher(config.path, config.database_url, database, new_owner(), True, config.url)
        pool = ActivityPool(database, dispatcher.wake)
        self._service = Service(config, database, dispatcher.wake, dispatcher.run_ended, pool)
        modules: list[str] = []
        with suppress(InputError):
            modules = modules_for(self._service.folder().settings)
        ray.get([actor.ready.remote(modules) for actor in (*warm_tiers(), *dispatcher.idle_masters)])
        background.start(self._service, dispatcher)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_api(self._service)


def _running_serve() -> Any:
    """Serve has no public way to ask whether it runs, or where."""
    return ray_serve.context._get_global_client(raise_if_no_controller_running=False)


def listen(host: str, port: int) -> tuple[str, int]:
    """Start Serve's proxy, and return its address. A cluster that has one already keeps its own."""
    if not _running_serve():
        # "EveryNode" is the head and the nodes with a replica, so loopback also works away from the head.
        ray_serve.start(
            proxy_location="EveryNode",
            http_options={"host": host, "port": port},
            logging_config=_LOGS,
            controller_options={"runtime_env": {"env_vars": _SERVE_ENVIRONMENT}},
        )
    options = _running_serve().http_config
    return options.host, options.port


def deploy(config: ServiceConfig, is_service: bool = True, name: str = "replen", prefix: str = "/") -> None:
    """Start the app on this node, where an SQLite state database is. Returns once it is ready."""
    deployment = ray_serve.deployment(
        ray_serve.ingress()(Api),
        max_ongoing_requests=_MAX_REQUESTS,
        health_check_period_s=_HEALTH_CHECK_SEC,
        graceful_shutdown_wait_loop_s=0.1,
        ray_actor_options={"num_cpus": 0, "label_selector": this_node()},
        logging_config=_LOGS,
    )
    ray_serve.run(deployment.bind(config, is_service), name=name, route_prefix=prefix)


def check_serve(timeout_sec: float) -> None:
    """Raises unless Serve's controller, this node's proxy and the service's replica all answer.

    They are asked directly. A request over HTTP could wait for a slot, and a busy service would then seem lost.
    """
    checks = {
        "SERVE_CONTROLLER_ACTOR": "check_alive",
        f"SERVE_PROXY_ACTOR-{ray.get_runtime_context().get_node_id()}": "check_health",
        "SERVE_REPLICA::replen#": "check_health",
    }
    names = [each["name"] for each in ray.util.list_named_actors(all_namespaces=True) if each["namespace"] == "serve"]
    for prefix, method in checks.items():
        actor = ray.get_actor(next((name for name in names if name.startswith(prefix)), prefix), namespace="serve")
        ray.get(getattr(actor, method).options(enable_task_events=False).remote(), timeout=timeout_sec)


def undeploy() -> None:
    ray_serve.delete("replen")


@contextmanager
def api_only(path: Path, database_url: str) -> Iterator[str]:
    """The API's address, for a run without the service. Nothing is dispatched or scheduled behind it."""
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    name = f"replen-{secrets.token_hex(4)}"
    url = f"{url_of(*listen(LOOPBACK, free_port(LOOPBACK, 0)))}/{name}"
    try:
        deploy(ServiceConfig(path, database_url, url), is_service=False, name=name, prefix=f"/{name}")
        yield url
    finally:
        ray_serve.delete(name)
