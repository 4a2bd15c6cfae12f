"""The console of a folder without Ray, and a browser to look at it."""

import re
import shutil
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn
from playwright.sync_api import sync_playwright

from replen_actors.actors.activity_pool import ActivityPool
from replen_actors.auth import tokens
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from serve.app import build_api
from serve.state import Service, ServiceConfig
from tests.support.processes import wait_for
from tests.support.servers import unavailable


class Console:
    """`client` is signed in to the pages, and `api` has a bearer token."""

    def __init__(self, service):
        self.service, self.url, self.database = service, service.config.url, service.database
        self.client, self.api = self.stranger(), self.stranger()
        self.client.get(self.link())
        self.api.headers["Authorization"] = f"Bearer {service.config.operator_token}"

    def link(self):
        return tokens.sign_in_link(self.service.config.path, self.url, time.time())

    def stranger(self):
        return httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def post(self, path, client=None, **form):
        """Send a form as one of the console's own pages does."""
        client = client or self.client
        csrf = re.search(r'name="csrf" value="(\w+)"', client.get("/console/none").text)[1]
        return client.post(path, data={"csrf": csrf, **form})

    def screenshots(self, directory, **pages):
        """For each name and path, NAME.png at desktop width and NAME-phone.png, which is dark."""
        with browser() as page:
            page.goto(self.link())
            for name, path in pages.items():
                page.goto(self.url + path)
                for suffix, width, scheme in (("", 1280, "light"), ("-phone", 375, "dark")):
                    page.set_viewport_size({"width": width, "height": 720})
                    page.emulate_media(color_scheme=scheme)
                    page.screenshot(path=f"{directory}/{name}{suffix}.png", full_page=True)


@contextmanager
def console(path):
    """Serve the folder at `path`. Nothing dispatches the runs that are queued."""
    folder, unheard = Folder.open(path), threading.Event()
    database = Database(folder.database_url)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = ServiceConfig(folder.path, folder.database_url, f"http://127.0.0.1:{listener.getsockname()[1]}")
        service = Service(config, database, unheard, threading.Condition(), ActivityPool(database, unheard))
        server = uvicorn.Server(uvicorn.Config(build_api(service), log_level="warning", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield Console(service)
        finally:
            server.should_exit = True
            thread.join()
            database.close()


@contextmanager
def browser():
    """A page in Chromium."""
    if not (chromium := shutil.which("chromium")):
        unavailable("Chromium is not installed: apt-get install chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        try:
            yield launched.new_page()
        finally:
            launched.close()
