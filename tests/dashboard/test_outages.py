import signal

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Experiment, arm_names, button, sign_in

pytestmark = pytest.mark.slow


def test_the_page_tells_of_an_outage_and_of_nothing_after_it(page, guarded):
    page.goto(Experiment(guarded).create(["a", "b"]).url)
    sign_in(page, "admin-key")
    expect(page.locator("#connection")).to_have_text("live")

    guarded.kill()
    button(page, "Pause").click()
    expect(page.locator("#failure")).to_contain_text("Pause failed")
    expect(page.locator("#trouble")).to_contain_text("may be out of date")
    expect(arm_names(page)).to_have_count(2)
    guarded.start()
    expect(page.locator("#connection")).to_have_text("live")
    assert page.get_by_role("alert").count() == 0

    # A stopped process keeps its port open, and answers nothing.
    guarded.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#connection")).to_have_text("waiting")
    guarded.process.send_signal(signal.SIGCONT)
    expect(page.locator("#connection")).to_have_text("live")


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ({"status": 502, "json": {"message": "Bad gateway"}}, "answered 502"),
        ({"status": 404, "body": "null"}, "answered 404"),
        ({"status": 200, "body": "<h1>Log in to the proxy</h1>"}, "cannot be read"),
    ],
)
def test_a_proxys_answer_is_an_error(page, experiment, answer, complaint):
    page.goto(experiment.create(["a", "b"]).url)
    expect(page.locator("#connection")).to_have_text("live")
    page.route("**/v1/experiments/**", lambda route: route.fulfill(**answer))
    button(page, "Pause").click()
    expect(page.locator("#failure")).to_contain_text(complaint)
    expect(page.locator("#trouble")).to_contain_text(complaint)
    expect(page.locator("#missing")).to_be_hidden()
