import pytest
from playwright.sync_api import expect

from tests.support.dashboard import MARKOV, PHONE, Experiment, button, overflows
from tests.support.servers import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('list')}/bandit.db") as server:
        for number in range(118):
            Experiment(server, f"trial-{number:03}").create(["a", "b"])
        Experiment(server, "trial-007").call("PATCH", status="paused", description="<b>50%</b> off")
        misfit = Experiment(server, "misfit").create(["a", "b"], MARKOV)
        misfit.teach("state", a=["good", "bad"] * 100)
        misfit.play(2, lambda arm: {"state": "good"})
        won = Experiment(server, "won").create(["a", "b"], min_share=0.5)
        for _ in range(4):
            won.play(50, lambda arm: {"value": arm == "a"})
        yield server


def links(page):
    return page.locator("#experiments a")


def test_the_page_is_kept_through_back_and_reload(page, crowded):
    page.goto(crowded.url)
    expect(page.locator("#total")).to_have_text("120 experiments")
    expect(links(page).first).to_have_text("won")
    button(page, "Next").click()
    expect(links(page).first).to_have_text("trial-069")
    expect(links(page).first).to_be_in_viewport()
    links(page).first.click()
    expect(page.locator("#status")).to_be_visible()
    page.go_back()
    expect(links(page).first).to_have_text("trial-069")
    page.reload()
    expect(page.locator("#pager")).to_contain_text("51–100 of 120")
    page.go_back()
    expect(links(page).first).to_have_text("won")

    page.goto(f"{crowded.url}/?page=99&sort=nonsense&status=nonsense")
    expect(page.locator("#pager")).to_contain_text("101–120 of 120")


def test_search_filters_and_order_are_kept_in_the_url(page, crowded):
    page.goto(f"{crowded.url}/?page=2")
    page.get_by_label("Find an experiment").fill("TRIAL-00")
    page.get_by_label("Order", exact=True).select_option("key")
    expect(links(page)).to_have_text([f"trial-00{number}" for number in range(10)])
    page.get_by_label("Status").select_option("paused")
    page.reload()
    expect(links(page)).to_have_text(["trial-007"])
    expect(page.locator("#experiments")).to_contain_text("<b>50%</b> off")
    expect(page.locator("#total")).to_have_text("1 experiment found")
    page.get_by_label("Find an experiment").fill("nothing & more")
    expect(page.get_by_text("No experiment matches")).to_be_visible()


def test_verdicts_and_checks_on_a_phone(page, crowded):
    page.set_viewport_size(PHONE)
    page.goto(f"{crowded.url}/?sort=rounds")
    won, misfit = (page.locator("#experiments tr").nth(place) for place in (0, 1))
    expect(won.locator(".verdict")).to_have_text("clear")
    expect(misfit.locator(".checks")).to_contain_text("model-mismatch")
    assert not overflows(page)
    page.get_by_label("Verdict").select_option("clear")
    expect(links(page)).to_have_text(["won"])
