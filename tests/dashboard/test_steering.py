"""Changing an experiment from its page."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    FIXED,
    PHONE,
    agree,
    arm_names,
    ask,
    button,
    complaints,
    fill,
    refresh,
    terms,
    unfold,
)

pytestmark = pytest.mark.slow


def recorded(page):
    return page.locator("#changes p")


def hold(page, method):
    """Gives the list in which requests of that method wait for the test."""
    held = []

    def route(route):
        return held.append(route) if route.request.method == method else route.continue_()

    page.route("**/v1/experiments/*", route)
    return held


def edit(page):
    if not button(page, "Edit").is_visible():
        unfold(page, "Settings and the log")
    return ask(page, "Edit")


def test_a_launch_is_ramped_shipped_and_reopened_by_keyboard(page, experiment):
    def press(name, says=None):
        """Tabs to the control, as someone with no mouse must."""
        scope = page.get_by_role("dialog") if says else page
        if says:
            expect(scope).to_contain_text(says)
        control = button(scope, name)
        expect(control).to_be_visible()
        for _ in range(30):
            if control.evaluate("control => control === document.activeElement"):
                page.keyboard.press("Enter")
                return says and expect(scope).to_be_hidden()
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    experiment.create(
        ["old", "new", "bad"],
        policy=FIXED,
        traffic=0.1,
        sticky_seconds=3600,
        holdout={"share": 0.05},
    )
    experiment.teach("value", old=[1, 0] * 100, new=[1, 1, 1, 0] * 50, bad=[0] * 200)
    page.goto(experiment.url)
    press("Ramp")
    page.keyboard.press("Control+A")
    page.keyboard.type("60%")
    press("Set traffic", says="the other 40% gets “old” and is not counted")
    assert experiment.call("GET")["traffic"] == 0.6

    press("Retire bad")
    press("Retire", says="its returning visitors are moved to another arm")
    expect(button(page, "Restore bad")).to_be_focused()

    press("Ship “new”")
    press(
        "Ship", says="at once, including returning visitors, the holdout (5%) and the 40% outside"
    )
    expect(page.locator("#sentence")).to_have_text("“new” is shipped to everyone.")
    assert experiment.call("POST", "/decisions", subject="any")["reason"] == "shipped"

    expect(page.locator("#act")).to_be_focused()
    page.keyboard.press("Enter")
    press("Reopen", says="go back to the arms that they had")
    expect(recorded(page)).to_have_text(
        ["Reopened", "Shipped “new”", "Retired “bad”", "Traffic: 10% → 60%"]
    )


def test_shipping_an_unproved_arm_says_so(page, experiment):
    page.goto(experiment.create(["a", "b", "c"], plays=2).url)
    form = ask(page, "Ship")
    fill(form, winners="c, nobody")
    button(form, "Ship").click()
    assert complaints(form).keys() == {"winners"}
    fill(form, winners="c\nb")
    expect(form).to_contain_text("“c” and “b” are not proved best.")
    agree(page)
    assert experiment.call("GET")["winners"] == ["c", "b"]


def test_a_freeze_says_whom_it_leaves_out_and_outlasts_a_pause(page, experiment):
    experiment.create(["a", "b", "c"], sticky_seconds=86_400, holdout={"share": 0.1})
    experiment.teach("value", a=[0, 0, 0], b=[1, 1, 0], c=[1, 0, 0])
    left_out = "leaves out returning visitors (who keep their arms for 1 day) and the holdout (10%)"
    page.goto(experiment.url)
    expect(ask(page, "Freeze")).to_contain_text(left_out)
    agree(page)
    expect(page.locator("#sentence")).to_contain_text("It is frozen on “b”")
    expect(page.locator("#advice")).to_contain_text(left_out)
    expect(ask(page, "Pause")).to_contain_text("Every request for a decision is refused")
    agree(page)
    expect(ask(page, "Resume")).to_contain_text("it is frozen as before the pause")
    agree(page)
    expect(page.locator("#status")).to_have_text("frozen")

    expect(ask(page, "Retire b")).to_contain_text("will serve the runner-up")
    agree(page)
    experiment.call("PATCH", description="Why")
    refresh(page)
    expect(recorded(page)).to_have_text(
        [
            "Description: none → “Why”",
            "The freeze now serves “c”",
            "Retired “b”",
            "Frozen on “b”",
            "Paused",
            "Frozen on “b”",
        ]
    )


def test_a_change_that_was_sent_cannot_seem_cancelled(page, server, experiment):
    page.goto(experiment.create(["a", "b"]).url)
    unfold(page, "Settings and the log")
    form = ask(page, "Delete experiment")
    fill(form, confirmation=experiment.key.upper())
    button(form, "Delete for good").click()
    assert complaints(form).keys() == {"confirmation"}
    held = hold(page, "DELETE")
    fill(form, confirmation=experiment.key)
    button(form, "Delete for good").click()
    expect(button(form, "Cancel")).to_be_disabled()
    button(form, "Cancel").click(force=True)
    page.keyboard.press("Escape")
    expect(form).to_be_visible()
    held.pop().continue_()
    expect(page).to_have_url(f"{server.url}/")
    assert server.http.get(f"/v1/experiments/{experiment.key}").status_code == 404


def test_a_save_that_fails_after_escape_is_told(page, experiment):
    page.goto(experiment.create(["a", "b"]).url)
    form, held = edit(page), hold(page, "PATCH")
    fill(form, minShare="90%")
    button(form, "Save").click()
    expect(button(form, "Saving…")).to_be_visible()
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(form).to_be_hidden()
    held.pop().continue_()
    expect(page.locator("#failure")).to_contain_text("Save failed. Not every arm can get that much")


def test_a_pause_whose_answer_is_lost_is_not_called_a_failure(page, experiment):
    page.goto(experiment.create(["a", "b"]).url)
    form, held = ask(page, "Pause"), hold(page, "PATCH")
    button(form, "Pause").click()
    expect(button(form, "Working…")).to_be_visible()
    experiment.call("PATCH", status="paused")
    held.pop().abort("timedout")
    expect(form.get_by_role("alert")).to_contain_text("may still take effect")
    expect(page.locator("#status")).to_have_text("paused")


def test_a_double_click_only_asks(page, experiment):
    page.set_viewport_size(PHONE)
    page.goto(experiment.create(["a", "b", "c"]).url)
    button(page, "Retire a").dblclick()
    button(page.get_by_role("dialog"), "Retire").dblclick()
    expect(button(page, "Restore a")).to_be_visible()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(recorded(page)).to_have_text(["Retired “a”"])


def test_rows_stay_put_under_the_pointer(page, experiment):
    experiment.create(["a", "b"])
    experiment.teach("value", a=[1, 0], b=[0, 0])
    page.goto(experiment.url)
    page.get_by_role("button", name="Retire b").hover()
    experiment.teach("value", b=[1] * 20)
    refresh(page)
    expect(page.locator("#arms [data-standing=leader]")).to_have_attribute("data-key", "b")
    expect(arm_names(page)).to_have_text(["a", "b"])
    page.mouse.move(0, 0)
    refresh(page)
    expect(arm_names(page)).to_have_text(["b", "a"])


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


def test_a_share_that_a_new_arm_puts_out_of_reach_is_not_claimed(page, experiment):
    page.goto(experiment.create(["a", "b"], min_share=0.5).url)
    form = ask(page, "Add arms")
    fill(form, names="c")
    expect(form).to_contain_text("at least 50% for each arm, which cannot be met")
    agree(page)
    expect(page.locator("#settings")).to_contain_text("As near as 3 arms allow to at least 50%")


def test_an_edit_sends_only_what_was_edited_and_is_recorded(page, experiment):
    window, metrics = {"seconds": 600, "value": 0}, {"slow": {"goal": "minimize", "guardrail": 0.2}}
    experiment.create(["a", "b"], reward_window=window, max_share=0.9, metrics=metrics)
    page.goto(experiment.url)
    form = edit(page)
    expect(form.get_by_label("Wait for a result")).to_have_value("10 minutes")
    experiment.call("PATCH", description="A colleague’s")
    fill(
        form, policy="thompson", minShare="60%", maxShare="", maxPending="z = 1", windowSeconds="2h"
    )
    button(form, "Save").click()
    assert complaints(form).keys() == {"minShare", "maxPending"}
    fill(form, minShare="10%", maxPending="a = 5", metricGuardrail="")
    button(form, "Add a metric").click()
    fill(form.locator(".metric").last, metricName="refund", metricKind="any", metricGuardrail="5%")
    agree(page)
    expect(recorded(page)).to_have_count(6)
    assert set(recorded(page).all_text_contents()) == {
        "Description: none → “A colleague’s”",
        "Wait for a result: 10 minutes → 2 hours",
        "Most pending: none → 5 for “a”",
        "Shares: at most 90% for each arm → at least 10% for each arm",
        "Policy: Round-robin KL-UCB, delta 0.05, loglog weight 3 → Thompson sampling",
        "Metrics: “slow” (guardrail 20%) → “slow”, “refund” (guardrail 5%)",
    }
    assert terms(page, "#settings")["Metrics"] == "“slow”, “refund” (guardrail 5%)"


def test_a_policy_keeps_its_options_when_switched_away_and_back(page, server, experiment):
    policy = {"name": "load_aware", "failure_cost": 7}
    experiment.create(["a", "b"], {"family": "amount"}, goal="minimize", policy=policy)
    review = server.http.post("/v1/review", json=experiment.call("GET", "/definition")).json()
    page.goto(experiment.url)
    form = edit(page)
    offered = form.locator("[name=policy] option:enabled").evaluate_all(
        "all => all.map(o => o.value)"
    )
    assert set(offered) == {name for name, why in review["policies"].items() if why is None}
    assert "klucb" not in offered
    fill(form, policy="thompson")
    expect(form.get_by_label("Cost of a failure")).to_be_hidden()
    agree(page)
    expect(recorded(page)).to_have_count(1)
    fill(edit(page), policy="load_aware")
    agree(page)
    assert experiment.call("GET")["policy"] == policy


def test_a_long_record_of_changes_is_shown_whole(page, experiment):
    experiment.create(["a", "b"])
    for number in range(1, 102):
        experiment.call("PATCH", max_pending=number)
    page.goto(experiment.url)
    expect(page.locator("#changes li")).to_have_count(101)
    experiment.call("PATCH", status="paused")
    refresh(page)
    expect(page.locator("#changes li").first).to_contain_text("102Paused")


def test_the_log_downloads_once_in_the_chosen_format(page, experiment):
    experiment.create(["a", "b"])
    experiment.play(5, lambda arm: {"value": 1})
    page.goto(experiment.url)
    unfold(page, "Settings and the log")
    exports = []
    page.on("request", lambda request: "/export" in request.url and exports.append(request))
    page.get_by_label("Format of the log").select_option("jsonl")
    with page.expect_download() as download:
        button(page, "Download").dblclick()
    assert download.value.suggested_filename == f"{experiment.key}.jsonl"
    rows = map(json.loads, download.value.path().read_text().splitlines())
    assert [row["round"] for row in rows] == [1, 2, 3, 4, 5]
    assert len(exports) == 1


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
    form = ask(page, "Pause")
    button(form, "Pause").click()
    expect(form.get_by_role("alert")).to_contain_text(complaint)
    expect(page.locator("#trouble")).to_contain_text(complaint)
    expect(page.locator("#missing")).to_be_hidden()
