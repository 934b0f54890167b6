import json

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import PHONE, arm_names, button, complaints, fill, overflows

pytestmark = pytest.mark.slow


def recorded(experiment):
    return [change["kind"] for change in experiment.call("GET", "/changes")["items"]]


def centre(control):
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_an_experiment_is_run_by_keyboard(page, experiment):
    def press(name):
        """Tabs to the control, as someone with no mouse must."""
        control = page.get_by_role("button", name=name, exact=True)
        expect(control).to_be_enabled()
        for _ in range(60):
            if control.evaluate("control => control === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    experiment.create(["a", "b"], plays=2)
    page.goto(experiment.url)
    for name, status in [("Pause", "paused"), ("Freeze", "frozen"), ("Resume", "running")]:
        press(name)
        expect(page.locator("#status")).to_have_text(status)
        assert experiment.call("GET")["status"] == status

    press("Retire a")
    expect(page.locator("#failure")).to_contain_text("Add or restore an arm first")
    press("Add arms")
    page.keyboard.type("c\nd")
    press("Add")
    expect(arm_names(page)).to_have_count(4)
    press("Retire a")
    expect(page.get_by_role("button", name="Restore a")).to_be_focused()
    assert experiment.call("GET")["retired_arms"] == ["a"]
    press("Restore a")
    expect(page.get_by_role("button", name="Retire a")).to_be_focused()


def test_rows_stay_put_under_the_pointer(page, experiment):
    experiment.create(["a", "b"])
    experiment.teach("value", a=[1, 0], b=[0, 0])
    page.goto(experiment.url)
    page.get_by_role("button", name="Retire b").hover()
    experiment.teach("value", b=[1] * 20)
    expect(page.locator("#leaders")).to_have_text("b")
    expect(arm_names(page)).to_have_text(["a", "b"])
    page.mouse.move(0, 0)
    expect(arm_names(page)).to_have_text(["b", "a"])


@pytest.mark.parametrize(("name", "status"), [("Freeze", "frozen"), ("Pause", "paused")])
def test_a_second_click_after_the_answer_changes_nothing(page, experiment, name, status):
    experiment.create(["a", "b"])
    page.goto(experiment.url)
    place = centre(button(page, name))
    page.mouse.click(*place)
    expect(page.locator("#status")).to_have_text(status)
    assert centre(button(page, name)) == place
    page.mouse.dblclick(*place)
    expect(button(page, "Resume")).to_be_enabled()
    assert recorded(experiment) == ["status"]


def test_a_double_tap_retires_one_arm(page, experiment):
    experiment.create(["a", "b", "c", "d"])
    page.set_viewport_size(PHONE)
    page.clock.install()
    page.goto(experiment.url)
    place = centre(button(page, "Retire a"))
    # With the page's clock stopped, the second tap is quick however slow this machine is.
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1.5)
    page.touchscreen.tap(*place)
    expect(button(page, "Restore a")).to_be_visible()
    page.touchscreen.tap(*place)
    page.clock.resume()
    expect(button(page, "Restore a")).to_be_enabled()
    assert recorded(experiment) == ["arms_retired"]


def test_a_thousand_arms_on_a_phone(page, experiment):
    arms = [f"arm-{number}" for number in reversed(range(1000))]
    experiment.create(arms, policy={"name": "thompson", "seed": 0})
    for _ in range(3):
        experiment.play(1000, lambda arm: {"value": arm == "arm-177"})
    page.set_viewport_size(PHONE)
    page.goto(experiment.url)
    expect(arm_names(page)).to_have_count(20)
    expect(arm_names(page).first).to_have_text("arm-177")
    expect(page.locator("#share-chart .band")).to_have_count(9)
    assert not overflows(page)

    page.get_by_label("Find an arm").fill("ARM-1")
    expect(arm_names(page).first).to_have_text("arm-1")
    page.get_by_label("Order of arms").select_option("name")
    button(page, "Next").click()
    expect(arm_names(page).first).to_have_text("arm-109")
    expect(arm_names(page).first).to_be_in_viewport()
    arm_names(page).first.click()
    page.reload()
    expect(page.get_by_label("Find an arm")).to_have_value("ARM-1")
    expect(arm_names(page).first).to_have_text("arm-109")
    expect(page.locator("#legend")).to_contain_text("arm-109")


def test_a_name_that_exists_is_not_added_in_silence(page, experiment):
    experiment.create(["a", "b", "c"])
    experiment.call("PATCH", "/arms", names=["c"], status="retired")
    page.goto(experiment.url)
    button(page, "Add arms").click()
    form = page.get_by_role("dialog")
    for names, complaint in [("c", "Retired: “c”"), ("d, a", "Already among the arms: “a”")]:
        fill(form, names=names)
        button(form, "Add").click()
        expect(form.locator(".field-error")).to_contain_text(complaint)
    fill(form, names='d, "e, f"')
    button(form, "Add").click()
    expect(form).to_be_hidden()
    assert experiment.call("GET")["arms"] == ["a", "b", "c", "d", "e, f"]


def test_an_edit_sends_only_what_was_edited_and_is_recorded(page, experiment):
    window = {"seconds": 600, "value": 0}
    experiment.create(["a", "b"], reward_window=window, max_share=0.9, description="Old")
    page.goto(experiment.url)
    button(page, "Edit").click()
    form = page.get_by_role("dialog")
    expect(form.get_by_label("Reward window")).to_have_value("10 minutes")
    experiment.call("PATCH", description="A colleague’s")
    fill(
        form, policy="thompson", minShare="60%", maxShare="", maxPending="z = 1", windowSeconds="2h"
    )
    button(form, "Save").click()
    assert complaints(form).keys() == {"minShare", "maxPending"}
    fill(form, minShare="10%", maxPending="a = 5")
    button(form, "Save").click()
    expect(page.locator("#changes p")).to_have_text(
        [
            "Reward window: 10 minutes → 2 hours",
            "Most pending: No limit → 5 for “a”",
            "Shares: Each arm at most 90% → Each arm at least 10%",
            "Policy: Round-robin KL-UCB, delta 0.05, loglog weight 3 → Thompson sampling",
        ]
    )
    assert experiment.call("GET")["description"] == "A colleague’s"


def test_a_long_record_of_changes_is_shown_whole(page, experiment):
    experiment.create(["a", "b"])
    for number in range(1, 102):
        experiment.call("PATCH", max_pending=number)
    page.goto(experiment.url)
    expect(page.locator("#changes li")).to_have_count(101)
    experiment.call("PATCH", status="paused")
    expect(page.locator("#changes li").first).to_contain_text("102Paused")


def test_deleting_needs_the_key(page, server, experiment):
    experiment.create(["a", "b"])
    page.goto(experiment.url)
    button(page, "Delete experiment").click()
    form = page.get_by_role("dialog")
    fill(form, confirmation=experiment.key.upper())
    button(form, "Delete for good").click()
    assert complaints(form).keys() == {"confirmation"}
    assert experiment.call("GET")["key"] == experiment.key
    fill(form, confirmation=experiment.key)
    button(form, "Delete for good").click()
    expect(page).to_have_url(f"{server.url}/")
    assert server.http.get(f"/v1/experiments/{experiment.key}").status_code == 404


def test_the_log_downloads_once_in_the_chosen_format(page, experiment):
    experiment.create(["a", "b"])
    experiment.play(5, lambda arm: {"value": 1})
    page.goto(experiment.url)
    exports = []
    page.on("request", lambda request: "/export" in request.url and exports.append(request))
    page.get_by_label("Format of the log").select_option("jsonl")
    with page.expect_download() as download:
        button(page, "Download").dblclick()
    assert download.value.suggested_filename == f"{experiment.key}.jsonl"
    rows = map(json.loads, download.value.path().read_text().splitlines())
    assert [row["round"] for row in rows] == [1, 2, 3, 4, 5]
    assert len(exports) == 1
