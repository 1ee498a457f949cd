"""The real services and the real HTTP server, on a simulated cluster, in a thread beside the browser."""

import asyncio
import json
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from placelog.api.server import serve_api
from placelog.kube.port import Reply
from placelog.runtime.tasks import first_to_end
from tests.query.rig import running

PATIENCE_S = 120


class OneTenant:
    """Answers token and access reviews: TOKEN may list the pods of namespace shop, and nothing else."""

    TOKEN = "token-of-the-shop-team"

    async def request(self, method, path, *, body=b"{}", **_):
        spec = json.loads(body).get("spec")
        if path.endswith("/namespaces"):
            answer = {"items": [{"metadata": {"name": name}} for name in ("shop", "ml")]}
        elif path.endswith("/tokenreviews"):
            answer = {"status": {"authenticated": spec["token"] == self.TOKEN, "user": {"username": "shop-team"}}}
        else:
            answer = {"status": {"allowed": spec["resourceAttributes"]["namespace"] == "shop"}}
        return Reply(200, json.dumps(answer).encode())


class Site:
    def __init__(self, loop, rig, directory):
        self.loop, self.rig, self._directory = loop, rig, directory

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(PATIENCE_S)

    def put(self, manifest, stage="bound"):
        return self.run(self.rig.put(manifest, stage))

    @contextmanager
    def without(self, role):
        self.run(self.rig.stop(role))
        try:
            yield
        finally:
            self.loop.call_soon_threadsafe(self.rig.start, role)

    @contextmanager
    def served(self, kube=None):
        url, stop = Future(), asyncio.Event()
        server = serve_api(None, "default", self._directory, port=0, kube=kube, listening=url.set_result)
        serving = asyncio.run_coroutine_threadsafe(first_to_end(server, stop.wait()), self.loop)
        try:
            yield url.result(PATIENCE_S)
        finally:
            self.loop.call_soon_threadsafe(stop.set)
            serving.result(PATIENCE_S)


@contextmanager
def site_of(directory, *manifests, **settings):
    started, stop = Future(), asyncio.Event()

    async def run():
        async with running(directory, *manifests, **settings) as rig:
            started.set_result(Site(asyncio.get_running_loop(), rig, directory))
            await stop.wait()

    thread = threading.Thread(target=lambda: asyncio.run(run()), daemon=True)
    thread.start()
    site = started.result(PATIENCE_S)
    try:
        with site.served() as site.url:
            yield site
    finally:
        site.loop.call_soon_threadsafe(stop.set)
        thread.join(PATIENCE_S)
