import json
import re

import pytest
from playwright.sync_api import expect

from service.experiments.schemas.definition import Definition
from tests.support.dashboard import MARKOV, button, complaints, fill, unfold

pytestmark = pytest.mark.slow

# Fields to fill in, and what they must come to.
EXPERT_CASES = [
    (
        {
            "description": "Uplinks",
            "arms": "ch1\n\n  ch 6  \n01\n",
            "plays": "2",
            "family": "markov",
            "goal": "minimize",
            "states": "no signal = -1 up to 5\nx=y = 2.5",
            "transitions": "0.75, 0.25\n0.5\t0.5",
            "policy": "round_robin_klucb",
            "delta": "0.01",
            "loglogWeight": "0",
            "windowSeconds": "60",
            "windowDefault": "no signal",
            "learnEarly": True,
            "holdoutShare": "0.07%",
            "holdoutArms": "ch1\n01",
            "halfLife": "1e4",
            "stickySeconds": "1.5 h",
            "maxPending": "ch 6 = 4",
        },
        {
            "description": "Uplinks",
            "arms": ["ch1", "ch 6", "01"],
            "plays": 2,
            "goal": "minimize",
            "model": {
                "family": "markov",
                "states": [
                    {"name": "no signal", "reward": -1, "up_to": 5},
                    {"name": "x=y", "reward": 2.5},
                ],
                "transitions": [[0.75, 0.25], [0.5, 0.5]],
            },
            "policy": {"name": "round_robin_klucb", "delta": 0.01, "loglog_weight": 0},
            "reward_window": {
                "seconds": 60,
                "state": "no signal",
                "value": None,
                "learn_early": True,
            },
            "holdout": {"share": 0.0007, "arms": ["ch1", "01"]},
            "half_life_rounds": 10_000,
            "sticky_seconds": 5400,
            "max_pending": {"ch 6": 4},
        },
    ),
    (
        {"arms": "red, green, blue", "plays": "2", "slots": "1, 0.5", "windowDefault": "false"}
        | {"minShare": "10%", "maxShare": "0.9", "propensities": True},
        {"arms": ["red", "green", "blue"], "slots": [1, 0.5], "propensities": True}
        | {
            "min_share": 0.1,
            "max_share": 0.9,
            "reward_window": {"seconds": 600, "state": None, "value": 0},
        },
    ),
    (
        {
            "arms": '["a", "b,c"]',
            "family": "amount",
            "cap": "500",
            "policy": "contextual",
            "seed": "7",
        }
        | {"armFeatures": '{"a": {"price": 1}}', "unit": "subject", "bulkEvaluation": True},
        {"arms": ["a", "b,c"], "model": {"family": "amount", "cap": 500}, "unit": "subject"}
        | {"arm_features": {"a": {"price": 1}}, "bulk_evaluation": True}
        | {"policy": {"name": "contextual", "seed": 7}},
    ),
    (
        {"arms": "a\nb", "family": "fitted", "fitted": json.dumps(MARKOV), "windowDefault": "bad"},
        {"model": MARKOV},
    ),
    (
        {"arms": "a\nb", "policy": "fixed", "weights": "a = 9\nb = 1", "control": "b"}
        | {"traffic": "10%", "segments": "country, device", "covariate": "spent", "tolerance": "2%"}
        | {"audience": '{"bot": [false]}', "overrides": "qa-1 = a", "payloads": '{"a": [1]}'},
        {"policy": {"name": "fixed", "weights": {"a": 9, "b": 1}, "seed": None}, "control": "b"}
        | {"traffic": 0.1, "segments": ["country", "device"], "covariate": "spent"}
        | {"audience": {"bot": [False]}, "overrides": {"qa-1": "a"}, "payloads": {"a": [1]}}
        | {"tolerance": 0.02, "metrics": None},
    ),
]


@pytest.fixture
def form(page, server):
    page.goto(server.url)
    button(page, "New experiment").click()
    unfold(page, "Control, metrics and guardrails")
    unfold(page, "Expert settings")
    return page.get_by_role("dialog")


def submit(form, **fields):
    fill(form, **fields)
    button(form, "Create experiment").click()


def test_the_cases_cover_every_field_of_a_definition():
    covered = {field for _, stored in EXPERT_CASES for field in stored}
    assert covered | {"key"} == Definition.model_fields.keys()


@pytest.mark.parametrize(("fields", "expected"), EXPERT_CASES)
def test_expert_fields_reach_the_definition(page, form, experiment, fields, expected):
    submit(form, key=f" {experiment.key} ", **fields)
    expect(page).to_have_url(experiment.url)
    stored = experiment.call("GET")
    assert {field: stored[field] for field in expected} == expected


def test_a_simple_job_is_a_key_some_arms_and_one_click(page, server, experiment):
    page.goto(server.url)
    button(page, "New experiment").click()
    form = page.get_by_role("dialog")
    fill(form, key=experiment.key, arms="red,\ngreen,\nblack, matte", windowSeconds="1 week")
    expect(page.locator("#arms-preview")).to_have_text("3 arms: “red”, “green” and “black, matte”")
    form.get_by_label("Key").press("Enter")
    expect(page).to_have_url(experiment.url)
    stored = experiment.call("GET")
    assert stored["arms"] == ["red", "green", "black, matte"]
    assert stored["reward_window"]["seconds"] == 7 * 86_400


def test_an_ab_test_says_how_long_it_will_take_and_keeps_its_guardrail(
    page, server, form, experiment
):
    form.get_by_role("radio", name="An A/B test").check()
    fill(
        form, key=experiment.key, arms="old, new", planRate="4%", planLift="20%", planPerDay="10000"
    )
    for arms, traffic in [("old, new", 1), ("old, new, newer", 0.9)]:
        fill(form, arms=arms, traffic=str(traffic))
        question = {
            "rate": 0.04,
            "lift": 0.2,
            "arms": arms.count(",") + 1,
            "per_day": 1e4 * traffic,
        }
        days = server.http.post("/v1/plan", json=question).json()["days"]
        expect(page.locator("#plan")).to_have_text(
            re.compile(f"^About {days:.0f} days, or .* visitors")
        )

    button(form, "Add a metric").click()
    submit(form, metricGuardrail="10%")
    expect(form.get_by_role("alert")).to_have_text("Name the metric that has the guardrail.")
    submit(form, metricName="load/time", metricKind="average", metricGoal="")
    assert complaints(form).keys() == {"metricGuardrail"}
    submit(form, metricGoal="minimize")
    expect(page).to_have_url(experiment.url)
    stored = experiment.call("GET")
    assert (stored["policy"]["name"], stored["unit"]) == ("fixed", "subject")
    wanted = {"per": "report", "goal": "minimize", "guardrail": 0.1}
    assert wanted.items() <= stored["metrics"]["load/time"].items()


def test_another_job_keeps_what_was_typed_and_sends_nothing_unseen(page, form, experiment):
    fill(form, key=experiment.key, arms="a, b", windowSeconds="3 hours", holdoutShare="5%")
    form.get_by_role("radio", name="Routing").check()
    fill(form, maxPending="5")
    form.get_by_role("radio", name="A budget").check()
    submit(form)
    assert complaints(form) == {"budget": "This job needs one."}
    form.get_by_role("radio", name="Revenue").check()
    submit(form)
    expect(page).to_have_url(experiment.url)
    stored = experiment.call("GET")
    assert (stored["reward_window"]["seconds"], stored["holdout"]["share"]) == (10_800, 0.05)
    assert (stored["model"]["family"], stored["max_pending"]) == ("amount", None)


def test_the_server_says_which_policies_apply_and_what_is_wrong(form, experiment):
    expect(form.locator("option[value=load_aware]")).to_be_disabled()
    fill(form, family="amount", goal="minimize")
    expect(form.locator("option[value=load_aware]")).to_be_enabled()
    fill(form, policy="load_aware", goal="maximize")
    submit(form, key="café", arms="a, a", halfLife="soon", holdoutShare="0,05")
    found = complaints(form)
    assert found.keys() == {"key", "arms", "halfLife", "holdoutShare"}
    assert found["holdoutShare"] == "Write “0,05” with no comma, as in 1500 or 0.5."
    expect(form.get_by_label("Key")).to_be_focused()

    experiment.create(["a", "b"])
    submit(form, key=experiment.key, arms="a, b", halfLife="", holdoutShare="5%", holdoutArms="c")
    expect(form.get_by_label("Policy")).to_have_attribute("aria-invalid", "true")
    assert complaints(form) == {
        "key": "Another experiment has this key.",
        "policy": "The policy “Load-aware” needs a “Goal” of minimize",
        "holdoutArms": "Entry 1: 'c' is not among “Arms”",
    }


def test_a_taken_key_is_refused_even_with_the_same_settings(form, experiment):
    window = {"seconds": 600, "value": 0}
    experiment.create(["a", "b"], policy={"name": "thompson"}, reward_window=window)
    submit(form, key=experiment.key, arms="a\nb")
    assert complaints(form) == {
        "key": "Another experiment has this key. Its settings are the same."
    }
    submit(form, arms="a\nc")
    assert complaints(form) == {"key": "Another experiment has this key."}


def test_a_slow_create_is_busy_and_sent_once(page, form, experiment):
    held = []
    page.route("**/v1/experiments", lambda route: held.append(route))
    fill(form, key=experiment.key, arms="a\nb")
    button(form, "Create experiment").dblclick()
    expect(button(form, "Creating…")).to_be_disabled()
    form.get_by_label("Key").press("Enter")
    page.wait_for_timeout(200)
    (request,) = held
    request.continue_()
    expect(page).to_have_url(experiment.url)
