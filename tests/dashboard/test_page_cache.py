"""Chromium with its back/forward cache on, which Playwright turns off by default."""

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Experiment, button, chromium, sign_in
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow

# Notes what a restored page shows at first.
WATCH = """() => {
    window.buttons = () => [...document.querySelectorAll("button")]
        .filter(button => button.checkVisibility({visibilityProperty: true}))
        .map(button => button.textContent);
    addEventListener("pageshow", event => window.restoredWith = event.persisted && buttons());
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium(ignore_default_args=["--disable-back-forward-cache"]) as browser:
        yield browser


def test_a_restored_page_never_shows_the_buttons_of_an_earlier_role(page, keyed):
    experiment = Experiment(keyed).create(["a", "b"])
    page.goto(keyed.url)
    sign_in(page, "admin-key")
    expect(button(page, "New experiment")).to_be_visible()
    page.evaluate(WATCH)
    page.get_by_role("link", name=experiment.key).click()
    expect(button(page, "Pause")).to_be_visible()
    # Signing in would send the other page a message, which drops it from the cache.
    page.evaluate("import('/assets/access-key.js').then(keys => keys.accessKey.set('read-key'))")

    # Playwright loses track of a restored page, so the browser is asked directly.
    devtools = page.context.new_cdp_session(page)

    def value_of(expression):
        answer = devtools.send(
            "Runtime.evaluate", {"expression": expression, "returnByValue": True}
        )
        return answer["result"].get("value")

    value_of("setTimeout(() => history.back())")
    assert wait_until(lambda: value_of("window.restoredWith")) == ["Sign out"]
    wait_until(lambda: value_of("document.body.dataset.role") == "reader")
    assert value_of("buttons()") == ["Sign out"]
