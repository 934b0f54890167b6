"""The live definition: PATCH, PUT, and creating an experiment again."""

from functools import partial

import pytest

from service.experiments.commands.managing import retire_for
from service.experiments.commands.unit_of_work import Command
from service.experiments.schemas.definition import Adjustable
from service.experiments.settings import Breach
from service.store import connecting
from service.store.writes.cache import ExperimentCache
from service.store.writes.transaction import Transactions
from tests.support.experiments import BERNOULLI, STICKY, Trial, answer, pointers, problem

THOMPSON = {"model": BERNOULLI, "policy": {"name": "thompson"}}
WINDOW = {"seconds": 600, "value": 0}
EVERYTHING = {
    "description": "why",
    "policy": {"name": "thompson", "seed": 0},
    "tolerance": 0.05,
    "control": "b",
    "metrics": {"refund": {"goal": "minimize", "guardrail": 0.2}, "any": {"from": "reward"}},
    "sticky_seconds": 60,
    "min_share": {"a": 0.1},
    "max_share": 0.9,
    "max_pending": {"c": 50},
    "traffic": 0.5,
    "audience": {"bot": [False, None]},
    "overrides": {"qa": "c"},
    "payloads": {"a": {"label": None}, "c": None},
}


@pytest.fixture
def made(server):
    return partial(Trial, server.http, **THOMPSON)


def put(trial, definition=None, dry_run=False, **fields):
    body = (definition or trial.definition) | fields
    return trial.http.put(trial.path, json=body, params={"dry_run": dry_run})


def changed_by(response):
    return {each["field"]: (each["before"], each["after"]) for each in answer(response)["changes"]}


def read(trial):
    return answer(trial.http.get(trial.path))


def test_every_adjustable_field_is_stored_shown_and_recorded(trial):
    assert EVERYTHING.keys() == Adjustable.model_fields.keys()
    trial = trial(**THOMPSON)
    shown = trial.change(**EVERYTHING)
    assert read(trial) == shown
    for name in EVERYTHING.keys() - {"metrics"}:
        assert shown[name] == EVERYTHING[name]
    kinds = {each["kind"] for each in trial.get("changes")["items"]}
    assert kinds == EVERYTHING.keys() - {"min_share", "max_share"} | {"shares"}
    assert changed_by(put(trial, **EVERYTHING)) == {}
    assert changed_by(put(trial, trial.get("definition"))) == {}


def test_creating_it_again_takes_the_first_and_the_live_definition(made):
    trial = made(reward_window=WINDOW)
    trial.change(traffic=0.5, reward_window={"seconds": 60}, min_share=0.3)
    trial.post("arms", {"names": ["d", "e"]})  # Too many for that share, in a new experiment.
    trial.set_arms("retired", "a")
    live = trial.get("definition")
    for definition in (trial.definition, live):
        assert answer(trial.http.post("/v1/experiments", json=definition)) == read(trial)
    problem(trial.http.post("/v1/experiments", json=trial.definition | {"traffic": 0}), 409)


def test_put_makes_it_match_once(trial):
    trial = trial(**THOMPSON, reward_window=WINDOW, holdout={"share": 0.1}, description="old")
    wanted = {"arms": ["d", "a", "b"], "description": None, "holdout": {"share": 0.2}}
    expected = {
        "arms": (["a", "b", "c"], ["a", "b", "d"]),
        "description": ("old", None),
        "holdout": ({"share": 0.1}, {"share": 0.2}),
    }
    assert changed_by(put(trial, dry_run=True, **wanted)) == expected
    assert read(trial) == trial.created
    assert changed_by(put(trial, **wanted)) == expected
    assert (read(trial)["retired_arms"], read(trial)["description"]) == (["c"], None)
    record = trial.get("changes")
    assert changed_by(put(trial, **wanted)) == {}
    assert trial.get("changes") == record
    assert changed_by(put(trial))["arms"] == (["a", "b", "d"], ["a", "b", "c"])


@pytest.mark.parametrize("policy", [None, {"name": "round_robin_klucb", "delta": 0.05}])
def test_algorithm_1s_delta_is_no_change_when_arms_come_and_go(made, policy):
    trial = made(policy=policy)
    for arms in (list("abcdefg"), list("ab")):
        assert changed_by(put(trial, arms=arms)).keys() == {"arms"}
        assert changed_by(put(trial, arms=arms)) == {}
        assert changed_by(put(trial, trial.get("definition"))) == {}


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"plays": 2}, "#/plays"),
        ({"model": {"family": "amount"}}, "#/model/family"),
        ({"reward_window": WINDOW | {"value": 1}}, "#/reward_window/value"),
        ({"reward_window": None}, "#/reward_window"),
        ({"holdout": {"share": 0.1}}, "#/holdout"),
        ({"segments": ["country"]}, "#/segments"),
        ({"metrics": None}, "#/metrics/cost"),
        ({"metrics": {"cost": {"per": "report"}}}, "#/metrics/cost/per"),
    ],
)
def test_put_names_a_field_that_cannot_change(made, fields, pointer):
    trial = made(reward_window=WINDOW, metrics={"cost": {}})
    assert pointers(put(trial, description="new", **fields), 409) == [pointer]
    assert read(trial) == trial.created


@pytest.mark.parametrize("status", ["paused", "frozen", "shipped"])
def test_put_leaves_the_status_and_an_omitted_traffic(made, status):
    trial = made()
    trial.change(status=status, traffic=0.1)
    assert changed_by(put(trial, tolerance=0.02)) == {"tolerance": (0.01, 0.02)}
    assert (read(trial)["status"], read(trial)["traffic"]) == (status, 0.1)


def test_a_retired_arm_keeps_its_payload(made):
    trial = made(payloads={"a": 1, "c": 3})
    assert changed_by(put(trial, arms=["a", "b"], payloads={"a": 1})).keys() == {"arms"}
    assert trial.get("definition")["payloads"] == {"a": 1}
    assert answer(trial.set_arms("active", "c"))["payloads"] == {"a": 1, "c": 3}


class Retire(Command):
    def apply(self, experiment, unit):
        retire_for(experiment, unit, 1, Breach("refund", 0, 0.1, "too many refunds"))


@pytest.mark.parametrize("each_server", ["sqlite"], indirect=True)
def test_only_a_person_restores_what_a_guardrail_retired(trial, each_server):
    trial = trial(**THOMPSON)
    with connecting.open_database(each_server.database_url) as database:
        Transactions(database, ExperimentCache(10)).run({trial.key: [Retire()]}, solo=True)
    (change,) = trial.get("changes")["items"]
    assert (change["arms"], change["by"]) == (["b"], "markov-bandit")
    assert read(trial)["retired_for"] == {"b": change["reason"]} == {"b": "too many refunds"}
    assert changed_by(put(trial)) == changed_by(put(trial, trial.get("definition"))) == {}
    restored = answer(trial.set_arms("active", "b"))
    assert (restored["retired_arms"], restored["retired_for"]) == ([], {})


def test_patch_merges_metrics_by_name_and_field(made):
    trial = made(metrics={"refund": {"goal": "minimize", "guardrail": 0.2, "cap": 50}})
    metrics = trial.change(metrics={"refund": {"on_breach": "warn"}, "views": {}})["metrics"]
    assert list(metrics) == ["refund", "views"]
    assert [metrics["refund"][f] for f in ("guardrail", "cap", "on_breach")] == [0.2, 50, "warn"]
    unguarded = trial.change(metrics={"refund": {"guardrail": None}})["metrics"]
    assert unguarded["refund"]["guardrail"] is None
    for change, pointer in (
        ({"refund": {"cap": 5}}, "#/metrics/refund/cap"),
        ({"views": {"guardrail": 0.1}}, "#/metrics/views/guardrail"),
        ({str(number): {} for number in range(19)}, "#/metrics"),
    ):
        assert pointers(trial.http.patch(trial.path, json={"metrics": change})) == [pointer]


def test_a_refitted_model_decides_as_if_it_had_been_there_from_the_start(server):
    refit = [[0.55, 0.45], [0.3, 0.7]]
    patched, fresh = Trial(server.http), Trial(server.http, model=STICKY | {"transitions": refit})
    for trial in (patched, fresh):
        trial.remember(a=["good", "bad"] * 40, b=["good", "good", "bad"] * 30, c=["bad"] * 9)
    before = patched.arms("upper_bound")
    patched.change(model={"transitions": refit})
    assert before != patched.arms("upper_bound") == fresh.arms("upper_bound")
    one, other = (
        trial.play(40, {"a": "bad", "b": "good", "c": "bad"}.get) for trial in (patched, fresh)
    )
    assert [decision["arms"] for decision in one] == [decision["arms"] for decision in other]


def test_transitions_go_only_with_the_policy_that_needs_them(server):
    trial = Trial(server.http)
    for model, pointer in (
        ({"transitions": None}, "#/policy/name"),
        ({"transitions": [[1, 0], [0, 1]]}, "#/model/transitions"),
    ):
        assert pointers(trial.http.patch(trial.path, json={"model": model})) == [pointer]
    trial.change(model={"transitions": None}, policy={"name": "thompson"})
    trial.play(10, lambda arm: "good")
    assert trial.total("observations") == 10


@pytest.mark.parametrize("seed", [0, 7])
def test_a_seed_gives_the_same_decisions_however_it_was_set(made, seed):
    policy = {"name": "thompson", "seed": seed}
    created, patched = made(policy=policy, min_share=0.2), made(min_share=0.2)
    patched.change(policy=policy)
    one, other = (trial.play(60, lambda arm: arm == "b", 20) for trial in (created, patched))
    assert [decision["arms"] for decision in one] == [decision["arms"] for decision in other]
