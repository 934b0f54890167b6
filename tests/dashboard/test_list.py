import pytest
from playwright.sync_api import expect

from tests.support.dashboard import MARKOV, PHONE, Experiment, button, overflows
from tests.support.servers import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('list')}/bandit.db") as server:
        for number in range(148):
            Experiment(server, f"trial-{number:03}").create(["a", "b"])
        Experiment(server, "trial-007").call("PATCH", status="paused", description="<b>50%</b> off")
        Experiment(server, "trial-008").call("PATCH", description="Été: a layout for pricing")
        behind = Experiment(server, "trial-009")
        behind.teach("value", a=[0, 0, 1], b=[0, 1, 1])
        behind.play(1, lambda arm: {"value": arm == "b"})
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
    expect(page.locator("#total")).to_have_text("150 experiments")
    expect(links(page).first).to_have_text("won")
    button(page, "Next").click()
    expect(links(page).first).to_have_text("trial-099")
    expect(links(page).first).to_be_in_viewport()
    links(page).first.click()
    expect(page.locator("#status")).to_be_visible()
    page.go_back()
    expect(links(page).first).to_have_text("trial-099")
    page.reload()
    expect(page.locator("#pager")).to_contain_text("51–100 of 150")
    page.go_back()
    expect(links(page).first).to_have_text("won")

    page.goto(f"{crowded.url}/?from=9999&sort=nonsense&status=nonsense")
    expect(page.locator("#pager")).to_contain_text("101–150 of 150")


def test_search_filters_and_order_are_kept_in_the_url(page, crowded):
    page.goto(f"{crowded.url}/?from=51")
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


def test_words_match_in_any_order_and_a_row_names_the_arm_in_front(page, crowded):
    page.goto(crowded.url)
    for words, key in [("pricing layout", "008"), ("trial-009", "009"), ("été", "008")]:
        page.get_by_label("Find an experiment").fill(words)
        expect(links(page)).to_have_text([f"trial-{key}"])
    page.get_by_label("Find an experiment").fill("trial-009")
    expect(page.locator(".findings .summary")).to_have_text("“b” is ahead so far.")


def test_what_needs_attention_is_one_tap_away_on_a_phone(page, crowded):
    page.set_viewport_size(PHONE)
    page.goto(crowded.url)
    page.get_by_role("link", name="2 experiments need attention").tap()
    expect(links(page)).to_have_text(["won", "misfit"])
    expect(page.locator(".findings .summary")).to_have_text(
        ["“a” is the best.", "The data contradict the model."]
    )
    assert not overflows(page)
    page.get_by_label("Verdict").select_option("clear")
    expect(links(page)).to_have_text(["won"])


def test_a_page_that_the_server_cut_short_leads_on_to_the_rest(page, crowded):
    def cut_short(route):
        route.continue_(url=route.request.url.replace("limit=50", "limit=4"))

    page.route("**/v1/experiments?*", cut_short)
    page.goto(f"{crowded.url}/?search=trial-00&sort=key")
    expect(page.locator("#pager")).to_contain_text("1–4 of 10")
    button(page, "Next").click()
    expect(links(page)).to_have_text([f"trial-00{number}" for number in range(4, 8)])


def test_the_record_is_paged(page, crowded):
    page.goto(f"{crowded.url}/record")
    expect(page.locator("#record p").first).to_have_text("won Created")
    button(page, "Older").click()
    expect(page.locator("#record p").first).to_have_text("trial-102 Created")
    button(page, "Newest").click()
    expect(page.locator("#record p").first).to_have_text("won Created")
