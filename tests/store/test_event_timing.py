"""Events and rewards around windows, shipments and public keys, on a clock that is set."""

from random import Random

import pytest

from service.core.statistics.lateness import Lateness
from service.experiments.commands.forgetting_subjects import Forget
from service.experiments.principal import Principal
from service.experiments.refusals import Cause, Refusal
from service.experiments.schemas.events import ForgetRequest
from service.experiments.window_statistics import OpenRewards
from service.store import tables
from tests.support.experiments import BERNOULLI, reward

PAGE = Principal("page", "public", ("*",))


def event(id_, subject="u", value=1, **more):
    return {"id": str(id_), "subject": subject, "value": value, **more}


def late_by_arm(shop):
    experiment = shop.load()
    late = experiment.bandit.statistic(Lateness).arms
    return {experiment.settings.arm_names[arm]: each.total for arm, each in late.items()}


def test_500_events_before_a_decision_all_count(store):
    shop = store.shop()
    shop.send(*(event(n, at=shop.ago(n % 50)) for n in range(500)))
    shop.decide("u")
    shop.wait(200)
    assert (shop.learned(), shop.load().progress.unmatched_events) == ((1, 500), 0)


def test_an_order_uploaded_after_its_visitor_returned_is_late_under_the_first_arm(store):
    shop = store.shop(sticky_seconds=100)
    names = [f"u{n}" for n in range(10)]
    first = shop.decide(*names)
    shop.wait(1000)
    again = shop.decide(*names)
    moved = next(n for n in range(10) if first[n]["arms"] != again[n]["arms"])
    shop.send(event(1, names[moved], 20, at=shop.ago(950)), event(2, "u0", at=shop.ago(5000)))
    progress = shop.load().progress
    assert (progress.late, progress.unmatched_events) == (1, 1)
    assert late_by_arm(shop) == {first[moved]["arms"][0]: 20}


def test_what_comes_after_the_window_is_counted_by_arm_even_after_a_prune(store):
    shop = store.shop()
    [decision] = shop.decide("u")
    shop.wait(200)
    shop.send(event(1, value=20))
    shop.prune()
    shop.send(event(2, value=30), event(3, value=-5))
    assert late_by_arm(shop) == {decision["arms"][0]: 45}
    assert shop.learned() == (1, 0)


@pytest.mark.parametrize(
    ("model", "values", "learned"),
    [
        ({"family": "amount"}, [-30, 50], 20),
        ({"family": "amount"}, [10, -30, 5], 0),
        ({"family": "gaussian"}, [10, -30], -20),
        (BERNOULLI, [-5], 0),
        (BERNOULLI, [5, -5], 1),
    ],
)
def test_only_the_final_sum_of_refunds_and_orders_is_floored(store, model, values, learned):
    shop = store.shop(model=model)
    shop.decide("u")
    for number, value in enumerate(values):
        shop.send(event(number, value=value))
    assert sum(map(shop.load().bandit.statistic(OpenRewards).total, range(3))) == learned
    assert shop.differences() == []
    shop.wait(200)
    assert shop.learned() == (1, learned)
    assert not any(map(shop.load().bandit.statistic(OpenRewards).total, range(3)))


def test_forgetting_a_subject_erases_its_waiting_events_but_not_their_ids(store):
    shop = store.shop()
    shop.send(event(1, value=49.5))
    shop.run(Forget(ForgetRequest(subjects=["u"])))
    assert [(row.subject, row.details) for row in shop.rows(tables.events)] == [(None, None)]
    shop.decide("u")
    assert shop.send(event(1, value=49.5))["duplicates"] == 1
    shop.wait(200)
    assert shop.learned() == (1, 0)


def test_whoever_is_not_enrolled_is_ignored_and_leaves_no_row(store):
    shop = store.shop(traffic=0.3, overrides={"staff": "b"})
    names = ["staff", *(f"u{n}" for n in range(40))]
    enrolled = sum(decision["enrolled"] for decision in shop.decide(*names))
    receipt = shop.send(*(event(name, name) for name in names))
    assert receipt == {"accepted": enrolled, "duplicates": 0, "ignored": 41 - enrolled}
    assert 0 < enrolled == len(shop.rows(tables.events)) == len(shop.rows(tables.subjects))
    assert shop.load().progress.ignored == 41 - enrolled

    plain = store.create(overrides={"staff": "b"})
    assert plain.tell(reward(plain.decide("staff")[0], "good"))["ignored"] == 1
    assert plain.rows(tables.rewards) == []


@pytest.mark.parametrize("learn_early", [False, True])
def test_shipping_drops_the_windows_that_were_open_and_no_others(store, learn_early):
    window = {"seconds": 100, "value": 0, "learn_early": learn_early}
    fields = {"holdout": {"share": 0.5}, "metrics": {"clicked": {"from": "reward"}}}
    trial = store.create(model=BERNOULLI, reward_window=window, **fields)
    old = trial.decide(count=10)
    store.now += 90 * 10**6
    new = trial.decide(count=10)
    trial.tell(reward(old[0], 1), reward(new[0], 1), reward(new[1], None))
    store.now += 20 * 10**6  # The first ten are due, and nobody has closed them yet.
    trial.change(status="shipped", winners=["a"])
    assert trial.tell(reward(new[2], 1))["ignored"] == 1
    trial.change(status="running")
    assert trial.tell(reward(new[3], 1))["late"] == 1
    trial.decide(count=5)
    trial.wait(1)
    assert trial.learned() == (10 + learn_early, 1 + learn_early)
    assert sum(arm.pending for arm in trial.load().bandit.arms) == 5
    assert trial.differences() == []
    trial.wait(200)
    assert trial.learned() == (15 + learn_early, 1 + learn_early)
    trial.prune()
    assert trial.differences() == []


@pytest.mark.parametrize("enrolled_first", [False, True])
@pytest.mark.parametrize("model", [{"family": "amount"}, BERNOULLI])
def test_another_keys_event_replaces_a_public_one(store, model, enrolled_first):
    shop = store.shop(model=model)
    if enrolled_first:
        shop.decide("thief", "buyer")
    assert shop.send(event(1, "thief", 999), caller=PAGE)["accepted"] == 1
    assert shop.send(event(1, "thief", 5), caller=PAGE)["duplicates"] == 1
    assert shop.send(event(1, "buyer", 20))["accepted"] == 1
    assert shop.send(event(1, "buyer", 20))["duplicates"] == 1
    assert shop.send(event(1, "thief", 999), caller=PAGE)["duplicates"] == 1
    shop.decide("thief", "buyer")
    shop.wait(200)
    assert [row["value"] for row in shop.exported()] == [0, 1 if model is BERNOULLI else 20]
    assert (shop.load().progress.unmatched_events, shop.differences()) == (0, [])


def test_a_public_key_cannot_refund_touch_a_guarded_metric_or_add_to_a_pause(store):
    guarded = {"goal": "minimize", "guardrail": 0.1}
    metrics = {"error": guarded, "slow": guarded | {"public": True}, "click": {}}
    shop, plain = store.shop(metrics=metrics), store.create(metrics=metrics)
    item = reward(plain.decide(count=1)[0], "good")

    def cause(send, *items):
        with pytest.raises(Refusal) as refused:
            send(*items, caller=PAGE)
        return refused.value.cause

    assert cause(shop.send, event(1), event(2, value=-1)) == Cause.FORBIDDEN
    assert cause(shop.send, event(1, name="error")) == Cause.FORBIDDEN
    assert cause(plain.tell, item | {"metrics": {"error": 1}}) == Cause.FORBIDDEN
    allowed = event(1), event(2, name="slow"), event(3, name="click")
    assert shop.send(*allowed, caller=PAGE)["accepted"] == 3
    shop.change(status="paused")
    plain.change(status="paused")
    assert cause(shop.send, event(4)) == cause(plain.tell, item) == Cause.PAUSED
    assert plain.tell(item)["accepted"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_events_in_any_order_from_any_key_add_up_as_in_a_plain_list(store, seed):
    random = Random(seed)
    metrics = {"fee": {}, "bought": {"family": "bernoulli", "from": "reward"}}
    shop = store.shop(plays=2, holdout={"share": 0.3}, metrics=metrics)
    subjects, stands, public = [f"u{n}" for n in range(6)], {}, set()
    for _ in range(60):
        if random.random() < 0.1:
            shop.decide(random.choice(subjects))
        is_public, name = random.random() < 0.4, random.choice([None, "fee"])
        value = random.randint(0 if is_public else -5, 9)
        sent = event(random.randrange(40), random.choice(subjects), value, name=name)
        if shop.send(sent, **{"caller": PAGE} if is_public else {})["accepted"]:
            assert sent["id"] not in stands or (sent["id"] in public and not is_public)
            stands[sent["id"]] = sent
            (public.add if is_public else public.discard)(sent["id"])
        else:
            assert sent["id"] in stands
            assert is_public or sent["id"] not in public
    rounds = {
        each["round"]: name for name, each in zip(subjects, shop.decide(*subjects), strict=True)
    }
    shop.wait(200)
    for row in shop.exported():
        own = [each for each in stands.values() if each["subject"] == rounds[row["round"]]]
        assert row["value"] == max(0, sum(each["value"] for each in own if not each["name"]))
        assert (row["fee"] or 0) == sum(each["value"] for each in own if each["name"])
        assert bool(row["bought"]) == any(each["value"] > 0 for each in own if not each["name"])
    assert shop.differences() == []
    shop.prune()
    assert (shop.differences(), shop.rows(tables.metrics)) == ([], [])
