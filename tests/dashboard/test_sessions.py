import pytest
from playwright.sync_api import expect

from tests.support.servers import Server

pytestmark = pytest.mark.slow

KEYS = {
    "BANDIT_ADMIN_KEYS": "admin-key",
    "BANDIT_CLIENT_KEYS": "client-key",
    "BANDIT_READ_KEYS": "read-key",
}


@pytest.fixture
def guarded(tmp_path):
    with Server(f"sqlite:///{tmp_path}/bandit.db", env=KEYS) as server:
        server.http.headers["Authorization"] = "Bearer admin-key"
        yield server


def create(server, key):
    definition = {"key": key, "arms": ["a", "b"], "model": {"family": "bernoulli"}}
    server.http.post("/v1/experiments", json=definition).raise_for_status()


def sign_in(page, key):
    page.get_by_label("Access key").fill(key)
    page.keyboard.press("Enter")


def test_keys_decide_what_a_visitor_sees(page, guarded):
    create(guarded, "uplinks")
    page.goto(guarded.url)
    for key, complaint in [
        ("wrong", "not know"),
        ("client-key", "only decide"),
        ("ключ", "not know"),
    ]:
        sign_in(page, key)
        expect(page.locator(".field-error")).to_contain_text(complaint)

    sign_in(page, "read-key")
    link = page.get_by_role("link", name="uplinks")
    expect(link).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    link.click()
    expect(page.locator("#status")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Sign out", "a", "b"])

    page.get_by_role("button", name="Sign out").click()
    sign_in(page, "admin-key")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#status")).to_have_text("paused")


def test_the_list_starts_empty_grows_and_outlasts_an_outage(page, guarded):
    page.goto(guarded.url)
    sign_in(page, "admin-key")
    expect(page.get_by_text("No experiments yet")).to_be_visible()

    for number in range(51):
        create(guarded, f"experiment-{number:02}")
    links = page.locator("#experiments a")
    page.get_by_role("button", name="Next").click()
    expect(links).to_have_text(["experiment-50"])
    page.get_by_role("button", name="Previous").click()
    expect(links).to_have_count(50)

    guarded.kill()
    expect(page.locator("#trouble")).to_contain_text("may be out of date")
    expect(links).to_have_count(50)
    guarded.start()
    expect(page.locator("#trouble")).to_be_hidden()
