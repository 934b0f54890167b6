"""Traffic, audience, overrides, payloads, shares by arm, and shipping."""

from collections import Counter
from functools import partial

import pytest

from service.store import connecting, loading, recounting
from tests.support.experiments import BERNOULLI, Trial, answer, pointers, problem, reward
from tests.support.servers import wait_until

EVEN = {"model": BERNOULLI, "policy": {"name": "fixed"}}
BY_SUBJECT = {"unit": "subject", "reward_window": {"seconds": 600, "value": 0}}
VISITORS = [f"visitor {number}" for number in range(400)]


@pytest.fixture
def even(server):
    return partial(Trial, server.http, **EVEN)


def visit(trial, subjects, **fields):
    requests = [{"subject": subject, **fields} for subject in subjects]
    response = trial.post("decisions/batch", {"requests": requests})
    assert response.is_success, response.text
    return response.json()["items"]


def served(decisions):
    return {arm for decision in decisions for arm in decision["arms"]}


def patch(trial, **changes):
    return trial.http.patch(trial.path, json=changes)


def stored_version(server, trial):
    with connecting.open_database(server.database_url) as database, database.reading() as bulk:
        return loading.find(bulk, trial.key).version


def test_traffic_enrols_its_share_and_raising_it_moves_nobody_out(even):
    trial = even(traffic=0.25, control="b")
    first = visit(trial, VISITORS)
    enrolled = [decision["enrolled"] for decision in first]
    assert 48 < sum(enrolled) == trial.report()["round"] < 152  # Six standard deviations.
    others = {(*d["arms"], d["round"], d["reason"]) for d in first if not d["enrolled"]}
    assert others == {("b", None, "traffic")}
    assert {d["propensities"][0] for d in first if d["enrolled"]} == {1 / 3}
    trial.change(traffic=0.75)
    later = [decision["enrolled"] for decision in visit(trial, VISITORS)]
    assert 248 < sum(later) < 352
    assert all(now for before, now in zip(enrolled, later, strict=True) if before)


def test_without_a_subject_each_request_is_drawn_by_itself(even):
    assert 125 < sum(decision["enrolled"] for decision in even(traffic=0.2).batch(1000)) < 275


@pytest.mark.parametrize("fields", [BY_SUBJECT, {"sticky_seconds": 600}])
def test_whoever_has_arms_keeps_them_when_the_door_closes(even, fields):
    trial = even(**fields)
    first = [decision["arms"] for decision in visit(trial, VISITORS[:30])]
    trial.change(traffic=0, audience={"country": ["NO"]})
    assert [decision["arms"] for decision in visit(trial, VISITORS[:30])] == first
    assert not any(d["enrolled"] for d in visit(trial, VISITORS[30:], context={"country": "NO"}))


@pytest.mark.parametrize(
    ("context", "enrolled"),
    [
        ({"country": "NO"}, True),
        ({"country": "SE", "bot": False, "team": {"size": 7.0}}, True),
        ({"country": "DK"}, False),
        ({}, False),
        ({"country": "NO", "bot": True}, False),
        ({"country": "NO", "bot": 0}, False),
        ({"country": "NO", "team": {"size": "7"}}, False),
        ({"country": "NO", "team": {"size": [7]}}, False),
    ],
)
def test_the_audience_needs_a_listed_value_of_each_feature(even, context, enrolled):
    trial = even(audience={"country": ["NO", "SE"], "bot": [False, None], "team.size": [7, None]})
    decision = answer(trial.post("decisions", {"context": context}), 201 if enrolled else 200)
    assert (decision["enrolled"], decision["reason"]) == (
        enrolled,
        None if enrolled else "audience",
    )


def test_an_override_wins_over_an_enrolment_but_not_over_a_retirement(even):
    trial = even(**BY_SUBJECT, plays=2, arms=list("abcd"), control="b")
    own = trial.decide(subject="qa")
    trial.change(overrides={"qa": "d"})
    (decision,) = visit(trial, ["qa"])
    assert (decision["arms"], decision["reason"]) == (["d", "b"], "override")
    assert visit(trial, ["qa"], exclude=["d", "b"])[0]["arms"] == ["a", "c"]
    trial.set_arms("retired", "d")
    assert visit(trial, ["qa"])[0]["arms"] == ["b", "a"]
    trial.set_arms("active", "d")
    trial.change(overrides=None)
    assert visit(trial, ["qa"]) == [own]


def test_whoever_is_not_enrolled_costs_no_write(trial, each_server):
    trial = trial(**EVEN, **BY_SUBJECT, traffic=0, overrides={"qa": "c"})
    version = stored_version(each_server, trial)
    for subject in ("qa", "ann"):
        answer(trial.post("decisions", {"subject": subject}, key=subject))
    trial.post("decisions/batch", {"requests": [{"subject": "bob"}]}, key="batch")
    assert stored_version(each_server, trial) == version


def test_the_rewards_and_events_of_the_unenrolled_teach_nothing(even):
    trial = even(traffic=0)
    assert answer(trial.send(reward(answer(trial.post("decisions")), 1)))["ignored"] == 1
    trial = even(**BY_SUBJECT, traffic=0)
    receipt = answer(trial.post("events", {"events": [{"id": "1", "subject": "ann"}]}))
    assert (receipt["ignored"], trial.total("plays")) == (1, 0)


def test_payloads_are_parallel_to_the_arms_and_follow_a_change(even):
    trial = even(plays=3, payloads={"a": {"price": [1, True]}, "b": "text"})
    decision = trial.decide()
    expected = {"a": {"price": [1, True]}, "b": "text", "c": None}
    assert dict(zip(decision["arms"], decision["payloads"], strict=True)) == expected
    trial.change(payloads={"c": 1})
    assert trial.change(payloads={"c": True})["payloads"]["c"] is True
    assert [change["after"] for change in trial.get("changes")["items"]] == [{"c": 1}, {"c": True}]
    trial.change(payloads=None)
    assert trial.decide()["payloads"] is None


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"traffic": 1.1}, "#/traffic"),
        ({"traffic": None}, "#/traffic"),
        ({"audience": {"country": []}}, "#/audience/country"),
        ({"overrides": {"qa": "z"}}, "#/overrides"),
        ({"overrides": dict.fromkeys(map(str, range(1001)), "a")}, "#/overrides"),
        ({"control": "z"}, "#/control"),
        ({"payloads": {"z": 1}}, "#/payloads"),
        ({"payloads": {"a": "x" * 65_536}}, "#/payloads/a"),
        ({"payloads": {"a": nested(65)}}, "#/payloads/a"),
        ({"min_share": {"a": 0.6, "b": 0.6}}, "#/min_share"),
        ({"min_share": {"a": 0.6}, "max_share": 0.5}, "#/min_share"),
        ({"max_share": dict.fromkeys("abc", 0.3)}, "#/max_share"),
        ({"holdout": {"share": 0.1}}, "#/holdout"),
        ({"model": {"transitions": [[1, 0], [0, 1]]}}, "#/model"),
        ({"winners": ["a"]}, "#/winners"),
        ({"status": "shipped", "winners": ["a", "b"]}, "#/winners"),
        ({"status": "shipped", "winners": ["z"]}, "#/winners/0"),
    ],
)
def test_a_bad_change_is_refused_whole(even, changes, pointer):
    trial = even()
    assert pointers(patch(trial, description="new", **changes)) == [pointer]
    assert answer(trial.http.get(trial.path)) == trial.created


def test_a_batch_of_large_payloads_is_bounded(even):
    trial = even(payloads={"a": "x" * 60_000})
    assert pointers(trial.post("decisions/batch", {"count": 1000})) == ["#/count"]


@pytest.mark.parametrize("policy", ["thompson", "round_robin_klucb"])
def test_shares_by_arm_bound_only_those_arms(even, policy):
    trial = even(policy={"name": policy}, min_share={"a": 0.2}, max_share={"c": 0.5})
    trial.remember(a=[0] * 200, b=[0, 1] * 100, c=[1] * 200)
    counts = Counter(decision["arms"][0] for decision in trial.batch(1000))
    assert counts["a"] > 124 and 405 < counts["c"] < 595  # Six standard deviations.


@pytest.mark.parametrize("fields", [BY_SUBJECT, {"sticky_seconds": 600}])
def test_everyone_gets_what_is_shipped_until_it_is_reopened(trial, fields):
    launch = {"holdout": {"share": 0.3, "arms": ["a"]}, "traffic": 0.7, "overrides": {"qa": "b"}}
    trial, everyone = trial(**EVEN, **launch, **fields), ["qa", *VISITORS[:60]]
    trial.remember(a=[0] * 50, b=[0] * 50, c=[1] * 50)
    before = visit(trial, everyone)
    round_ = trial.report()["round"]
    assert trial.change(status="shipped")["winners"] == ["c"]
    assert served(visit(trial, [*everyone, "someone new"])) == {"c"}
    assert served(visit(trial, everyone, exclude=["c"])) == {"a"}
    problem(trial.set_arms("retired", "c"), 409, "cannot-change")
    trial.change(winners=["b"])
    assert served(visit(trial, everyone)) == {"b"}
    report = trial.report()
    assert (report["status"], report["round"], report["leaders"]) == ("shipped", round_, ["c"])
    assert trial.change(status="running")["winners"] is None
    assert [d["arms"] for d in visit(trial, everyone)] == [d["arms"] for d in before]
    record = [(each["after"], each["arms"]) for each in trial.get("changes")["items"]]
    assert record == [("shipped", ["c"]), ("shipped", ["b"]), ("running", None)]


def test_shipping_drops_the_open_windows(trial, each_server):
    trial = trial(**EVEN, reward_window={"seconds": 0.1, "value": 0})
    trial.batch(10)
    wait_until(lambda: trial.report()["pending"] == 0)
    trial.change(reward_window={"seconds": 600})
    waiting = trial.batch(5)
    trial.tell(reward(waiting[0], 1))
    trial.change(status="shipped", winners=["a"])
    assert answer(trial.send(reward(waiting[1], 1)))["ignored"] == 1
    wait_until(lambda: trial.report()["pending"] == 0)
    assert (trial.total("observations"), trial.report()["total_reward"]) == (10, 0)
    with connecting.open_database(each_server.database_url) as database:
        assert recounting.verify(database, trial.key) == []


@pytest.mark.parametrize("status", ["frozen", "shipped"])
def test_a_pause_keeps_a_freeze_or_a_shipment(even, status):
    trial = even()
    trial.remember(a=[0] * 50, b=[1] * 50, c=[0] * 50)
    trial.change(status=status)
    trial.change(status="paused")
    problem(trial.post("decisions"), 409, "paused")
    trial.remember(c=[1] * 5000, b=[0] * 5000)
    assert trial.change(status="running")["status"] == status
    assert served(visit(trial, VISITORS[:50])) == {"b"}
    assert trial.change(status="running")["status"] == "running"


def test_the_record_says_what_a_freeze_serves_when_its_leader_is_retired(even):
    trial = even()
    trial.remember(a=[0] * 50, b=[1] * 50, c=[0, 1] * 25)
    trial.change(status="frozen", description="why")
    trial.set_arms("retired", "b")
    record = [(each["kind"], each["arms"]) for each in trial.get("changes")["items"]]
    assert record == [
        ("status", ["b"]),
        ("description", None),
        ("arms_retired", ["b"]),
        ("status", ["c"]),
    ]
