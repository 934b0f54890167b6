import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


@pytest.fixture
def charted(page, experiment):
    """Arm a plays rounds 1 to 32 and earns 1 in each. Then it is retired, and b earns 3."""
    experiment.create(["a", "b"], {"family": "gaussian", "sigma": 1})
    for arm, other, value in [("a", "b", 1), ("b", "a", 3)]:
        if arm == "b":
            experiment.call("PATCH", "/arms", names=["a"], status="retired")
        for _ in range(2):
            decisions = experiment.call("POST", "/decisions/batch", count=16, exclude=[other])
            rewards = [
                {"decision_id": each["id"], "arm": arm, "value": value}
                for each in decisions["items"]
            ]
            experiment.call("POST", "/rewards", rewards=rewards)
    page.goto(experiment.url)
    expect(page.locator("#share-chart .band")).to_have_count(2)
    return page


def test_bands_and_marks_stand_at_their_rounds(charted):
    chart = charted.locator("#share-chart")
    chart.scroll_into_view_if_needed()
    a = chart.locator(".band").first.bounding_box()
    mark = chart.locator(".mark circle").bounding_box()
    # The axis runs from round 16 to 64, so round 32 is a third of the way.
    assert mark["x"] + mark["width"] / 2 == pytest.approx(a["x"] + a["width"] / 3, abs=1)
    band_at = """([x, y]) =>
        [...document.querySelectorAll(".band")].indexOf(document.elementFromPoint(x, y))"""
    row = a["y"] + a["height"] * 0.45
    assert [charted.evaluate(band_at, [a["x"] + a["width"] * at, row]) for at in (0.3, 0.37)] == [
        0,
        1,
    ]


def test_a_chart_is_read_by_keyboard(charted):
    chart = charted.get_by_role("slider", name="Mean reward so far")
    chart.focus()
    expect(chart).to_have_attribute("aria-valuetext", "Round 64; a 1.00; b 3.00")
    chart.press("Home")
    chart.press("ArrowRight")
    expect(chart).to_have_attribute("aria-valuetext", "Round 32; a 1.00; b –")
    chart.press("ArrowRight")
    expect(chart.locator(".readout")).to_be_visible()
    expect(chart.locator(".readout small")).to_have_text("1. Retired “a”")


def test_a_chart_is_read_as_a_table(charted):
    figure = charted.get_by_role("figure", name="Share of plays")
    figure.get_by_text("As a table").click()
    expect(figure.locator("tbody th")).to_have_text(["17–32", "33–48", "49–64"])
    expect(figure.locator("td")).to_have_text(["100.0%", "0.0%", *["0.0%", "100.0%"] * 2])
