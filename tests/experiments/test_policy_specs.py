"""What a policy's spec declares, and what follows from it."""

import pytest

from service.experiments.schemas.policies import SPECS, Facts


def spec(name, **fields):
    return SPECS[name](name=name, **fields)


@pytest.mark.parametrize("name", SPECS)
def test_a_spec_declares_what_its_policy_can_do(name):
    assert spec(name).create(["a", "b"], 1).abilities == spec(name).abilities


@pytest.mark.parametrize(
    ("facts", "suited"),
    [
        (Facts("bernoulli", slots=True), "thompson top_two fixed"),
        (Facts("bernoulli", propensities=True), "thompson top_two fixed contextual"),
        (Facts("bernoulli", priced=True), "thompson contextual"),
        (Facts("markov", True, "minimize"), "thompson top_two fixed restless load_aware"),
    ],
)
def test_each_policy_refuses_what_it_cannot_do(facts, suited):
    accepted = [name for name in SPECS if not list(spec(name).conflicts(facts, ["a", "b"], 2))]
    assert accepted == suited.split()


@pytest.mark.parametrize(("weights", "named"), [({"a": 1}, "'b'"), ({"a": 1, "c": 1}, "'c'")])
def test_fixed_needs_a_weight_for_each_arm_and_for_no_other(weights, named):
    ((pointer, message),) = spec("fixed", weights=weights).conflicts(Facts("amount"), ["a", "b"], 2)
    assert pointer == "#/policy/weights"
    assert named in message


def test_a_seed_of_0_is_a_seed():
    assert (spec("thompson", seed=0).seed_or(9), spec("thompson").seed_or(9)) == (0, 9)
