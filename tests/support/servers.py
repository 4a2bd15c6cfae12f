"""Real servers on loopback: Ray nodes, PostgreSQL, S3, and a proxy that cuts the way to them."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from tests.support.processes import wait_for

RESULTS = ("item_quantities", "out_of_stock")
BIN = Path(sys.executable).parent


def unavailable(reason):
    """A developer's machine may lack a program, but CI must not pass without it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def assert_published(folder, expected):
    """The folder's result tables are those of the reference."""
    for name in RESULTS:
        rows = open_table(Folder.open(folder.path), name, "", "", None).read_all()
        assert_rows(rows.to_pylist(), getattr(expected, name))


def assert_rows(actual, expected):
    assert expected
    for got, wanted in zip(actual, expected, strict=True):
        assert {column: got[column] for column in wanted} == wanted


# What `ray.cluster_utils` does to add a node, as `ray start --address` has no loopback mode.
_WORKER_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

size = {"num_cpus": 1, "object_store_memory": 80 << 20}
ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
node = Node(RayParams(gcs_address=sys.argv[1], labels={"role": "worker"}, **size, **ports), head=False)
print("Ray runtime started")
signal.pause()
"""


class RayCluster:
    """Nodes of one CPU each, labelled with their `role`."""

    def __init__(self, python=sys.executable):
        self.python, self.nodes = str(python), []
        self.home = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))  # short, for Ray's socket paths
        # Without this file a head calls cloud metadata addresses, even with usage statistics off.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        self.port, self.dashboard_port, self.metrics_port = free_port(), free_port(), free_port()
        self.dashboard, self.token = f"http://127.0.0.1:{self.dashboard_port}", secrets.token_hex(32)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "REPLEN_", "PYTHONPATH"))}
        self.env = inherited | {
            "HOME": str(self.home),
            "PATH": f"{Path(python).parent}:{BIN}:{os.defpath}",
            # Ray hands a job's wheel to pip, and the dependencies are there already.
            "PIP_NO_INDEX": "1",
            "PIP_NO_DEPS": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_metrics_report_interval_ms": "1000",
            "RAY_task_events_report_interval_ms": "100",
            "RAY_health_check_period_ms": "500",
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            kill_tree(node)
        for process in psutil.process_iter(["environ"]):  # jobs and actors that lost their parent
            if (process.info["environ"] or {}).get("RAY_AUTH_TOKEN") == self.token:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def start_head(self):
        command = [
            *(self.python, "-m", "ray.scripts.scripts", "start", "--head", "--block", "--labels=role=head"),
            *("--num-cpus=1", f"--object-store-memory={80 << 20}", f"--temp-dir={self.home}"),
            *(f"--port={self.port}", f"--dashboard-port={self.dashboard_port}"),
            *(f"--metrics-export-port={self.metrics_port}", f"--dashboard-agent-listen-port={free_port()}"),
            *("--min-worker-port=0", "--max-worker-port=0", f"--ray-client-server-port={free_port()}"),
        ]
        return self._start("head", command)

    def start_worker(self, wrapper=()):
        return self._start("worker", [*wrapper, self.python, "-c", _WORKER_NODE, f"127.0.0.1:{self.port}"])

    def _start(self, role, command):
        log = self.home / f"{role}.log"
        with log.open("w") as sink:
            env = self.env | {"PYTHONUNBUFFERED": "1"}
            node = subprocess.Popen(command, env=env, cwd=self.home, stdout=sink, stderr=sink)
        self.nodes.append(node)
        wait_for(lambda: node.poll() is not None or "Ray runtime started" in log.read_text(), 120)
        assert node.poll() is None, log.read_text()
        return node

    def job(self, *args):
        """Start a `ray job` command, with its two output streams as one."""
        command = [BIN / "ray", "job", args[0], "--address", self.dashboard, *map(str, args[1:])]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=self.env, cwd=self.home, **pipes)


@contextmanager
def postgresql(password, fsync=False):
    """The port of a new server, with the user `replen`."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        unavailable("PostgreSQL is not installed: there is no initdb.")
    programs, port = Path(found).resolve().parent, free_port()
    with tempfile.TemporaryDirectory(prefix="pg-", dir="/tmp") as home:
        Path(home, "password").write_text(password)
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(home, user)
        options = {"user": user, "cwd": home, "stdout": subprocess.DEVNULL}
        create = [programs / "initdb", "-D", "data", "-U", "replen", "-A", "scram-sha-256", "--pwfile=password"]
        subprocess.run([*create, "--no-sync", "-E", "UTF8", "--no-locale"], check=True, **options)
        serve = [
            programs / "postgres",
            "-D",
            "data",
            f"--fsync={fsync}",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            home,
        ]
        server = subprocess.Popen(serve, stderr=subprocess.DEVNULL, **options)
        try:
            ask = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.run(ask).returncode == 0)
            yield port
        finally:
            server.send_signal(3)  # its immediate shutdown, which frees its shared memory
            server.wait()


@contextmanager
def s3_server():
    port = free_port()
    command = [BIN / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: is_listening(port))
        yield port
    finally:
        kill_tree(server)


class Proxy:
    """Passes TCP on to a port on loopback, until a chosen request drops every connection."""

    def __init__(self, target_port, port=0):
        self._target, self._listener = target_port, socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        self._open = set()
        self.restore()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_at(self, *texts, delivered=False, stay_down=False):
        """Cut once one connection has sent each of `texts` in turn.

        If `delivered`, the server carries out the last request, and only its answer is lost.
        """
        self.was_cut, self._delivered, self._stay_down = False, delivered, stay_down
        self._texts = [text.encode() for text in texts]

    def restore(self):
        self._texts, self._down = [], False

    def close(self):
        self._drop(self._listener, *self._open)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        if self._down:
            return client.close()
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open |= {client, server}
            lose_answer, seen = threading.Event(), 0
            answers = threading.Thread(target=self._answer, args=(server, client, lose_answer), daemon=True)
            answers.start()
            with suppress(OSError):
                while data := client.recv(1 << 16):
                    texts = self._texts
                    if seen < len(texts) and texts[seen] in data and (seen := seen + 1) == len(texts):
                        self._texts = []
                        if not self._delivered:
                            self._cut()
                            break
                        lose_answer.set()
                    server.sendall(data)
            self._drop(client, server)
            answers.join()
            self._open -= {client, server}
        return None

    def _answer(self, server, client, lose_answer):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                if lose_answer.is_set():
                    self._cut()
                    break
                client.sendall(data)
        self._drop(client, server)

    def _cut(self):
        self._down, self.was_cut = self._stay_down, True
        self._drop(*self._open)

    @staticmethod
    def _drop(*sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
