import pytest
from playwright.sync_api import expect

from tests.support.dashboard import agree, ask
from tests.support.experiments import BERNOULLI, Trial
from tests.support.prefix_proxy import under_prefix
from tests.support.servers import COMMAND, Server

pytestmark = pytest.mark.slow


def test_the_dashboard_works_behind_a_proxy_that_strips_a_prefix(page, tmp_path):
    command = (*COMMAND, "serve", "--root-path", "/tools/bandit/")
    with (
        Server(f"sqlite:///{tmp_path}/bandit.db", command=command) as server,
        under_prefix(server.url, "/tools/bandit") as url,
    ):
        experiment = Trial(server.http, key="banners", model=BERNOULLI)
        experiment.play(20, lambda arm: int(arm == "a"))
        answers = []
        page.on("response", lambda response: answers.append((response.url, response.status)))
        page.goto(f"{url}/")
        page.get_by_role("link", name="banners").click()
        expect(page).to_have_url(f"{url}/ui/banners")
        expect(page.locator("#trend-chart svg").first).to_be_visible()
        ask(page, "Pause")
        agree(page)
        expect(page.locator("#status")).to_have_text("paused")
        expect(page.locator("#code")).to_contain_text(f"{url}/v1/experiments/banners")
        assert experiment.report()["status"] == "paused"
        assert [each for each in answers if not each[0].startswith(url) or each[1] >= 400] == []
        page.close()
