"""The options of a definition, alone and together."""

from collections import Counter

import pytest

from service.store import connecting, recounting
from tests.support.experiments import (
    BERNOULLI,
    POLICIES,
    STICKY,
    Trial,
    answer,
    definition,
    pointers,
    problem,
    reward,
)
from tests.support.servers import wait_until

AMOUNT = {"family": "amount"}
WINDOW = {"seconds": 3600, "value": 0}
LATENCIES = {
    "family": "markov",
    "states": [
        {"name": "slow", "reward": 900},
        {"name": "fast", "reward": 40, "up_to": 100},
        {"name": "fair", "reward": 250, "up_to": 500},
    ],
    "transitions": [[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]],
}


def policy(name, **settings):
    return {"policy": {"name": name, **settings}}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"model": AMOUNT} | policy("klucb"), "policy model.family"),
        ({"model": {"family": "gaussian"}} | policy("round_robin_klucb"), "policy model.sigma"),
        ({"slots": "learn"}, "slots plays"),
        ({"slots": [1, 0.5, 0.3], "plays": 2}, "slots plays"),
        ({"slots": "learn", "plays": 2, "model": STICKY}, "slots model"),
        ({"slots": "learn", "plays": 2} | policy("klucb"), "slots policy"),
        ({"propensities": True} | policy("restless"), "propensities policy"),
        ({"unit": "subject"}, "unit reward_window"),
        ({"unit": "subject", "reward_window": WINDOW | {"learn_early": True}}, "unit learn_early"),
        ({"bulk_evaluation": True}, "bulk_evaluation unit"),
        ({"min_share": 0.4}, "min_share arms"),
        ({"max_share": 0.3}, "max_share arms"),
        ({"min_share": 0.3, "max_share": 0.2}, "min_share max_share"),
        ({"max_pending": {"z": 1}}, "max_pending arms"),
        ({"arm_features": {"a": {"size": 1}}}, "arm_features policy"),
        ({"model": AMOUNT} | policy("load_aware"), "policy goal"),
    ],
)
def test_a_combination_that_makes_no_sense_names_both_fields(server, fields, named):
    body = definition(**{"model": BERNOULLI} | fields)
    detail = problem(server.http.post("/v1/experiments", json=body), 422)["detail"]
    assert all(field in detail for field in named.split())


@pytest.mark.parametrize(
    ("fields", "default"),
    [
        ({"model": AMOUNT}, "thompson"),
        ({"model": {"family": "gaussian"}}, "thompson"),
        ({"model": BERNOULLI, "slots": "learn", "plays": 2}, "thompson"),
        ({"model": BERNOULLI, "propensities": True}, "thompson"),
        ({"goal": "minimize", "min_share": 0.1, "max_pending": 5}, "round_robin_klucb"),
    ],
)
def test_algorithm_1_is_the_default_wherever_it_can_run(server, fields, default):
    experiment = Trial(server.http, **fields)
    assert experiment.created["policy"]["name"] == default
    assert answer(server.http.post("/v1/experiments", json=experiment.definition), 200)


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize(
    ("model", "cheap", "dear"),
    [
        (BERNOULLI, 0, 1),
        ({"family": "gaussian", "sigma": 1}, 2, 8),
        ({"family": "poisson"}, 1, 20),
        ({"family": "exponential"}, 0.1, 30),
        (LATENCIES, 40, 900),
    ],
    ids=["bernoulli", "gaussian", "poisson", "exponential", "markov"],
)
def test_minimizing_plays_the_cheapest_and_reports_costs(server, name, model, cheap, dear):
    seed = {"seed": 1} if name in ("thompson", "restless") else {}
    experiment = Trial(server.http, model=model, goal="minimize", **policy(name, **seed))
    made = experiment.play(120, lambda arm: cheap if arm == "b" else dear, at_once=12)
    assert Counter(decision["arms"][0] for decision in made[60:])["b"] > 45
    assert experiment.report()["leaders"] == ["b"]
    assert experiment.arms("mean") == pytest.approx({"a": dear, "b": cheap, "c": dear})


def test_a_number_falls_in_its_state_and_is_logged_whole(trial):
    experiment = trial(model=LATENCIES)
    made = experiment.batch(5, exclude=["b", "c"])
    experiment.tell(*map(reward, made, [100, 100.5, -3, 10**6, "fair"]))
    logged = [decision["rewards"][0] for decision in experiment.get("decisions")["items"]]
    assert [play["state"] for play in logged] == ["fast", "fair", "fast", "slow", "fair"]
    assert [play["value"] for play in logged] == [100, 100.5, -3, 10**6, 250]
    assert experiment.arms("mean")["a"] == (40 + 250 + 40 + 900 + 250) / 5


@pytest.mark.parametrize("limits", [(1, 2, 3), (1, None, None), (1, 1, None)])
def test_exactly_one_state_takes_the_rest(server, limits):
    states = [{"name": str(n), "reward": n, "up_to": limit} for n, limit in enumerate(limits)]
    body = definition(model={"family": "markov", "states": states})
    assert pointers(server.http.post("/v1/experiments", json=body)) == ["#/model/states"]


def test_a_value_above_the_cap_is_learned_as_the_cap_and_logged_whole(server):
    experiment = Trial(server.http, model=AMOUNT | {"cap": 100})
    first, second = experiment.batch(2, exclude=["b", "c"])
    experiment.tell(reward(first, 40_000), reward(second, 20))
    assert experiment.arms("mean")["a"] == 60
    assert experiment.get(f"decisions/{first['id']}")["rewards"][0]["value"] == 40_000


def test_an_arm_with_max_pending_plays_is_unavailable(trial):
    experiment = trial(max_pending={"a": 1, "b": 2, "c": 1}, holdout={"share": 0.5})
    busy = experiment.post("decisions/batch", {"count": 5})
    assert problem(busy, 429, "arms-busy")
    assert int(busy.headers["retry-after"]) >= 1
    made = experiment.batch(4)
    assert (made[0]["round"], experiment.arms("pending")) == (1, {"a": 1, "b": 2, "c": 1})
    problem(experiment.post("decisions"), 429)
    experiment.tell(reward(made[2], None))
    assert experiment.decide()["arms"] == made[2]["arms"]
    assert experiment.change(max_pending=None)["max_pending"] is None
    experiment.batch(10)


def test_a_new_max_pending_counts_the_plays_already_out(trial):
    experiment = trial()
    made = experiment.batch(3)
    experiment.tell(reward(made[1], "good"))
    experiment.change(max_pending=1)
    assert experiment.decide()["arms"] == made[1]["arms"]
    problem(experiment.post("decisions"), 429)
    experiment.tell(reward(made[0], "good"))
    assert experiment.decide()["arms"] == made[0]["arms"]


def test_learning_early_makes_the_window_a_timeout(trial, each_server):
    experiment = trial(reward_window={"seconds": 3600, "state": "bad", "learn_early": True})
    only_a = {"exclude": ["b", "c"]}
    first = experiment.decide(**only_a)
    assert experiment.change(reward_window={"seconds": 0.01})["reward_window"]["seconds"] == 0.01
    experiment.decide(**only_a)
    wait_until(lambda: experiment.report()["defaulted"] == 1)
    experiment.change(reward_window={"seconds": 3600})
    third = experiment.decide(**only_a)
    assert experiment.tell(reward(third, "good"), reward(first, "good")) == (2, 0, 0)
    assert experiment.arms("transition_counts")["a"] == [[0, 1], [1, 0]]
    with connecting.open_database(each_server.database_url) as database:
        assert recounting.verify(database, experiment.key) == []


def test_changes_are_recorded_and_a_refused_one_changes_nothing(trial):
    experiment = trial()
    experiment.batch(2)
    experiment.change(status="paused", min_share=0.1, description="new")
    experiment.change(status="paused")
    for refused in ({"min_share": 0.9}, {"reward_window": {"seconds": 5}}):
        problem(experiment.http.patch(experiment.path, json=refused | {"status": "frozen"}), 422)
    answer(experiment.post("arms", {"names": ["a", "d"]}))
    answer(experiment.set_arms("retired", "b"))
    shares = [{"min_share": least, "max_share": None} for least in (None, 0.1)]
    changes = experiment.get("changes")["items"]
    assert [[each[field] for field in ("kind", "arms", "before", "after")] for each in changes] == [
        ["status", None, "running", "paused"],
        ["description", None, None, "new"],
        ["shares", None, *shares],
        ["arms_added", ["d"], None, None],
        ["arms_retired", ["b"], None, None],
    ]
    assert {each["round"] for each in changes} == {2}
    page = experiment.get("changes", limit=3)
    assert experiment.get("changes", cursor=page["next_cursor"])["items"] == changes[3:]


def test_a_null_previous_state_is_another_request_than_a_missing_one(server):
    experiment = Trial(server.http)
    first, second = {"arm": "a", "state": "good"}, {"arm": "a", "state": "bad"}
    answer(experiment.post("history", {"observations": [first, second]}, key="k"))
    with_gap = {"observations": [first, second | {"previous_state": None}]}
    problem(experiment.post("history", with_gap, key="k"), 422, "idempotency-key-reused")
