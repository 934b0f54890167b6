import os
import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

# Only a limit: a check passes as soon as it holds, and a busy machine can be slow.
expect.set_options(timeout=30_000)


# By module, as Playwright keeps an event loop running that other tests' asyncio.run would meet.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script error, a policy violation or an outside request."""
    faults = []

    def on_console(message):
        # Chromium logs every refusal by the server, and tests cause those on purpose.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            faults.append(request.url)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(error))
        yield page
    assert faults == []


class Experiment:
    """An experiment on the shared server, set up and inspected through the API."""

    def __init__(self, server):
        self._http = server.http
        self.key = f"dashboard-{uuid.uuid4().hex[:12]}"
        self.url = f"{server.url}/ui/{self.key}"

    def call(self, method, suffix="", **body):
        path = f"/v1/experiments/{self.key}{suffix}"
        response = self._http.request(method, path, json=body or None).raise_for_status()
        return response.json() if response.content else None

    def create(self, arms, model=None, **options):
        body = {"key": self.key, "arms": arms, "model": model or {"family": "bernoulli"}, **options}
        self._http.post("/v1/experiments", json=body).raise_for_status()

    def teach(self, field, **outcomes):
        observations = [{"arm": arm, field: x} for arm, past in outcomes.items() for x in past]
        self.call("POST", "/history", observations=observations)

    def play(self, rounds, outcome):
        """`outcome` gives an arm's reward, such as {"value": 1}."""
        decisions = self.call("POST", "/decisions/batch", count=rounds)["items"]
        plays = [(decision["id"], arm) for decision in decisions for arm in decision["arms"]]
        rewards = [{"decision_id": id_, "arm": arm, **outcome(arm)} for id_, arm in plays]
        self.call("POST", "/rewards", rewards=rewards)


@pytest.fixture
def experiment(server):
    return Experiment(server)
