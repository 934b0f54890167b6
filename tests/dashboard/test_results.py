"""What an experiment's page says."""

import random
import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    FIXED,
    MARKOV,
    PHONE,
    Experiment,
    agree,
    arm_names,
    ask,
    button,
    fill,
    overflows,
    refresh,
    terms,
    unfold,
)
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow

AMOUNT = {"family": "amount"}


def sentence(page):
    return page.locator("#sentence")


def score(page, arm, column=0):
    return page.locator(f"#arms tr[data-key='{arm}'] .score").nth(column)


def in_percent(versus):
    return [f"{100 * share:.1f}%" for share in (versus["relative"], *versus["relative_interval"])]


@pytest.fixture(scope="module")
def shop(server):
    """On phones “steps” earns more than “old”. “express” is slow, and its guardrail retires it."""
    metrics = {"seconds": {"goal": "minimize", "per": "report", "guardrail": 0.1}}
    shop = Experiment(server).create(
        ["old", "steps", "express"], AMOUNT, policy=FIXED, metrics=metrics, segments=["device"]
    )
    draw = random.Random(0)

    def reward(decision, device):
        (arm,) = decision["arms"]
        value = draw.gauss(14 if (arm, device) == ("steps", "phone") else 10, 1)
        seconds = draw.gauss(3 if arm == "express" else 2, 0.1)
        outcome = {"value": value, "metrics": {"seconds": seconds}}
        return {"decision_id": decision["id"], "arm": arm, **outcome}

    for _ in range(6):
        devices = ["phone", "phone", "desktop"] * 50
        requests = [{"context": {"device": device}} for device in devices]
        decisions = shop.call("POST", "/decisions/batch", requests=requests)["items"]
        shop.call("POST", "/rewards", rewards=list(map(reward, decisions, devices)))
    wait_until(lambda: shop.call("GET")["retired_arms"])
    return shop


@pytest.mark.parametrize("size", [{"width": 1280, "height": 720}, PHONE])
def test_the_first_screen_says_by_how_much_and_offers_to_ship(page, shop, size):
    page.set_viewport_size(size)
    page.goto(shop.url)
    gain, low, high = in_percent(
        shop.call("GET", "/report")["metrics"][0]["arms"][1]["versus_control"]
    )
    expect(sentence(page)).to_have_text(
        f"“steps” earns {gain} more a decision than “old” ({low} to {high}), "
        "and its guardrails hold. Ship it."
    )
    expect(button(page, "Ship “steps”")).to_be_in_viewport(ratio=1)
    expect(page.locator("#alarms")).to_contain_text("“express” did more harm")
    assert not overflows(page)


def test_the_scorecard_draws_each_difference_against_zero_and_its_guardrail(page, shop):
    def left(cell, part):
        return cell.locator(f".gap-bar .{part}").bounding_box()["x"]

    page.goto(shop.url)
    expect(arm_names(page)).to_have_text(["steps", "old", "express"])
    expect(page.locator("#metric-names")).to_contain_text("on average, guardrail 10%")
    gain, harm = score(page, "steps"), score(page, "express", 1)
    assert left(gain, "zero") < left(gain, "span") < left(gain, "at")
    assert left(harm, "zero") < left(harm, "limit") < left(harm, "span")
    expect(gain.locator(".gap")).to_have_attribute("data-tone", "good")
    expect(harm.locator(".gap")).to_have_attribute("data-tone", "danger")
    expect(page.locator("#arms .score .badge")).to_have_text(["holds", "breached"])
    expect(score(page, "old").locator(".gap")).to_have_count(0)

    rows = page.locator("#segment-table tbody tr")
    expect(rows.locator("th")).to_contain_text(["phone differs", "desktop differs"])
    phone, desktop = (
        float(gap.replace("−", "-")[:-1]) for gap in rows.locator(".gap").all_inner_texts()
    )
    assert (phone, desktop) == (pytest.approx(40, abs=4), pytest.approx(0, abs=4))
    page.get_by_label("Metric", exact=True).select_option("seconds")
    expect(rows.locator(".mean").first).to_have_text(re.compile(r"^(1\.9|2\.0)"))


def test_the_difference_over_time_is_read_by_keyboard_and_as_a_table(page, shop):
    page.goto(shop.url)
    chart = page.get_by_role("slider", name="Difference from “old” over time")
    chart.focus()
    gain, low, high = in_percent(
        shop.call("GET", "/report")["metrics"][0]["arms"][1]["versus_control"]
    )
    latest = f"+{gain} (+{low} to +{high})"
    expect(chart.locator(".readout")).to_contain_text(f"Decision 900steps {latest}")
    chart.press("Home")
    first = shop.call("GET", "/timeline")["comparison"]["rounds"][0]
    expect(chart).to_have_attribute("aria-valuetext", re.compile(f"^Decision {first}; steps"))
    page.locator("#over-time").get_by_text("As a table").click()
    expect(page.locator("#over-time td").last).to_have_text(latest)


def test_no_table_spills_out_of_its_card(page, experiment):
    metrics = {f"a rather long name for metric {number}": {} for number in range(3)}
    experiment.create(["W" * 60, "b"], AMOUNT, metrics=metrics, policy=FIXED)
    values = dict.fromkeys(metrics, 123_456_789.5)
    experiment.play(40, lambda arm: {"value": 1e8 + len(arm), "metrics": values})
    page.goto(experiment.url)
    spills = """() => [...document.querySelectorAll("#scorecard *")].some(node =>
        node.getBoundingClientRect().right > node.closest(".card").getBoundingClientRect().right)"""
    expect(arm_names(page)).to_have_count(2)
    for width in (1280, 1200, 1120, 1000, 700, 320):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("() => new Promise(requestAnimationFrame)")
        assert not page.evaluate(spills), width
        assert not overflows(page), width


def test_the_page_comes_alive_and_says_how_long_is_left(page, experiment):
    experiment.create(["old", "new"], policy=FIXED)
    page.goto(experiment.url)
    expect(sentence(page)).to_have_text("Nothing has asked for a decision yet.")
    expect(page.locator("#code")).to_be_in_viewport()
    for _ in range(4):
        experiment.succeed(200, old=0.30, new=0.33)
    refresh(page)
    expect(sentence(page)).to_have_text(re.compile(r"^It is too early to say: about \d.* to go\.$"))
    expect(page.locator("#advice")).to_have_text(
        re.compile(r"So far “new” succeeds [\d.]+% more often than “old” \([\d.]+% less to")
    )
    expect(page.locator("#act")).to_be_hidden()
    page.evaluate("later => { Date.now = () => later }", 1000 * (time.time() + 3.5 * 3600))
    refresh(page)
    expect(page.locator("#facts")).to_contain_text("last decision 3 hours ago")


def test_a_near_tie_is_shipped_only_once_its_guardrail_is_settled(page, experiment):
    metrics = {"refund": {"goal": "minimize", "guardrail": 0.05}}
    experiment.create(["old", "new"], policy=FIXED, metrics=metrics, tolerance=0.3)
    for _ in range(2):
        experiment.succeed(500, old=0.50, new=0.52)
    page.goto(experiment.url)
    expect(sentence(page)).to_contain_text("but the guardrail on “refund” is not yet proved")
    expect(page.locator("#act")).to_be_hidden()
    experiment.call("PATCH", metrics={"refund": {"guardrail": None}})
    refresh(page)
    expect(sentence(page)).to_have_text("“new” is the best or nearly so. Ship it.")
    expect(page.locator("#advice")).to_contain_text("Stopping now costs under 30% on average")

    experiment.call("POST", "/arms", names=["newer"])
    experiment.call("PATCH", "/arms", names=["old", "new"], status="retired")
    refresh(page)
    expect(sentence(page)).to_have_text("No arm in service has a result yet.")


def test_a_control_that_wins_is_compared_with_its_rival_in_costs(page, experiment):
    costs = {"cheap": 1, "dear": 4, "middling": 2}
    experiment.create(list(costs), {"family": "gaussian", "sigma": 0.1}, goal="minimize")
    experiment.teach("value", **{arm: [cost - 0.1, cost + 0.1] * 50 for arm, cost in costs.items()})
    page.goto(experiment.url)
    expect(sentence(page)).to_contain_text("“cheap” costs 50.0% less a decision than “middling” (4")
    expect(arm_names(page)).to_have_text(["cheap", "middling", "dear"])
    assert terms(page, "#figures")["Total cost"] == "700"
    assert "reward" not in page.locator("main").inner_text().lower()


def test_a_starved_verdict_offers_the_policy_that_the_server_advises(page, experiment):
    experiment.create(
        ["old", "new"], policy={"name": "thompson", "seed": 1}, max_share={"old": 0.02}
    )
    for _ in range(3):
        experiment.succeed(1000, old=0.3, new=0.31)
    page.goto(experiment.url)
    expect(page.locator("#advice")).to_contain_text("change the policy to “Top two”")
    expect(ask(page, "Switch to Top two")).to_contain_text("brings the verdict sooner")
    agree(page)
    assert experiment.call("GET")["policy"]["name"] == "top_two"


def test_revenues_first_day_shows_what_has_come_and_when_it_will_count(page, experiment):
    window = {"seconds": 3 * 86_400, "value": 0}
    experiment.create(["a", "b"], AMOUNT | {"cap": 100}, unit="subject", reward_window=window)
    experiment.call("POST", "/decisions", subject="first")
    experiment.call("POST", "/events", events=[{"id": "1", "subject": "first", "value": 40}])
    experiment.call("PATCH", reward_window={"seconds": 5 * 3600})
    page.goto(experiment.url)
    # A shorter window is for later visitors only.
    expect(sentence(page)).to_have_text("The first results are due in about 3 days.")
    expect(page.locator("#advice")).to_contain_text("1 visitor so far, with a total reward of 40.0")
    total = terms(page, "#figures")["Total reward, each capped at 100"]
    assert total == "40.0, of which 40.0 is not counted yet"
    expect(page.locator("#metric-names")).to_contain_text("per visitor, capped at 100")
    experiment.call("POST", "/decisions", subject="second")
    refresh(page)
    expect(sentence(page)).to_have_text("The first results are due in about 5 hours.")


@pytest.mark.parametrize(
    ("policy", "status"), [(FIXED, "frozen"), ({"name": "contextual"}, "running")]
)
def test_results_that_have_stopped_come_before_any_other_advice(page, experiment, policy, status):
    experiment.create(["a", "b"], AMOUNT, goal="minimize", policy=policy)
    for _ in range(3):
        experiment.play(100, lambda arm: {"value": 1 if arm == "a" else 2})
    experiment.call("PATCH", status=status)
    for _ in range(2):
        experiment.call("POST", "/decisions/batch", count=1000)
    page.goto(experiment.url)
    expect(sentence(page)).to_have_text("Results are not arriving.")
    expect(page.locator("#advice")).to_contain_text("Costs have stopped arriving for “a”")
    button(page, "See the code").click()
    expect(page.locator("#code")).to_be_in_viewport()


def test_a_budget_shows_the_spending_and_what_another_would_earn(page, experiment):
    metrics = {"a/b cost": {"goal": "minimize", "budget": 2}}
    experiment.create(["small", "large"], {"family": "gaussian"}, metrics=metrics)
    draw = random.Random(0)
    outcomes = {"small": (0.5, 1), "large": (0.9, 5)}

    def outcome(arm):
        quality, cost = outcomes[arm]
        return {"value": draw.gauss(quality, 0.01), "metrics": {"a/b cost": cost}}

    for _ in range(12):
        experiment.play(50, outcome)
    page.goto(experiment.url)
    expect(sentence(page)).to_have_text(
        re.compile(r"It spends \S+ a decision, against a budget of 2\.")
    )
    expect(page.locator("#advice")).to_have_text(
        re.compile(r"Twice the budget .* 3[23]\.\d% better")
    )
    expect(page.locator("#alternatives tr").last).to_contain_text("large 75%, small 25%")
    expect(page.locator("#arms")).not_to_contain_text("leader")
    fill(ask(page, "Change the budget"), budget="0.5")
    agree(page)
    assert experiment.call("GET")["metrics"]["a/b cost"]["budget"] == 0.5
    expect(sentence(page)).to_have_text("The budget cannot be kept.")


def test_an_arms_transitions_stand_beside_the_models(page, experiment):
    experiment.create(["steady", "jumpy"], MARKOV)
    experiment.teach("state", steady=["good"] * 9 + ["bad"] * 3, jumpy=["good", "bad"] * 100)
    page.goto(experiment.url)
    expect(sentence(page)).to_have_text("The data contradict the model.")
    ask(page, "jumpy")
    expect(page.locator("#observed td")).to_have_text(["0.000", "1.000", "1.000", "0.000"])
    # The member of this family whose mean is 0.5 is its generator.
    expect(page.locator("#modelled td")).to_have_text(["0.900", "0.100", "0.100", "0.900"])
    shown = [float(end) for end in terms(page, "#arm-figures")["95% range"].split(" to ")]
    interval = experiment.call("GET", "/report")["arms"][1]["adjusted_interval"]
    assert shown == pytest.approx(interval, rel=0.005)


def test_the_holdout_is_compared_with_the_whole_experiment(page, experiment):
    holdout = {"share": 0.3, "arms": ["old"]}
    experiment.create(["old", "new"], {"family": "gaussian", "sigma": 1}, holdout=holdout)
    for _ in range(3):
        experiment.play(100, lambda arm: {"value": 10 if arm == "old" else 15})
    relative = experiment.call("GET", "/report")["lift"]["relative"]
    page.goto(experiment.url)
    figures = terms(page, "#figures")
    assert figures["The whole experiment against the holdout"].startswith(f"+{relative:.1%}: +")
    assert figures["Expected loss from stopping now"] == "< 0.1%"


def test_bands_and_marks_stand_at_their_rounds(page, experiment):
    experiment.create(["a", "b"])
    for _ in range(2):
        experiment.call("POST", "/decisions/batch", count=16, exclude=["b"])
    experiment.call("PATCH", "/arms", names=["a"], status="retired")
    for _ in range(2):
        experiment.call("POST", "/decisions/batch", count=16)
    page.goto(experiment.url)
    unfold(page, "Totals and traffic")
    figure = page.get_by_role("figure", name="Share of traffic")
    expect(figure.locator(".band")).to_have_count(2)
    a, mark = (figure.locator(part).first.bounding_box() for part in (".band", ".mark circle"))
    # The axis runs from round 16 to 64, so round 32 is a third of the way.
    assert mark["x"] + mark["width"] / 2 == pytest.approx(a["x"] + a["width"] / 3, abs=1)
    figure.get_by_text("As a table").click()
    expect(figure.locator("tbody th")).to_have_text(["17–32", "33–48", "49–64"])
    expect(figure.locator("td")).to_have_text(["100.0%", "0.0%", *["0.0%", "100.0%"] * 2])


def test_every_setting_is_shown_unrounded(page, experiment):
    window = {"seconds": 5400, "state": "bad", "learn_early": True}
    holdout = {"share": 0.0004, "arms": ["b"]}
    limits = {"min_share": 0.00125, "max_share": 0.9, "max_pending": {"a": 7}}
    experiment.create(["a", "b"], MARKOV, reward_window=window, holdout=holdout, **limits)
    page.goto(experiment.url)
    shown = terms(page, "#settings")
    assert shown["Holdout"] == "0.04%, to “b”"
    assert shown["Wait for a result"] == "90 minutes, then “bad”; results count on arrival"
    assert shown["Shares"] == "At least 0.125% for each arm; at most 90% for each arm"
    assert shown["Most pending"] == "7 for “a”"
    expect(page.locator("#states td")).to_have_text(["0", "0.9", "0.1", "1", "0.1", "0.9"])


def test_means_have_the_digits_that_tell_them_apart(page, experiment):
    experiment.create(["a", "b"], {"family": "gaussian", "sigma": 0.29})
    experiment.teach("value", a=[1000.40], b=[1000.11])
    page.goto(experiment.url)
    expect(page.locator("#arms .mean")).to_have_text(["1,000.40", "1,000.11"])


def test_moving_arms_show_the_present_and_warn_of_a_freeze(page, experiment):
    experiment.create(["slow", "quick"], AMOUNT, goal="minimize", policy={"name": "load_aware"})
    for _ in range(10):
        experiment.play(4, lambda arm: {"value": 0.1 if arm == "quick" else 2})
    page.goto(experiment.url)
    expect(sentence(page)).to_have_text("“quick” is best at present.")
    expect(score(page, "quick")).to_contain_text("now 0.")
    expect(ask(page, "Freeze")).to_contain_text("These arms move")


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
    expect(sentence(page)).to_contain_text("Choosing by context earns")
    expect(page.locator("#features")).to_contain_text("<b>device")
    assert set(page.locator("#winners td:nth-child(3)").all_inner_texts()) == {"mobile", "desktop"}
    expect(page.locator("#act")).to_be_hidden()
    expect(page.locator("#arms")).not_to_contain_text("leader")


def test_names_stay_text(page, experiment):
    names = [
        "<script>alert(1)</script>",
        "<b>x</b> &lt; %{y}",
        "__proto__",
        "a/b?c=d&e#f",
        "канал 六",
    ]
    states = [{"name": "<img src=x>", "reward": 0}, {"name": "W" * 200, "reward": 1}]
    model, metrics = {"family": "markov", "states": states}, {"<u>metric": {}}
    experiment.create(
        [*names, "W" * 200], model, plays=6, description="<i>plain</i>", metrics=metrics
    )
    for _ in range(3):
        experiment.play(16, lambda arm: {"state": "<img src=x>"})
    page.set_viewport_size(PHONE)
    page.goto(experiment.url)

    for place in (arm_names(page), page.locator("#over-time .legend li")):
        expect(place).to_have_count(6)
        assert set(names) < set(place.all_text_contents())
    expect(page.locator("#description")).to_have_text("<i>plain</i>")
    expect(page.locator("#arms")).to_contain_text("<u>metric")
    page.locator("#trend-chart").hover()
    expect(page.locator("#trend-chart .readout")).to_contain_text("<b>x</b> &lt; %{y}")
    assert not overflows(page)

    expect(ask(page, "a/b?c=d&e#f").get_by_role("heading")).to_have_text("a/b?c=d&e#f")
    expect(page.locator("#observed tbody th").first).to_have_text("<img src=x>")
    expect(page.locator("#arm-figures")).not_to_contain_text("guardrail")


def test_one_arm_among_a_thousand_on_a_phone_and_by_keyboard(page, experiment):
    arms = [f"arm-{number}" for number in reversed(range(1000))]
    experiment.create(arms, policy={"name": "thompson", "seed": 0})
    for _ in range(3):
        experiment.play(1000, lambda arm: {"value": arm == "arm-177"})
    page.set_viewport_size(PHONE)
    page.goto(experiment.url)
    expect(arm_names(page)).to_have_count(20)
    expect(arm_names(page).first).to_have_text("arm-177")
    assert not overflows(page)

    page.get_by_label("Order of arms").select_option("name")
    page.get_by_label("Find an arm").fill("ARM-1")
    expect(arm_names(page).first).to_have_text("arm-1")
    button(page, "Next").click()
    expect(arm_names(page).first).to_be_in_viewport()
    button(page, "arm-109").press("Enter")
    chart = page.get_by_role("dialog", name="arm-109").get_by_role("slider")
    expect(chart).to_be_in_viewport(ratio=1)
    page.keyboard.press("Tab")
    expect(chart).to_be_focused()
    expect(chart).to_have_attribute("aria-valuetext", re.compile("^Decision 3,000; arm-109"))
    page.keyboard.press("Escape")
    expect(button(page, "arm-109")).to_be_focused()
    page.keyboard.press("Enter")
    page.reload()
    expect(chart).to_be_visible()
    expect(arm_names(page).first).to_have_text("arm-109")


def test_a_deleted_experiment_is_said_to_be_gone(page, experiment):
    experiment.create(["a", "b"])
    page.goto(experiment.url)
    expect(arm_names(page)).to_have_count(2)
    experiment.call("DELETE")
    refresh(page)
    expect(page.get_by_role("heading", name="No such experiment")).to_be_visible()
    expect(page.get_by_role("button", name="Pause")).to_be_hidden()
