import json

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


@pytest.fixture
def form(page, server):
    page.goto(server.url)
    page.get_by_role("button", name="New experiment").click()
    return page.get_by_role("dialog")


def submit(form, **fields):
    for name, text in fields.items():
        form.locator(f"[name={name}]").fill(text)
    form.get_by_role("button", name="Create experiment").click()


def complaints(form):
    """Each complaint, by the name of the field that it stands beside."""
    expect(form.locator(".field-error").first).to_be_visible()
    return {
        field.get_attribute("name"): field.locator("xpath=following-sibling::div").inner_text()
        for field in form.locator("[aria-invalid]").all()
    }


def test_every_field_reaches_the_definition(page, form, experiment):
    form.get_by_label("Policy").select_option("restless")
    form.get_by_text("Reward window, holdout").click()
    submit(
        form,
        key=f" {experiment.key} ",
        description="Uplinks",
        arms="ch1\n\n  ch 6  \n01\n",
        plays="2",
        states="no signal = -1\nx=y = 2.5",
        transitions="0.75, 0.25\n0.5\t0.5",
        windowSeconds="60",
        windowDefault="no signal",
        holdoutShare="0.05",
        holdoutArms="ch1\n01",
        halfLife="1e4",
        stickySeconds="30",
    )
    expect(page).to_have_url(experiment.url)
    stored = experiment.call("GET")
    assert stored["arms"] == ["ch1", "ch 6", "01"]
    assert stored["model"] == {
        "family": "markov",
        "states": [{"name": "no signal", "reward": -1}, {"name": "x=y", "reward": 2.5}],
        "transitions": [[0.75, 0.25], [0.5, 0.5]],
    }
    assert stored["holdout"] == {"share": 0.05, "arms": ["ch1", "01"]}
    assert stored["reward_window"].items() >= {"seconds": 60, "state": "no signal"}.items()
    assert (stored["plays"], stored["half_life_rounds"], stored["sticky_seconds"]) == (2, 1e4, 30)
    assert (stored["policy"]["name"], stored["description"]) == ("restless", "Uplinks")


def test_errors_stand_beside_their_fields_until_they_are_mended(page, form, experiment):
    submit(form, key="a b", arms="a\nb", plays="two", transitions="1 0\n0 x")
    found = complaints(form)
    assert found.keys() == {"key", "plays", "transitions"}
    assert found["transitions"].startswith("Entry 2:")
    expect(form.get_by_label("Key")).to_be_focused()

    submit(form, key=experiment.key, plays="1", transitions="", states="bad\ngood = 1")
    assert complaints(form).keys() == {"states"}

    form.get_by_label("Rewards").select_option("gaussian")
    submit(form)
    assert complaints(form).keys() == {"sigma"}

    experiment.create(["c", "d"])
    submit(form, sigma="2")
    assert complaints(form) == {"key": "Another experiment has this key."}


def test_a_fitted_model_is_pasted(page, form, experiment):
    model = {
        "family": "markov",
        "states": [{"name": "0", "reward": 0}, {"name": "1", "reward": 1}],
        "transitions": [[0.5, 0.5], [0.25, 0.75]],
    }
    form.get_by_label("Rewards").select_option("fitted")
    submit(form, key=experiment.key, arms="a\nb", fitted=json.dumps(model)[:-1])
    assert "not JSON" in complaints(form)["fitted"]
    submit(form, fitted=json.dumps(model, indent=2))
    expect(page).to_have_url(experiment.url)
    assert experiment.call("GET")["model"] == model
