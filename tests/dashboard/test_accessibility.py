import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.dashboard import (
    FIXED,
    MARKOV,
    PHONE,
    Experiment,
    ask,
    button,
    overflows,
    sign_in,
    unfold,
)

pytestmark = pytest.mark.slow

AXE = Axe()


def check(page):
    if not page.evaluate("'axe' in window"):  # Loading it takes longer than running it.
        page.evaluate(AXE.axe_script)
    results = Axe(axe_script="0").run(page)
    assert results.violations_count == 0, results.generate_report()
    assert not overflows(page)


@pytest.mark.parametrize(
    ("scheme", "size"), [("light", {"width": 1280, "height": 800}), ("dark", PHONE)]
)
def test_axe_finds_nothing(page, keyed, scheme, size):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    page.goto(keyed.url)
    sign_in(page, "wrong")
    expect(page.locator(".field-error")).to_be_visible()
    check(page)

    metrics = {"slow": {"goal": "minimize", "guardrail": 0.1}}
    experiment = Experiment(keyed).create(
        ["a", "b", "c"], MARKOV, policy=FIXED, metrics=metrics, segments=["device"]
    )
    experiment.teach("state", a=["good", "bad"] * 100, b=["good", "bad"] * 100)
    for _ in range(3):
        experiment.play(32, lambda arm: {"state": "good", "metrics": {"slow": ord(arm) - 96}})
    experiment.call("PATCH", "/arms", names=["c"], status="retired")
    sign_in(page, "admin-key")
    expect(page.locator("#attention")).to_be_visible()
    check(page)

    form = ask(page, "New experiment")
    unfold(page, "Control, metrics and guardrails")
    button(form, "Add a metric").click()
    button(form, "Create experiment").click()
    expect(page.locator(".field-error")).to_have_count(2)
    check(page)

    page.goto(experiment.url)
    for title in ("Totals and traffic", "Changes", "Settings and the log", "Connect your code"):
        unfold(page, title)
    page.locator("#trend-chart").focus()
    check(page)
    for name in ("Edit", "Ship", "a"):
        ask(page, name)
        check(page)
        page.keyboard.press("Escape")
    for name, heading in [("Record", "Who changed what"), ("Keys", "Keys")]:
        page.get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
        check(page)
