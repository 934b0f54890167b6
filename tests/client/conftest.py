import asyncio
import threading
import time
import uuid
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from markov_bandit_client import AsyncClient, Client

from tests.support.experiments import BERNOULLI, Trial


class Awaiting:
    """Makes an AsyncExperiment's calls block, so that one test covers both clients."""

    def __init__(self, experiment, runner):
        self._experiment, self._runner = experiment, runner

    def __getattr__(self, name):
        method = getattr(self._experiment, name)
        if not asyncio.iscoroutinefunction(method):
            return method
        return lambda *args, **kwargs: self._runner.run(method(*args, **kwargs))

    def export(self, *args, **kwargs):
        async def chunks():
            return [chunk async for chunk in self._experiment.export(*args, **kwargs)]

        return self._runner.run(chunks())


@pytest.fixture
def key():
    return f"client-{uuid.uuid4().hex}"


@pytest.fixture
def create(server, key):
    """Creates this test's experiment, by default one that can decide locally."""

    def trial(**fields):
        defaults = {"key": key, "model": BERNOULLI, "policy": {"name": "thompson"}}
        return Trial(server.http, **defaults | fields)

    return trial


@pytest.fixture(params=["sync", "async"])
def connect(request, key):
    """Gives a handle on this test's experiment, through a new client of each kind."""
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def handle(url, fallback=None, local=False, **settings):
            settings["verify"] = False  # There is no TLS here, and loading certificates is slow.
            if request.param == "sync":
                client = stack.enter_context(Client(url, **settings))
                experiment = client.experiment(key, fallback=fallback, local=local)
                experiment.close_client = client.close
                return experiment
            client = AsyncClient(url, **settings)
            stack.callback(lambda: runner.run(client.aclose()))
            experiment = client.experiment(key, fallback=fallback, local=local)
            experiment.close_client = client.aclose
            return Awaiting(experiment, runner)

        yield handle


class FlakyProxy(ThreadingHTTPServer):
    """Stands before the real server, and spoils the next requests as `faults` says.

    A fault is "lose answer", "hang", or the (status, headers) of an answer of its own. While
    it `is_down`, every answer is a 502.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = []
        self.is_down = False
        self.arrivals = []
        self.closing = threading.Event()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        proxy = self.server
        proxy.arrivals.append(time.monotonic())
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.is_down:
            return self.answer(502, {}, b"")
        fault = proxy.faults.pop(0) if proxy.faults else None
        if isinstance(fault, tuple):
            return self.answer(*fault, b"<html>A proxy's page</html>")
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        response = proxy.upstream.request(self.command, self.path, headers=headers, content=body)
        if fault == "hang":
            proxy.closing.wait()
        elif fault is None:
            kind = {"Content-Type": response.headers.get("Content-Type", "")}
            self.answer(response.status_code, kind, response.content)
        return None

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay  # noqa: N815


@pytest.fixture
def proxy(server):
    with httpx.Client(base_url=server.url, verify=False) as upstream, FlakyProxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        yield proxy
        proxy.closing.set()
        proxy.shutdown()
