import json

import pytest
from playwright.sync_api import expect

from service.experiments.schemas.definition import Definition
from tests.support.dashboard import MARKOV, button, complaints, fill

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
        {"arms": "a\nb", "family": "markov", "windowDefault": "bad"}
        | {"transitions": "[[0.9, 0.1], [0.1, 0.9]]"},
        {"model": MARKOV},
    ),
    (
        {"arms": "a\nb", "family": "fitted", "fitted": json.dumps(MARKOV), "windowDefault": "bad"},
        {"model": MARKOV},
    ),
    ({"arms": "a\nb", "family": "gaussian"}, {"model": {"family": "gaussian", "sigma": None}}),
]


@pytest.fixture
def form(page, server):
    page.goto(server.url)
    button(page, "New experiment").click()
    page.get_by_text("Expert settings").click()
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


def test_one_submit_shows_every_mistake_in_plain_words(page, form, experiment):
    mistaken = {"plays": "3", "windowDefault": "2", "holdoutShare": "0,05", "holdoutArms": "c"}
    submit(form, key="café", arms="a\nb", policy="load_aware", halfLife="soon", **mistaken)
    assert complaints(form) == {
        "key": "A key cannot hold “é”. Use a to z, digits, dots, dashes and underscores.",
        "plays": "There are only 2 arms to pick from.",
        "goal": "The load-aware policy lowers costs.",
        "halfLife": "“soon” is not a number.",
        "windowDefault": "Give at most 1.",
        "holdoutShare": "Write “0,05” with no comma, as in 1500 or 0.5.",
        "holdoutArms": "Not among the arms: “c”.",
    }
    expect(form.get_by_label("Key")).to_be_focused()

    form.get_by_text("Streaky channels").click()
    experiment.create(["a", "b"])
    mended = {"halfLife": "", "holdoutShare": "", "holdoutArms": ""}
    submit(form, key=experiment.key, arms="a, a", transitions="0.5 0.4; 0 1", **mended)
    assert complaints(form) == {
        "key": "Another experiment has this key.",
        "arms": "“a” is listed twice.",
        "transitions": "Row 1 sums to 0.9, not 1.",
    }

    # Only the server knows that this chain never leaves its first state.
    submit(form, key=f"{experiment.key}-2", arms="a, b", transitions="1 0; 0 1")
    assert complaints(form).keys() == {"transitions"}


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
