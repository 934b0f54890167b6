from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.support.experiments import (
    BERNOULLI,
    LEARNED,
    STATES,
    STICKY,
    Trial,
    answer,
    definition,
    pointers,
    problem,
    reward,
)


def markov(transitions, rewards=None):
    rewards = rewards or range(len(transitions))
    states = [{"name": f"s{index}", "reward": value} for index, value in enumerate(rewards)]
    return {"family": "markov", "states": states, "transitions": transitions}


def test_a_new_experiment_comes_back_with_its_defaults(trial):
    experiment = trial(description="Uplinks\nof site 4")
    created = experiment.created
    assert created["policy"] == {"name": "round_robin_klucb", "delta": 1 / 30, "loglog_weight": 3}
    assert (created["plays"], created["status"], created["round"]) == (1, "running", 0)
    assert created["warnings"] == []
    assert datetime.fromisoformat(created["created_at"]).tzinfo == UTC
    assert answer(experiment.http.get(experiment.path)) == created


def test_learned_dynamics_default_to_thompson(trial):
    assert trial(model=LEARNED).created["policy"]["name"] == "thompson"


def test_the_original_definition_can_be_sent_again_whatever_changed_since(trial):
    experiment = trial()
    experiment.decide()
    experiment.change(policy={"name": "thompson"})
    answer(experiment.post("arms", {"names": ["d"]}))
    again = experiment.http.post("/v1/experiments", json=experiment.definition | {"plays": 1})
    assert answer(again)["round"] == 1
    other = experiment.http.post("/v1/experiments", json=experiment.definition | {"plays": 2})
    problem(other, 409, "experiment-exists")


def test_one_of_many_simultaneous_creations_is_the_first(each_server):
    body = definition()
    with ThreadPoolExecutor(8) as pool:
        sent = pool.map(lambda _: each_server.http.post("/v1/experiments", json=body), range(8))
    assert sorted(response.status_code for response in sent) == [200] * 7 + [201]


def test_pages_list_every_experiment_once(trial, each_server):
    ours = [trial().key for _ in range(5)]
    listed, query = [], {"limit": 3}
    while True:
        page = answer(each_server.http.get("/v1/experiments", params=query))
        assert 1 <= len(page["items"]) <= 3
        listed += [item["key"] for item in page["items"]]
        if page["next_cursor"] is None:
            break
        query["cursor"] = page["next_cursor"]
    assert listed[-5:] == ours
    assert len(set(listed)) == len(listed)


def test_a_recreated_experiment_shares_nothing_with_the_deleted_one(trial):
    old = trial()
    decision = answer(old.post("decisions", key="k"), 201)
    assert old.http.delete(old.path).status_code == 204
    for response in (old.http.get(old.path), old.post("decisions"), old.http.delete(old.path)):
        problem(response, 404, "experiment-not-found")
    new = trial(key=old.key)
    fresh = answer(new.post("decisions", key="k"), 201)
    assert (fresh["round"], fresh["arms"]) == (1, decision["arms"])
    assert pointers(new.send(reward(decision, "good"))) == ["#/rewards/0/decision_id"]


def test_pausing_refuses_decisions_and_still_takes_rewards(trial):
    experiment = trial()
    decision = experiment.decide()
    assert experiment.change(status="paused")["status"] == "paused"
    problem(experiment.post("decisions"), 409, "paused")
    problem(experiment.post("decisions/batch", {"count": 2}), 409, "paused")
    assert experiment.tell(reward(decision, "good")) == (1, 0, 0)
    experiment.change(status="running")
    assert experiment.decide()["round"] == 2


def test_freezing_serves_the_leaders_as_they_stood(trial):
    experiment = trial(model=BERNOULLI, arms=list("abcd"), plays=2)
    experiment.remember(a=[0, 0, 0, 1], b=[1, 1, 1, 1], c=[0, 1, 1, 1], d=[0, 0, 1, 1])
    experiment.change(status="frozen")
    assert {tuple(d["arms"]) for d in experiment.play(40, lambda arm: 0, 10)} == {("b", "c")}
    assert experiment.report()["leaders"] == ["b", "c"]
    assert experiment.decide(exclude=["b"])["arms"] == ["c", "d"]
    experiment.change(status="running")
    assert experiment.report()["leaders"] == ["d", "a"]


def test_changing_the_policy_keeps_what_was_learned(trial):
    experiment = trial(model=BERNOULLI, description="first")
    experiment.play(60, lambda arm: arm == "b", 5)
    before = experiment.arms("observations")
    changed = experiment.change(policy={"name": "thompson", "seed": 0})
    assert (changed["policy"], changed["description"]) == ({"name": "thompson", "seed": 0}, "first")
    assert experiment.arms("observations") == before
    assert sum(decision["arms"] == ["b"] for decision in experiment.batch(50)) > 40
    assert experiment.change(description=None)["description"] is None


def test_a_refused_change_changes_nothing(trial):
    experiment = trial(model=LEARNED)
    changes = {"status": "paused", "policy": {"name": "klucb"}}
    assert pointers(experiment.http.patch(experiment.path, json=changes)) == ["#/policy/name"]
    assert experiment.decide()["round"] == 1


def test_rows_that_nearly_sum_to_one_are_normalised(server):
    created = Trial(server.http, model=markov([[0.33] * 3] * 3)).created
    assert created["model"]["transitions"] == [pytest.approx([1 / 3] * 3)] * 3


def test_a_chain_outside_the_theorem_is_accepted_with_a_warning(server):
    birth_death = markov([[0.5, 0.5, 0], [0.3, 0.4, 0.3], [0, 0.5, 0.5]])
    experiment = Trial(server.http, model=birth_death)
    assert "Doeblin" in experiment.created["warnings"][0]
    assert experiment.report()["warnings"] == experiment.created["warnings"]


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"key": "-x"}, "#/key"),
        ({"key": "a\n"}, "#/key"),
        ({"key": "k" * 65}, "#/key"),
        ({"play": 2}, "#/play"),
        ({"plays": 4}, "#/plays"),
        ({"plays": 0}, "#/plays"),
        ({"plays": "2"}, "#/plays"),
        ({"plays": True}, "#/plays"),
        ({"arms": ["a"]}, "#/arms"),
        ({"arms": ["1", 1]}, "#/arms"),
        ({"arms": ["a", ""]}, "#/arms/1"),
        ({"arms": ["a", "b\x00"]}, "#/arms/1"),
        ({"arms": ["a", "b\n"]}, "#/arms/1"),
        ({"arms": ["a", 1.5]}, "#/arms/1"),
        ({"arms": ["a", "b" * 201]}, "#/arms/1"),
        ({"arms": list(range(10_001))}, "#/arms"),
        ({"arms": list(range(245)), "model": markov([[1 / 64] * 64] * 64)}, "#/arms"),
        ({"model": {}}, "#/model/family"),
        ({"model": {"family": "beta"}}, "#/model/family"),
        ({"model": {"family": "gaussian", "sigma": 0}}, "#/model/sigma"),
        ({"model": BERNOULLI | {"states": STATES}}, "#/model/states"),
        ({"model": LEARNED | {"states": [STATES[0], STATES[0]]}}, "#/model/states"),
        ({"model": markov([[0.5, 0.5]] * 2, [1, 1])}, "#/model/states"),
        ({"model": markov([[0.5, 0.5]] * 2, [0, 1e13])}, "#/model/states/1/reward"),
        ({"model": markov([[1, 0], [0.5, 0.5]])}, "#/model/transitions"),
        ({"model": markov([[0, 1], [1, 0]])}, "#/model/transitions"),
        ({"model": markov([[0.5, 0.4], [0.5, 0.5]])}, "#/model/transitions"),
        ({"model": markov([[1], [0.5, 0.5]])}, "#/model/transitions"),
        ({"model": STICKY | {"transitions": []}}, "#/model/transitions"),
        ({"model": markov([[1.1, -0.1], [0.5, 0.5]])}, "#/model/transitions/0/1"),
        ({"model": LEARNED, "policy": {"name": "klucb"}}, "#/policy/name"),
        ({"policy": {"name": "greedy"}}, "#/policy/name"),
        ({"policy": {"name": "round_robin_klucb", "delta": 0.34}}, "#/policy/delta"),
        ({"policy": {"name": "thompson", "delta": 0.1}}, "#/policy/delta"),
        ({"reward_window": {"seconds": 0, "state": "bad"}}, "#/reward_window/seconds"),
        ({"reward_window": {"seconds": 1}}, "#/reward_window/state"),
        ({"reward_window": {"seconds": 1, "state": "worse"}}, "#/reward_window/state"),
        ({"reward_window": {"seconds": 1, "value": 0}}, "#/reward_window/value"),
        ({"holdout": {"share": 1}}, "#/holdout/share"),
        ({"holdout": {"share": 0.1, "arms": ["a", "b"]}}, "#/holdout/arms"),
        ({"holdout": {"share": 0.1, "arms": ["z"]}}, "#/holdout/arms/0"),
        ({"half_life_rounds": 0}, "#/half_life_rounds"),
        ({"description": "a\x00"}, "#/description"),
    ],
)
def test_a_bad_definition_is_refused_at_its_field(server, fields, pointer):
    body = definition(**fields)
    assert pointers(server.http.post("/v1/experiments", json=body)) == [pointer]
    if "key" not in fields:
        problem(server.http.get(f"/v1/experiments/{body['key']}"), 404)
