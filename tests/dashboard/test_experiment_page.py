import time

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

MARKOV = {
    "family": "markov",
    "states": [{"name": "bad", "reward": 0}, {"name": "good", "reward": 1}],
    "transitions": [[0.9, 0.1], [0.1, 0.9]],
}
PHONE = {"width": 360, "height": 740}


def figure(page, name):
    return page.locator(f"#figures [data-text={name}]")


def arm_names(page):
    return page.locator("#arms [data-text=name]")


def traces(page, chart):
    expect(page.locator(f"#{chart} .scatterlayer .trace").first).to_be_attached()
    return page.evaluate("id => document.getElementById(id).data.map(t => t.y)", chart)


def overflows(page):
    return page.evaluate("() => document.documentElement.scrollWidth > innerWidth")


def test_the_page_comes_alive_without_a_reload(page, experiment):
    experiment.create(["poor", "fine"])
    page.goto(experiment.url)
    expect(page.get_by_text("Waiting for the first reward")).to_be_visible()
    expect(page.locator("#leaders")).to_be_hidden()

    for _ in range(4):
        experiment.play(50, lambda arm: {"value": arm == "fine"})
    experiment.call("POST", "/decisions")

    expect(figure(page, "round")).to_have_text("201")
    expect(figure(page, "pending")).to_have_text("1")
    expect(page.locator("#leaders")).to_have_text("fine")
    expect(page.locator("#certainty")).to_have_text("clear")
    expect(page.locator("#arms .mean")).to_have_text(["1.00", "0"])
    assert [means[-1] for means in traces(page, "mean-chart")] == [0, 1]
    poor, fine = traces(page, "share-chart")
    assert sum(poor[1:]) + sum(fine[1:]) == 151  # The chart starts at the first snapshot.
    assert sum(fine) > 5 * sum(poor)


def test_means_intervals_and_transitions(page, experiment):
    experiment.create(["steady", "jumpy"], MARKOV)
    experiment.teach("state", steady=["good"] * 9 + ["bad"] * 3, jumpy=["good", "bad"] * 100)
    report = experiment.call("GET", "/report")
    page.goto(experiment.url)

    jumpy = page.locator("#arms tr", has_text="jumpy")
    expect(jumpy.locator(".mean")).to_have_text("0.500")
    shown = [float(end) for end in jumpy.locator(".range").inner_text().split(" to ")]
    assert shown == pytest.approx(report["arms"][1]["interval"], rel=0.005)
    expect(page.locator("#certainty")).to_have_text("still open")
    expect(page.locator("#warnings")).to_contain_text("“jumpy” contradict the model")

    page.get_by_role("button", name="steady", exact=True).click()
    expect(page.locator("#observed td")).to_have_text(["1.000", "0.000", "0.111", "0.889"])
    page.get_by_role("button", name="jumpy", exact=True).click()
    expect(page.locator("#observed td")).to_have_text(["0.000", "1.000", "1.000", "0.000"])
    # The member of this family whose mean is 0.5 is its generator.
    expect(page.locator("#modelled td")).to_have_text(["0.900", "0.100", "0.100", "0.900"])


def test_lift_and_loss(page, experiment):
    holdout = {"share": 0.3, "arms": ["old"]}
    experiment.create(["old", "new"], {"family": "gaussian", "sigma": 1}, holdout=holdout)
    for _ in range(3):
        experiment.play(100, lambda arm: {"value": 10 if arm == "old" else 15})
    relative = experiment.call("GET", "/report")["lift"]["relative"]
    page.goto(experiment.url)
    expect(figure(page, "lift")).to_contain_text("%")
    assert float(figure(page, "lift").inner_text()[:-1]) == pytest.approx(100 * relative, abs=0.06)
    expect(figure(page, "liftNote")).to_contain_text("95%: +")
    expect(figure(page, "loss")).to_have_text("< 0.1%")
    expect(page.locator("#transitions")).to_be_hidden()


def test_late_and_defaulted_rewards(page, experiment):
    experiment.create(["a", "b"], reward_window={"seconds": 0.01, "value": 0})
    first, *_ = experiment.call("POST", "/decisions/batch", count=3)["items"]
    time.sleep(0.02)
    reward = {"decision_id": first["id"], "arm": first["arms"][0], "value": 1}
    experiment.call("POST", "/rewards", rewards=[reward])
    page.goto(experiment.url)
    expect(page.locator("#figures dd")).to_have_text(["0", "1", "3"])


def test_an_experiment_is_run_by_keyboard(page, experiment):
    def press(name):
        """Tabs to the control, as someone with no mouse must."""
        control = page.get_by_role("button", name=name, exact=True)
        expect(control).to_be_visible()
        for _ in range(40):
            if control.evaluate("control => control === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    experiment.create(["a", "b"], plays=2)
    page.goto(experiment.url)
    for button, status in [("Pause", "paused"), ("Freeze", "frozen"), ("Resume", "running")]:
        press(button)
        expect(page.locator("#status")).to_have_text(status)
        assert experiment.call("GET")["status"] == status

    press("Retire a")
    expect(page.locator("#arms-error")).to_contain_text("Add or restore an arm first")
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


def test_a_thousand_arms_on_a_phone(page, experiment):
    arms = [f"arm {number}" for number in range(1000)]
    experiment.create(arms, policy={"name": "thompson", "seed": 0})
    for _ in range(3):
        experiment.play(1000, lambda arm: {"value": arm == "arm 777"})
    page.set_viewport_size(PHONE)
    page.goto(experiment.url)
    expect(arm_names(page)).to_have_count(20)
    expect(arm_names(page).first).to_have_text("arm 777")
    assert len(traces(page, "share-chart")) == 9
    assert not overflows(page)

    page.get_by_label("Order of arms").select_option("name")
    page.get_by_role("button", name="Next").click()
    expect(arm_names(page).first).to_have_text("arm 20")
    page.get_by_label("Find an arm").fill("ARM 999")
    expect(arm_names(page)).to_have_text(["arm 999"])
    arm_names(page).click()
    expect(page.locator("#legend")).to_contain_text("arm 999")


def test_names_stay_text(page, experiment):
    names = ["<script>alert(1)</script>", "<b>x</b> &lt; %{y}", "=1+1", "a/b?c=d&e#f", "канал 六"]
    states = [{"name": "<img src=x>", "reward": 0}, {"name": "W" * 200, "reward": 1}]
    model = {"family": "markov", "states": states}
    experiment.create([*names, "W" * 200], model, plays=6, description="<i>plain</i>")
    for _ in range(3):
        experiment.play(16, lambda arm: {"state": "<img src=x>"})
    page.set_viewport_size(PHONE)
    page.goto(experiment.url)

    for place in (arm_names(page), page.locator("#leaders li"), page.locator("#legend li")):
        expect(place).to_have_count(6)
        assert set(names) < set(place.all_text_contents())
    expect(page.locator("#description")).to_have_text("<i>plain</i>")
    expect(page.locator("#observed tbody th").first).to_have_text("<img src=x>")
    traces(page, "mean-chart")
    page.locator("#mean-chart").hover()
    expect(page.locator("#mean-chart .hoverlayer")).to_contain_text("<b>x</b> &lt; %{y}")
    assert not overflows(page)

    page.get_by_role("button", name="a/b?c=d&e#f", exact=True).click()
    expect(page.locator("#inspected")).to_have_text("a/b?c=d&e#f")


def test_a_deleted_experiment_is_said_to_be_gone(page, experiment):
    experiment.create(["a", "b"])
    page.goto(experiment.url)
    expect(arm_names(page)).to_have_count(2)
    experiment.call("DELETE")
    expect(page.get_by_role("heading", name="No such experiment")).to_be_visible()
    expect(page.get_by_role("button", name="Pause")).to_be_hidden()
