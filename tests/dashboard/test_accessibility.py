import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.dashboard import MARKOV, PHONE, Experiment, button, overflows, sign_in

pytestmark = pytest.mark.slow


def check(page):
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    assert not overflows(page)


@pytest.mark.parametrize(
    ("scheme", "size"), [("light", {"width": 1280, "height": 800}), ("dark", PHONE)]
)
def test_axe_finds_nothing(page, guarded, scheme, size):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    page.goto(guarded.url)
    sign_in(page, "wrong")
    expect(page.locator(".field-error")).to_be_visible()
    check(page)

    experiment = Experiment(guarded).create(["a", "b", "c"], MARKOV, holdout={"share": 0.2})
    experiment.teach("state", a=["good", "bad"] * 100, b=["good", "bad"] * 100)
    for _ in range(3):
        experiment.play(16, lambda arm: {"state": "good"})
    experiment.call("PATCH", "/arms", names=["c"], status="retired")
    sign_in(page, "admin-key")
    expect(page.locator(".checks li").first).to_be_visible()
    check(page)

    button(page, "New experiment").click()
    page.get_by_text("Expert settings").click()
    button(page, "Create experiment").click()
    expect(page.locator(".field-error")).to_have_count(2)
    check(page)

    page.goto(experiment.url)
    page.get_by_text("As a table").first.click()
    page.get_by_text("Connect your code").click()
    page.locator("#mean-chart").focus()
    check(page)
    for name in ("Edit", "Add arms", "Delete experiment"):
        button(page, name).click()
        check(page)
        page.keyboard.press("Escape")
