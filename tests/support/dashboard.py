"""What the dashboard's browser tests share."""

import os
import shutil
import uuid
from collections import Counter
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.support.servers import Server

PHONE = {"width": 360, "height": 740}
FIXED = {"name": "fixed", "seed": 1}
MARKOV = {
    "family": "markov",
    "states": [{"name": "bad", "reward": 0}, {"name": "good", "reward": 1}],
    "transitions": [[0.9, 0.1], [0.1, 0.9]],
}


def program(*names):
    """The path of the first that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"{names[0]} is not on the PATH")


@contextmanager
def chromium(**options):
    """A browser that can reach only loopback."""
    path = program("chromium", "chromium-browser")
    flags = [
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags, **options)


def guarded_server(folder, admin="admin-key", read="read-key"):
    keys = {
        "BANDIT_ADMIN_KEYS": admin,
        "BANDIT_READ_KEYS": read,
        "BANDIT_CLIENT_KEYS": "client-key",
    }
    server = Server(f"sqlite:///{folder}/bandit.db", env=keys)
    server.http.headers["Authorization"] = f"Bearer {admin}"
    return server


def restart_with(server, **settings):
    server.kill()
    server._env.update(settings)
    server.start()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def arm_names(page):
    return page.locator("#arms [data-text=name]")


def unfold(page, title):
    page.locator("summary", has_text=title).click()


def terms(page, selector):
    """A list of terms, as a dictionary."""
    page.locator(f"{selector} dd").first.wait_for(state="attached")
    names, texts = (page.locator(f"{selector} {tag}").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, texts, strict=True))


def ask(page, name):
    """Presses a button, and gives the dialog that it opens."""
    button(page, name).first.click()
    dialog = page.get_by_role("dialog")
    dialog.wait_for()
    return dialog


def agree(page):
    dialog = page.get_by_role("dialog")
    dialog.locator(".primary").click()
    dialog.wait_for(state="hidden")


def refresh(page):
    """Saves a test the wait for the page's next refresh."""
    page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")


def overflows(page):
    return page.evaluate("() => document.documentElement.scrollWidth > innerWidth")


def sign_in(page, key):
    page.get_by_label("Access key").fill(key)
    button(page, "Sign in").click()


def fill(form, **fields):
    for name, value in fields.items():
        field = form.locator(f"[name={name}]")
        if value is True:
            field.check()
        elif field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.fill(value)


def complaints(form):
    """Each complaint, by the name of the field that it stands beside."""
    form.locator(".field-error").first.wait_for()
    return form.evaluate("""form => Object.fromEntries(
        [...form.querySelectorAll("[aria-invalid]")].map(field =>
            [field.name, field.parentElement.querySelector(".field-error").textContent]))""")


class Experiment:
    """An experiment on a server, set up and inspected through the API."""

    def __init__(self, server, key=None):
        self._http = server.http
        self.key = key or f"dashboard-{uuid.uuid4().hex[:12]}"
        self.url = f"{server.url}/ui/{self.key}"

    def call(self, method, suffix="", **body):
        path = f"/v1/experiments/{self.key}{suffix}"
        response = self._http.request(method, path, json=body or None).raise_for_status()
        return response.json() if response.content else None

    def create(self, arms, model=None, **options):
        body = {"key": self.key, "arms": arms, "model": model or {"family": "bernoulli"}, **options}
        self._http.post("/v1/experiments", json=body).raise_for_status()
        return self

    def teach(self, field, **outcomes):
        observations = [{"arm": arm, field: x} for arm, past in outcomes.items() for x in past]
        self.call("POST", "/history", observations=observations)

    def play(self, rounds, outcome):
        """`outcome` gives an arm's reward, such as {"value": 1}."""
        decisions = self.call("POST", "/decisions/batch", count=rounds)["items"]
        plays = [(decision["id"], arm) for decision in decisions for arm in decision["arms"]]
        rewards = [{"decision_id": id_, "arm": arm, **outcome(arm)} for id_, arm in plays]
        self.call("POST", "/rewards", rewards=rewards)

    def succeed(self, rounds, **rates):
        """Each arm succeeds at its rate, as nearly as whole numbers allow."""
        played = Counter()

        def outcome(arm):
            played[arm] += 1
            return {"value": int(played[arm] * rates[arm]) - int((played[arm] - 1) * rates[arm])}

        self.play(rounds, outcome)
