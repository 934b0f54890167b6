"""Signing in, named keys, the record, and a server that goes away."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    Experiment,
    agree,
    arm_names,
    ask,
    button,
    complaints,
    fill,
    refresh,
    restart_with,
    sign_in,
    unfold,
)

pytestmark = pytest.mark.slow


def test_keys_decide_what_a_visitor_sees(page, keyed):
    Experiment(keyed, "uplinks").create(["a", "b"]).play(2, lambda arm: {"value": 1})
    page.goto(keyed.url)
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
    unfold(page, "Settings and the log")
    expect(page.get_by_role("button")).to_have_text(["Sign out", "a", "b", "Download"])
    with page.expect_download() as download:
        button(page, "Download").click()
    assert len(download.value.path().read_text().splitlines()) == 3

    button(page, "Sign out").click()
    named = keyed.http.post("/v1/keys", json={"name": "operator", "role": "admin"}).json()
    sign_in(page, named["secret"])
    ask(page, "Pause")
    agree(page)
    expect(page.locator("#status")).to_have_text("paused")
    keyed.http.delete("/v1/keys/operator").raise_for_status()
    refresh(page)
    expect(page.get_by_text("no longer opens")).to_be_visible()


def test_signing_out_reaches_every_tab_even_one_that_is_away(page, keyed):
    page.goto(keyed.url)
    sign_in(page, "admin-key")
    expect(button(page, "New experiment")).to_be_visible()
    second, away = page.context.new_page(), page.context.new_page()
    for tab in (second, away):
        tab.goto(keyed.url)
        expect(button(tab, "New experiment")).to_be_visible()
    assert "admin-key" not in str(page.context.storage_state())
    away.goto(f"{keyed.url}/healthz")

    button(second, "Sign out").click()
    expect(page.get_by_label("Access key")).to_be_visible()
    away.go_back()
    for tab in (away, second, page):
        expect(tab.get_by_label("Access key")).to_be_visible()
        assert "admin-key" not in tab.evaluate("JSON.stringify(sessionStorage)")


def test_a_key_is_made_used_recorded_and_revoked(page, keyed):
    page.goto(keyed.url)
    sign_in(page, "admin-key")
    expect(page.locator("#version")).to_have_text(keyed.http.get("/healthz").json()["version"])
    page.get_by_role("link", name="Keys").click()
    form = ask(page, "New key")
    fill(form, name="shop-team", role="public")
    button(form, "Make the key").click()
    expect(form.get_by_role("alert")).to_contain_text("needs “Experiments”")
    fill(form, name="shop team", role="admin", experiments="shop-*")
    button(form, "Make the key").click()
    assert complaints(form).keys() == {"name"}
    fill(form, name="shop-team")
    agree(page)
    expect(page.locator("#keys")).to_contain_text("shop-*")
    as_team = {"Authorization": f"Bearer {page.locator('#secret').inner_text()}"}
    Experiment(keyed, "shop-old").create(["a", "b"])
    keyed.http.delete("/v1/experiments/shop-old", headers=as_team).raise_for_status()

    expect(ask(page, "Revoke shop-team")).to_contain_text("locked out of shop-*")
    agree(page)
    expect(page.locator("#secret")).to_be_empty()
    assert keyed.http.get("/v1/access", headers=as_team).status_code == 401

    page.get_by_role("link", name="Record").click()
    expect(page.locator("#record p").first).to_have_text("Revoked the key “shop-team”")
    page.get_by_label("Only this experiment").fill("shop-old")
    expect(page.locator("#record p")).to_have_text(["shop-old Deleted", "shop-old Created"])
    expect(page.locator("#record small").first).to_contain_text("by shop-team")
    page.get_by_label("Only this experiment").fill("no such / key")
    expect(page.get_by_text("Nothing is recorded")).to_be_visible()


def test_an_outage_is_told_and_a_demoted_key_loses_its_buttons(page, guarded):
    page.goto(Experiment(guarded).create(["a", "b"]).url)
    sign_in(page, "admin-key")
    expect(page.locator("#connection")).to_have_text("live")
    # A stopped process keeps its port open, and answers nothing.
    guarded.process.send_signal(signal.SIGSTOP)
    refresh(page)
    expect(page.locator("#connection")).to_have_text("waiting")
    guarded.kill()
    expect(page.locator("#trouble")).to_contain_text(
        "does not answer. What you see may be out of date"
    )
    expect(arm_names(page)).to_have_count(2)

    ask(page, "Pause")
    restart_with(guarded, BANDIT_ADMIN_KEYS="other", BANDIT_READ_KEYS="admin-key")
    refresh(page)
    expect(page.locator("#connection")).to_have_text("live")
    expect(page.get_by_role("button")).to_have_text(["Sign out", "Copy", "a", "b"])
    assert page.get_by_role("alert").count() == 0
