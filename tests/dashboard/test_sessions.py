import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Experiment, button, restart_with, sign_in

pytestmark = pytest.mark.slow


def test_keys_decide_what_a_visitor_sees(page, guarded):
    Experiment(guarded, "uplinks").create(["a", "b"]).play(2, lambda arm: {"value": 1})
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
    expect(page.get_by_role("button")).to_have_text(["Sign out", "a", "b", "Download"])
    with page.expect_download() as download:
        button(page, "Download").click()
    assert len(download.value.path().read_text().splitlines()) == 3

    button(page, "Sign out").click()
    sign_in(page, "admin-key")
    button(page, "Pause").click()
    expect(page.locator("#status")).to_have_text("paused")


def test_tabs_sign_in_and_out_together(page, guarded):
    page.goto(guarded.url)
    sign_in(page, "admin-key")
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    second = page.context.new_page()
    second.goto(guarded.url)
    expect(button(second, "New experiment")).to_be_visible()
    assert page.context.storage_state() == {"cookies": [], "origins": []}

    button(second, "Sign out").click()
    expect(page.get_by_label("Access key")).to_be_visible()
    expect(second.get_by_label("Access key")).to_be_visible()


def test_a_demoted_key_loses_its_buttons_and_then_the_page(page, guarded):
    page.goto(guarded.url)
    sign_in(page, "admin-key")
    button(page, "New experiment").click()

    restart_with(guarded, BANDIT_ADMIN_KEYS="other", BANDIT_READ_KEYS="admin-key")
    expect(page.locator("#read-only")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Sign out"])

    restart_with(guarded, BANDIT_READ_KEYS="read-key", BANDIT_CLIENT_KEYS="admin-key")
    expect(page.get_by_text("no longer opens")).to_be_visible()
    sign_in(page, "read-key")
    expect(page.get_by_text("No experiments yet")).to_be_visible()
