import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from markov_bandit_client import (
    ArmReport,
    Client,
    Conflict,
    Fallback,
    Forbidden,
    InvalidRequest,
    Lift,
    MetricReport,
    NotFound,
    Observation,
    Paused,
    Receipt,
    Report,
    Reward,
    RewardConflict,
    Unauthorized,
    Verdict,
)
from markov_bandit_client.report import MetricArm, TradeOff

from tests.support.servers import Server, wait_until

BERNOULLI = {"family": "bernoulli"}
MARKOV = {
    "family": "markov",
    "states": [{"name": "bad", "reward": 0}, {"name": "good", "reward": 1}],
}


def arms_of(experiment):
    return {arm["name"]: arm for arm in experiment.report()["arms"]}


def test_the_three_line_loop_finds_the_better_arm(server, connect):
    experiment = connect(server.url)
    experiment.create(["канал 六", "a/b"], BERNOULLI)
    for round_ in range(1, 21):
        decision = experiment.decide()
        assert experiment.reward(decision, value=decision.arm == "a/b") == Receipt(accepted=1)
        assert (decision.round, decision.fallback) == (round_, False)
    assert abs(decision.created_at - datetime.now(UTC)) < timedelta(minutes=5)
    assert experiment.report()["leaders"] == ["a/b"]


def test_rewards_go_by_decision_or_id_and_may_be_skipped_or_repeated(server, connect):
    experiment = connect(server.url)
    experiment.create(["a", "b", "c"], MARKOV, plays=2)
    first, second = experiment.decide_batch(2, exclude=["c"])
    experiment.reward(first.id, "a", state="good")
    receipt = experiment.reward_many(
        [
            Reward(first, "a", state="good"),
            Reward(first, "b", skipped=True),
            Reward(second.id, "a", state="bad"),
        ]
    )
    assert receipt == Receipt(accepted=2, duplicates=1)
    arms = arms_of(experiment)
    assert (arms["a"]["mean"], arms["b"]["skipped"], arms["b"]["pending"]) == (0.5, 1, 1)
    assert arms["c"]["plays"] == 0


def test_a_subject_and_an_own_idempotency_key_reach_the_server(server, connect):
    experiment = connect(server.url)
    experiment.create(["a", "b", "c"], BERNOULLI, sticky_seconds=600)
    assert len({experiment.decide(subject="ann").arm for _ in range(3)}) == 1
    assert experiment.decide(idempotency_key="x") == experiment.decide(idempotency_key="x")


def test_managing_an_experiment(server, connect):
    experiment = connect(server.url)
    experiment.create(["a", "b"], {"family": "poisson"})
    experiment.add_history([Observation("a", value=np.int64(3)), Observation("a", value=5)])
    experiment.add_arms(["c"])
    experiment.retire_arms(["a", "b"])
    experiment.restore_arms(["b"])
    experiment.update(status="frozen", description="Done", policy={"name": "thompson"})
    stored = experiment.read()
    assert (stored["arms"], stored["retired_arms"]) == (["a", "b", "c"], ["a"])
    assert (stored["status"], stored["description"]) == ("frozen", "Done")
    assert stored["policy"]["name"] == "thompson"
    assert arms_of(experiment)["a"]["mean"] == 4
    experiment.delete()
    with pytest.raises(NotFound):
        experiment.delete()


def test_history_and_rewards_may_be_dictionaries(server, connect):
    experiment = connect(server.url)
    experiment.create(["a", "b"], MARKOV)
    experiment.add_history(
        [
            {"arm": "a", "state": "good"},
            {"arm": "a", "state": "bad"},
            {"arm": "a", "state": "bad", "previous_state": None},
        ]
    )
    assert arms_of(experiment)["a"]["transition_counts"] == [[0, 0], [1, 0]]
    decision = experiment.decide()
    reward = {"decision_id": decision.id, "arm": decision.arm, "state": "good"}
    assert experiment.reward_many([reward]) == Receipt(accepted=1)


def test_the_report_types_name_the_fields_that_the_server_sends(server, connect):
    experiment = connect(server.url)
    metrics = {"cost": {"goal": "minimize", "price": 1}}
    fields = {"holdout": {"share": 0.1}, "metrics": metrics, "policy": {"name": "thompson"}}
    experiment.create(["a", "b"], BERNOULLI, **fields)
    report = experiment.report()
    parts = {
        Report: report,
        Lift: report["lift"],
        Verdict: report["verdict"],
        ArmReport: report["arms"][0],
        MetricReport: report["metrics"][0],
        MetricArm: report["metrics"][0]["arms"][0],
        TradeOff: report["trade_off"],
    }
    for kind, part in parts.items():
        assert part.keys() == kind.__annotations__.keys()


def test_a_definition_is_applied_read_back_and_recorded(server, connect):
    experiment, definition = connect(server.url), {"arms": ["a", "b"], "model": BERNOULLI}
    assert experiment.apply(definition)["created"]
    ramped = experiment.definition() | {"traffic": 0.5}
    for dry_run in (True, False):
        changes = experiment.apply(ramped, dry_run=dry_run)["changes"]
        assert changes == [{"field": "traffic", "before": 1, "after": 0.5}]
    assert experiment.apply(ramped)["changes"] == []
    assert [change["kind"] for change in experiment.changes()] == ["traffic"]


def test_each_refusal_has_its_own_error(server, connect):
    experiment = connect(server.url)
    with pytest.raises(NotFound):
        experiment.decide()
    experiment.create(["a", "b"], MARKOV)
    with pytest.raises(Conflict):
        experiment.create(["a", "c"], MARKOV)
    decision = experiment.decide()
    with pytest.raises(InvalidRequest, match="#/rewards/0/state") as refused:
        experiment.reward(decision, state="fine")
    problem = pickle.loads(pickle.dumps(refused.value)).problem
    assert (problem.status, [e.pointer for e in problem.errors]) == (422, ["#/rewards/0/state"])
    experiment.reward(decision, state="good")
    with pytest.raises(RewardConflict):
        experiment.reward(decision, state="bad")
    experiment.update(status="paused")
    with pytest.raises(Paused):
        experiment.decide()


def test_keys(tmp_path, key):
    keys = {
        "BANDIT_ADMIN_KEYS": "admin-key-for-tests",
        "BANDIT_CLIENT_KEYS": "client-key-for-tests",
    }
    with Server(f"sqlite:///{tmp_path}/bandit.db", env=keys) as server:
        with Client(server.url) as anyone, pytest.raises(Unauthorized):
            anyone.experiment(key).decide()
        with Client(server.url, key="admin-key-for-tests\n") as admin:
            admin.experiment(key).create(["a", "b"], BERNOULLI)
        with Client(server.url, key="client-key-for-tests") as client:
            assert client.experiment(key).decide().round == 1
            with pytest.raises(Forbidden):
                client.experiment(key).report()
        with Client(server.url, key="admin-key-for-tests") as admin:
            secret = admin.create_key("shop-pages", "public", experiments=[key])["secret"]
            [listed] = admin.keys()
            assert listed["name"] == "shop-pages"
            with Client(server.url, key=secret) as page:
                experiment = page.experiment(key, fallback=Fallback(["a"], after=30))
                assert experiment.reward(experiment.decide(), value=1).accepted == 1
                admin.revoke_key("shop-pages")
                wait_until(lambda: experiment.decide().fallback)
            kinds = {change["kind"] for change in admin.changes(limit=1)}
            assert kinds == {"created", "key_created", "key_revoked"}


def test_slips_are_named_before_anything_is_sent(proxy, connect):
    experiment = connect(proxy.url)
    with pytest.raises(TypeError, match="list of arm names"):
        experiment.decide(exclude="ch1")
    with pytest.raises(TypeError, match="name the arm"):
        experiment.reward("some-id", value=1)
    with pytest.raises(ValueError, match="JSON"):
        experiment.reward("some-id", "a", value=float("nan"))
    with pytest.raises(ValueError, match="header") as refused:
        connect(proxy.url, key="top\nsecret").decide()
    assert "secret" not in str(refused.value)
    with pytest.raises(ValueError, match="must look like"):
        Client("localhost:8000")
    with Client(proxy.url) as client, pytest.raises(ValueError, match="experiment key"):
        client.experiment("../other")
    assert proxy.arrivals == []


def test_a_list_is_followed_to_its_last_page(server, key):
    with Client(server.url, verify=False) as client:
        keys = [f"{key}-{number}" for number in range(3)]
        for each in keys:
            client.experiment(each).create(["a", "b"], BERNOULLI)
        listed = client.experiments(search=key, sort="key", order="asc", limit=2)
        assert [experiment["key"] for experiment in listed] == keys
        assert client.request("POST", f"/v1/experiments/{keys[0]}/decisions")["round"] == 1
        assert client.experiment(keys[0]).prune(3600)["done"]
