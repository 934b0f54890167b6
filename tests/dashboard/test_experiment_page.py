import random
import time

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import MARKOV, PHONE, arm_names, button, overflows
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow


def figure(page, name):
    return page.locator(f"#figures [data-text={name}]")


def settings(page):
    expect(page.locator("#settings dd").first).to_be_visible()
    terms, texts = (page.locator(f"#settings {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(terms, texts, strict=True))


def test_the_page_comes_alive_without_a_reload(page, experiment):
    experiment.create(["poor", "fine"], min_share=0.5)
    page.goto(experiment.url)
    expect(page.locator("#next-step")).to_contain_text("first decision")
    expect(page.locator("#facts")).to_contain_text("No decision yet")
    expect(page.locator("#leaders")).to_be_hidden()

    for _ in range(4):
        experiment.play(50, lambda arm: {"value": arm == "fine"})
    experiment.call("POST", "/decisions")

    expect(figure(page, "round")).to_have_text("201")
    expect(figure(page, "pending")).to_have_text("1")
    expect(page.locator("#leaders")).to_have_text("fine")
    expect(page.locator("#certainty")).to_have_text("clear")
    expect(page.locator("#verdict-text")).to_have_text(
        experiment.call("GET", "/report")["verdict"]["text"]
    )
    expect(page.locator("#next-step")).to_contain_text("Freeze it")

    page.clock.set_fixed_time(time.time() + 3.5 * 3600)
    expect(page.locator("#facts")).to_contain_text("Last decision 3 hours ago")


def test_means_intervals_and_transitions(page, experiment):
    experiment.create(["steady", "jumpy"], MARKOV)
    experiment.teach("state", steady=["good"] * 9 + ["bad"] * 3, jumpy=["good", "bad"] * 100)
    report = experiment.call("GET", "/report")
    page.goto(experiment.url)

    jumpy = page.locator("#arms tr", has_text="jumpy")
    expect(jumpy.locator(".mean")).to_have_text("0.500")
    shown = [float(end) for end in jumpy.locator(".range").inner_text().split(" to ")]
    assert shown == pytest.approx(report["arms"][1]["adjusted_interval"], rel=0.005)
    expect(page.locator("#certainty")).to_have_text("open")
    expect(page.locator("#verdict")).to_contain_text("“jumpy” contradict the model")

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
    expect(page.locator("#figures dd:visible")).to_have_text(["0", "1", "3"])


def test_every_setting_is_shown_unrounded(page, experiment):
    window = {"seconds": 5400, "state": "bad", "learn_early": True}
    holdout = {"share": 0.0004, "arms": ["b"]}
    limits = {"min_share": 0.00125, "max_share": 0.9, "max_pending": {"a": 7}}
    experiment.create(["a", "b"], MARKOV, reward_window=window, holdout=holdout, **limits)
    page.goto(experiment.url)
    shown = settings(page)
    assert shown["Holdout"] == "0.04%, to “b”"
    assert shown["Reward window"] == "90 minutes, then “bad”; rewards are learned on arrival"
    assert shown["Shares"] == "Each arm at least 0.125% and at most 90%"
    assert shown["Most pending"] == "7 for “a”"
    expect(page.locator("#states td")).to_have_text(["0", "0.9", "0.1", "1", "0.1", "0.9"])


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ((1000.40, 1000.11), ["1,000.40", "1,000.11"]),
        ((-0.5000012, -0.5000034), ["-0.5000012", "-0.5000034"]),
        ((25e6, 0.123456), ["25,000,000", "0.123"]),
    ],
)
def test_means_have_the_digits_that_tell_them_apart(page, experiment, values, shown):
    sigma = abs(values[0] - values[1])
    experiment.create(["a", "b"], {"family": "gaussian", "sigma": sigma})
    experiment.teach("value", a=[values[0]], b=[values[1]])
    page.goto(experiment.url)
    expect(page.locator("#arms .mean")).to_have_text(shown)
    assert float(settings(page)["Model"].split("sigma ")[1].replace(",", "")) == pytest.approx(
        sigma
    )


def test_costs_put_the_cheapest_first(page, experiment):
    costs = {"dear": 9, "cheap": 1, "middling": 4}
    experiment.create(list(costs), {"family": "gaussian", "sigma": 1}, goal="minimize")
    experiment.teach("value", **{arm: [cost] * 5 for arm, cost in costs.items()})
    page.goto(experiment.url)
    expect(arm_names(page)).to_have_text(["cheap", "middling", "dear"])
    expect(page.locator("#mean-heading")).to_have_text("Mean cost")
    expect(figure(page, "totalReward")).to_have_text("Total cost 70.0")


def test_moving_arms_show_the_present_and_ask_before_freezing(page, experiment):
    policy = {"name": "load_aware"}
    experiment.create(["slow", "quick"], {"family": "amount"}, goal="minimize", policy=policy)
    for _ in range(10):
        experiment.play(4, lambda arm: {"value": 0.1 if arm == "quick" else 2})
    slow, quick = (arm["current_mean"] for arm in experiment.call("GET", "/report")["arms"])
    page.goto(experiment.url)
    expect(page.locator("#leaders-title")).to_contain_text("at present")
    shown = [float(text) for text in page.locator("#arms .now").all_inner_texts()]
    assert shown == pytest.approx([quick, slow], rel=0.01)
    button(page, "Freeze").click()
    expect(page.get_by_role("dialog")).to_contain_text("These arms move")
    assert experiment.call("GET")["status"] == "running"
    button(page, "Freeze anyway").click()
    expect(page.locator("#status")).to_have_text("frozen")


def test_slots_keep_the_order_of_the_leaders(page, experiment):
    experiment.create(["c", "b", "a"], plays=2, slots=[1, 0.5])
    experiment.teach("value", a=[1] * 9 + [0], b=[1, 0] * 5, c=[0] * 10)
    page.goto(experiment.url)
    expect(page.locator("#leaders li")).to_have_text(["a", "b"])
    expect(page.locator("#leaders-title")).to_contain_text("order of the slots")
    assert settings(page)["Slots"] == "Weights 1, 0.5"


def test_context_names_a_winner_for_each_segment_and_none_for_all(page, experiment):
    experiment.create(["mobile", "desktop"], policy={"name": "contextual", "seed": 1})
    draw = random.Random(0)

    def context_matters():
        devices = draw.choices(["mobile", "desktop"], k=100)
        requests = [{"context": {"<b>device": device}} for device in devices]
        decisions = experiment.call("POST", "/decisions/batch", requests=requests)["items"]
        rewards = [
            {"decision_id": each["id"], "arm": each["arms"][0], "value": each["arms"] == [device]}
            for each, device in zip(decisions, devices, strict=True)
        ]
        experiment.call("POST", "/rewards", rewards=rewards)
        time.sleep(0.3)  # Training runs in the background.
        return experiment.call("GET", "/report")["context"]["matters"]

    wait_until(context_matters, seconds=180)
    page.goto(experiment.url)
    expect(page.locator("#context-text")).to_contain_text("Choosing by context earns")
    expect(page.locator("#features")).to_contain_text("<b>device")
    assert set(page.locator("#segments td:nth-child(3)").all_inner_texts()) == {"mobile", "desktop"}
    expect(page.locator("#leaders")).to_be_hidden()
    expect(page.locator("#arms")).not_to_contain_text("leader")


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
    page.locator("#mean-chart").hover()
    expect(page.locator("#mean-chart .readout")).to_contain_text("<b>x</b> &lt; %{y}")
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
