"""A stock Firefox, driven by Mozilla's Marionette."""

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import JavascriptException, NoSuchElementException
from marionette_driver.marionette import Marionette

from tests.support.dashboard import Experiment, program
from tests.support.servers import free_port

pytestmark = pytest.mark.slow

# Marionette's own preferences turn off updates and telemetry. Without DNS, only loopback is left.
OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}


class Tab:
    def __init__(self, driver):
        self.driver = driver

    def run(self, script, *arguments):
        return self.driver.execute_script(script, arguments, sandbox=None)

    def until(self, condition, about):
        ignored = (JavascriptException, NoSuchElementException)
        return Wait(self.driver, 60, ignored_exceptions=ignored).until(
            lambda _: condition(), message=about
        )

    def shown(self, selector):
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter(node => node.checkVisibility({visibilityProperty: true}))
            .map(node => node.textContent.trim())"""
        return self.run(script, selector)

    def expect(self, selector, texts):
        self.until(lambda: self.shown(selector) == texts, f"{selector} is not {texts}")

    def find(self, selector):
        self.until(lambda: self.shown(f"{selector}:not([aria-disabled=true])"), f"no {selector}")
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def sign_in(self, key):
        self.find("[name=accessKey]").send_keys(key)
        self.find("#sign-in button").click()


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firefox")
    driver = Marionette(
        bin=program("firefox-esr", "firefox"),
        app="fxdesktop",
        port=free_port(),
        headless=True,
        prefs=OFFLINE,
        workspace=str(folder),
        gecko_log=str(folder / "log"),
    )
    try:
        driver.start_session()
        yield Tab(driver)
    finally:
        driver.cleanup()


def test_an_experiment_from_creation_to_deletion(tab, server, experiment):
    tab.driver.navigate(server.url)
    tab.find(".title-row [data-create]").click()
    tab.find("[name=job][value=channels]").click()
    tab.find("#create .primary").click()
    tab.expect(".field-error", ["Give it a key.", "Name at least two arms."])
    tab.find("[name=key]").send_keys(experiment.key)
    tab.find("[name=arms]").send_keys("poor, fine")
    tab.find("#create .primary").click()
    tab.expect("#decided", ["Waiting for the first decision"])

    for _ in range(4):
        experiment.play(16, lambda arm: {"state": "good" if arm == "fine" else "bad"})
    tab.expect("[data-standing=leader] .arm-name", ["fine"])
    tab.find("#trend-chart").send_keys("\ue011")  # Home
    tab.expect("#trend-chart strong", ["Decision 16"])

    ship = tab.find("#controls button:last-child")
    tab.run("arguments[0].scrollIntoView()", ship)
    ship.click()
    tab.find("#confirm .primary").click()
    tab.expect("#sentence", ["“fine” is shipped to everyone."])
    tab.expect("#trend-chart .mark text", ["1"])

    tab.find("details:has(#settings) > summary").click()
    tab.find("#open-edit").click()
    tab.find("#edit [name=description]").send_keys("Done")
    tab.find("#edit .primary").click()
    tab.expect("#description", ["Done"])

    tab.find("#open-delete").click()
    tab.find("[name=confirmation]").send_keys(experiment.key)
    tab.find("#confirm .primary").click()
    tab.expect("#page h1", ["Experiments"])
    assert server.http.get(f"/v1/experiments/{experiment.key}").status_code == 404


def test_back_after_signing_in_as_a_reader(tab, keyed):
    experiment = Experiment(keyed).create(["a", "b"])
    tab.driver.navigate(f"{keyed.url}/?search={experiment.key}")
    tab.sign_in("admin-key")
    tab.expect(".title-row [data-create]", ["New experiment"])
    tab.find("#experiments a").click()
    tab.expect("#status", ["running"])
    tab.find("#sign-out").click()
    tab.sign_in("read-key")
    tab.expect("#read-only", ["read-only"])
    tab.driver.go_back()
    tab.expect("#experiments a", [experiment.key])
    assert tab.shown("button") == ["Sign out"]
