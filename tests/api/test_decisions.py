from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.experiments import BERNOULLI, POLICIES, Trial, answer, pointers, problem, reward


def test_simultaneous_decisions_get_rounds_without_gaps(trial):
    experiment = trial(plays=2)
    with ThreadPoolExecutor(16) as pool:
        decisions = list(pool.map(lambda _: experiment.decide(), range(100)))
    assert sorted(decision["round"] for decision in decisions) == list(range(1, 101))
    assert len({decision["id"] for decision in decisions}) == 100
    assert all(len(set(decision["arms"])) == 2 for decision in decisions)
    assert experiment.total("pending") == 200


def test_a_bad_request_does_not_fail_those_in_its_transaction(trial):
    experiment = trial()
    bodies = [{"exclude": ["a" if index % 2 else "nobody"]} for index in range(60)]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda body: experiment.post("decisions", body), bodies))
    assert [response.status_code for response in responses] == [422, 201] * 30
    assert experiment.report()["round"] == 30


@pytest.mark.parametrize("policy", [{"name": "round_robin_klucb"}, {"name": "fixed", "seed": 5}])
def test_a_batch_is_the_same_as_single_decisions(trial, policy):
    one, other = (trial(model=BERNOULLI, plays=2, policy=policy) for _ in range(2))
    for experiment in (one, other):
        experiment.remember(a=[0, 1, 1], b=[1, 0, 0], c=[1, 0, 1, 0])
    singles, batch = [one.decide() for _ in range(30)], other.batch(30)
    for field in ("round", "arms", "explored"):
        assert [each[field] for each in singles] == [each[field] for each in batch]


def test_a_batch_has_limits_on_decisions_and_plays(server):
    experiment = Trial(server.http, arms=list(range(200)), plays=101)
    assert pointers(experiment.post("decisions/batch", {"count": 1001})) == ["#/count"]
    assert pointers(experiment.post("decisions/batch", {"count": 991})) == ["#/count"]
    assert experiment.batch(990)[-1]["round"] == 990


@pytest.mark.parametrize("policy", POLICIES)
def test_plays_are_even_when_no_rewards_come(server, policy):
    experiment = Trial(server.http, arms=list("abcd"), policy={"name": policy})
    assert Counter(d["arms"][0] for d in experiment.batch(400)) == dict.fromkeys("abcd", 100)


@pytest.mark.parametrize("policy", POLICIES)
def test_excluded_arms_are_never_chosen(server, policy):
    experiment = Trial(server.http, model=BERNOULLI, plays=2, policy={"name": policy})
    experiment.remember(a=[1] * 20, b=[0, 1] * 10, c=[0] * 20)
    assert all(set(d["arms"]) == {"b", "c"} for d in experiment.batch(20, exclude=["a", "a"]))
    problem(experiment.post("decisions", {"exclude": ["a", "b"]}), 422, "too-many-excluded")
    assert pointers(experiment.post("decisions", {"exclude": ["a", "z"]})) == ["#/exclude/1"]
    assert experiment.decide()["round"] == 21


def test_decisions_are_read_back_with_their_rewards_so_far(trial):
    experiment = trial(plays=3)
    first, *others = experiment.batch(5)
    experiment.tell(reward(first, "good", "b"), reward(first, None, "c"))
    read = experiment.get(f"decisions/{first['id']}")
    assert read | first == read
    said = [(each["arm"], each["slot"], each["status"], each["state"]) for each in read["rewards"]]
    assert said == [("b", 1, "reported", "good"), ("c", 2, "skipped", None)]
    assert read["pending"] == ["a"]
    page = experiment.get("decisions", limit=3)
    rest = experiment.get("decisions", limit=2, cursor=page["next_cursor"])
    assert [d["id"] for d in page["items"] + rest["items"]] == [d["id"] for d in [first, *others]]
    assert rest["next_cursor"] is None
    for wrong in (first["id"] + "0", "7", "-" * 9):
        response = experiment.http.get(f"{experiment.path}/decisions/{wrong}")
        problem(response, 404, "decision-not-found")


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("decisions", {"exclude": ["a"]}),
        ("decisions/batch", {"count": 3}),
        ("history", {"observations": [{"arm": "a", "state": "good"}]}),
    ],
)
def test_simultaneous_repeats_all_get_the_first_answer(trial, route, body):
    experiment = trial()
    with ThreadPoolExecutor(10) as pool:
        responses = list(pool.map(lambda key: experiment.post(route, body, key), ["k", '"k"'] * 5))
    assert responses[0].is_success
    assert len({(response.status_code, response.content) for response in responses}) == 1
    assert experiment.total("plays") == body.get("count", 1)


def test_an_idempotency_key_is_for_one_request_to_one_experiment(trial):
    experiment, other = trial(), trial()
    first = answer(experiment.post("decisions", key="k"), 201)
    assert answer(experiment.post("decisions", {}, "k"), 201) == first
    problem(experiment.post("decisions", {"exclude": ["a"]}, "k"), 422, "idempotency-key-reused")
    problem(experiment.post("decisions/batch", {"count": 1}, "k"), 422, "idempotency-key-reused")
    assert answer(other.post("decisions", key="k"), 201)["id"] != first["id"]


def test_only_successes_are_remembered(trial):
    experiment = trial()
    first = answer(experiment.post("decisions", key="before"), 201)
    experiment.change(status="paused")
    problem(experiment.post("decisions", key="during"), 409, "paused")
    assert answer(experiment.post("decisions", key="before"), 201) == first
    experiment.change(status="running")
    assert answer(experiment.post("decisions", key="during"), 201)["round"] == 2


@pytest.mark.parametrize("key", ["", '""', "k" * 256, "ключ".encode()])
def test_a_malformed_idempotency_key_is_refused(server, key):
    assert pointers(Trial(server.http).post("decisions", key=key)) == ["#/Idempotency-Key"]
