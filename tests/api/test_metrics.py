"""Metrics against the control, guardrails, segments and covariates, through a real server."""

import json
import sqlite3
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import pytest
import tea_tasting as tt

from tests.support.experiments import BERNOULLI, STICKY, Trial, answer, pointers, reward
from tests.support.servers import run_command, wait_until

A_B = {"arms": ["old", "new"], "model": BERNOULLI, "policy": {"name": "fixed", "seed": 1}}
ERRORS = {"errors": {"family": "bernoulli", "goal": "minimize", "guardrail": 0.2}}


@pytest.fixture
def experiment(server):
    return lambda **fields: Trial(server.http, **A_B | fields)


def play(trial, contexts, outcome):
    """`outcome(arm, context)` gives a reward and the metrics. Returns a row for each play."""
    rows = []
    for start in range(0, len(contexts), 1000):
        part = contexts[start : start + 1000]
        requests = [{"context": context} for context in part]
        made = answer(trial.post("decisions/batch", {"requests": requests}), 201)["items"]
        items = []
        for decision, context in zip(made, part, strict=True):
            value, metrics = outcome(decision["arms"][0], context)
            items.append(reward(decision, value) | ({"metrics": metrics} if metrics else {}))
            rows.append({"arm": decision["arms"][0], "reward": value, **context, **metrics})
        trial.tell(*items)
    return pd.DataFrame(rows)


def scorecard(metrics):
    return {each["name"]: {arm["name"]: arm for arm in each["arms"]} for each in metrics}


def with_errors(rates, seed=0):
    random = np.random.default_rng(seed).random
    return lambda arm, _: (int(random() < 0.3), {"errors": 1} if random() < rates[arm] else {})


def status_of(trial, arm):
    return trial.arms("status")[arm]


def test_every_arm_is_compared_with_the_control_with_no_setting(server):
    trial, random = Trial(server.http, model=STICKY), np.random.default_rng(0).random
    assert scorecard(trial.report()["metrics"])["reward"]["b"]["versus_control"] is None
    trial.change(min_share=0.3)
    rates = {"a": 0.2, "b": 0.8, "c": 0.2}
    trial.play(6000, lambda arm: "good" if random() < rates[arm] else "bad", at_once=500)

    arms = scorecard(trial.report()["metrics"])["reward"]
    assert arms["a"]["versus_control"] is None
    low, high = arms["b"]["versus_control"]["interval"]
    assert 0 < low < 0.6 < high
    low, high = arms["c"]["versus_control"]["interval"]
    assert low < 0 < high
    trial.change(control="b")
    low, high = scorecard(trial.report()["metrics"])["reward"]["a"]["versus_control"]["interval"]
    assert low < -0.6 < high < 0


def test_estimates_cuped_and_ratios_agree_with_tea_tasting(experiment):
    random = np.random.default_rng(1)
    metrics = {"size": {"per": "report"}, "spent": {"from": "size"}, "again": {"from": "reward"}}
    trial = experiment(model={"family": "gaussian"}, covariate="before", metrics=metrics)

    def outcome(arm, context):
        is_new = arm == "new"
        value = 0.7 * context["before"] + random.normal(10 + is_new, 7)
        ordered = random.random() < 0.4
        return max(value, 0), {"size": random.gamma(4, 5 + is_new)} if ordered else {}

    before = random.normal(100, 10, 8000).round(1)
    table = play(trial, [{"before": value} for value in before], outcome)
    table = table.assign(orders=table["size"].notna() * 1.0).fillna(0)
    theirs = tt.Experiment(
        reward=tt.Mean("reward", "before"),
        again=tt.Mean("reward", "before"),
        spent=tt.Mean("size", "before"),
        size=tt.RatioOfMeans("size", "orders"),
        variant="arm",
    ).analyze(table, control="old")

    ours = scorecard(trial.report()["metrics"])
    assert ours["size"]["new"]["mean"] == pytest.approx(theirs["size"].treatment)
    assert ours["size"]["new"]["observations"] == table[table.arm == "new"].orders.sum()
    for name, expected in theirs.items():
        found = ours[name]["new"]["versus_control"]
        margin = expected.effect_size_ci_upper - expected.effect_size
        # Ours compares within periods, which moves an estimate by a part of its error.
        assert found["difference"] == pytest.approx(expected.effect_size, abs=margin / 4)
        share = expected.rel_effect_size_ci_upper - expected.rel_effect_size
        assert found["relative"] == pytest.approx(expected.rel_effect_size, abs=share / 4)
        # Holding at every look takes 3 to 4 standard errors in place of 1.96.
        assert 1.45 < np.ptp(found["interval"]) / (2 * margin) < 2.1


def test_a_subjects_reports_are_not_taken_as_independent(experiment):
    window = {"seconds": 3600, "value": 0}
    trial = experiment(unit="subject", reward_window=window, metrics={"ms": {"per": "report"}})
    names, speeds = [f"u{n}" for n in range(200)], np.random.default_rng(2).normal(500, 100, 200)
    answer(trial.post("decisions/batch", {"requests": [{"subject": n} for n in names]}), 201)

    def width(numbers):
        events = [
            {"id": f"{name} {number}", "subject": name, "name": "ms", "value": speed}
            for name, speed in zip(names, speeds, strict=True)
            for number in numbers
        ]
        answer(trial.post("events", {"events": events}))
        new = scorecard(trial.report()["metrics"])["ms"]["new"]
        return np.ptp(new["versus_control"]["interval"])

    assert width([0]) == pytest.approx(width(range(1, 20)))


def test_a_metric_that_is_added_counts_from_then_on(trial, each_server):
    trial = trial(**A_B)
    early = trial.batch(50)
    trial.change(metrics={"refund": {"cap": 5}})
    late = trial.batch(30)
    trial.tell(*(reward(each, 1) | {"metrics": {"refund": 9}} for each in (early[0], late[0])))

    arms = scorecard(trial.report()["metrics"])["refund"].values()
    assert sum(arm["observations"] for arm in arms) == 30
    assert sum(arm["mean"] * arm["observations"] for arm in arms) == pytest.approx(5)
    verified = run_command("verify", trial.key, BANDIT_DATABASE_URL=each_server.database_url)
    assert verified.returncode == 0, verified.stdout


@pytest.mark.parametrize(
    ("metric", "field"),
    [
        ({"guardrail": 0.1}, "guardrail"),
        ({"goal": "maximize", "guardrail": 5}, "guardrail"),
        ({"family": "bernoulli", "per": "report"}, "per"),
        ({"family": "gaussian", "cap": 1}, "cap"),
        ({"per": "report", "covariate": "x"}, "covariate"),
    ],
)
def test_fields_of_a_metric_that_do_not_combine(experiment, metric, field):
    trial = experiment()
    refused = trial.http.patch(trial.path, json={"metrics": {"a/b": metric}})
    assert pointers(refused) == [f"#/metrics/a~1b/{field}"]
    assert [each["name"] for each in trial.report()["metrics"]] == ["reward"]


def test_too_fine_a_breakdown_is_refused(server):
    metrics = {f"m{number}": {} for number in range(20)}
    body = A_B | {
        "key": "fine",
        "arms": [*"0123456789"],
        "metrics": metrics,
        "segments": [*"abcde"],
    }
    assert pointers(server.http.post("/v1/experiments", json=body)) == ["#/segments"]


def test_a_breach_retires_the_arm_before_any_window_closes_and_says_why(trial):
    window = {"seconds": 3600, "value": 0}
    trial = trial(**A_B | {"arms": ["old", "new", "fine"]}, metrics=ERRORS, reward_window=window)
    play(trial, [{}] * 3000, with_errors({"old": 0.05, "new": 0.25, "fine": 0.05}))
    wait_until(lambda: status_of(trial, "new") == "retired")

    report = trial.report()
    assert report["pending"] == 3000
    assert [arm["guardrail"] for arm in report["metrics"][1]["arms"]] == [
        None,
        "breached",
        "unknown",
    ]
    assert "guardrail-breached" in [check["name"] for check in report["checks"]]
    (change,) = trial.get("changes")["items"]
    assert (change["kind"], change["arms"]) == ("arms_retired", ["new"])
    assert "“errors” is proved worse than that of “old” by more than 20%" in change["reason"]
    assert "new" not in {decision["arms"][0] for decision in trial.batch(100)}


def test_a_breach_stands_when_late_reports_blur_it_until_the_guardrail_is_loosened(experiment):
    trial = experiment(metrics=ERRORS)
    decisions = trial.batch(1000)
    old, new = ([each for each in decisions if each["arms"] == [arm]] for arm in A_B["arms"])

    def fail(decisions):
        trial.tell(*(reward(each, 0) | {"metrics": {"errors": 1}} for each in decisions))

    def state():
        report = trial.report()
        guardrail = scorecard(report["metrics"])["errors"]["new"]["guardrail"]
        return guardrail, "guardrail-breached" in [check["name"] for check in report["checks"]]

    fail(old[:25] + new[:150])
    wait_until(lambda: status_of(trial, "new") == "retired")
    fail(old[25:120])
    assert state() == ("breached", True)
    trial.change(metrics={"errors": {"guardrail": 0.3}})
    assert state() == ("unknown", False)


def has_been_judged(trial):
    (listed,) = answer(trial.http.get("/v1/experiments", params={"search": trial.key}))["items"]
    return "guardrail-breached" in json.dumps(listed["checks"])


def test_an_arm_stays_under_warn_and_once_a_person_has_restored_it(experiment):
    trial = experiment(metrics={"errors": ERRORS["errors"] | {"on_breach": "warn"}})
    outcome = with_errors({"old": 0.05, "new": 0.5})
    play(trial, [{}] * 1000, outcome)
    wait_until(partial(has_been_judged, trial))
    assert status_of(trial, "new") == "active"

    trial.change(metrics={"errors": {"on_breach": "retire"}})
    wait_until(lambda: status_of(trial, "new") == "retired")
    answer(trial.set_arms("active", "new"))
    other = experiment(metrics=ERRORS)  # By the time that this one is judged, so was the first.
    play(other, [{}] * 1000, outcome)
    wait_until(lambda: status_of(other, "new") == "retired")
    assert status_of(trial, "new") == "active"


def test_a_leader_wins_only_once_its_guardrails_hold(experiment):
    trial = experiment(metrics={"speed": {"goal": "maximize", "per": "report", "guardrail": 0.1}})
    random = np.random.default_rng(3)

    def clicks(arm):
        return int(random.random() < {"old": 0.2, "new": 0.6}[arm])

    play(trial, [{}] * 1000, lambda arm, _: (clicks(arm), {}))
    report = trial.report()
    assert report["verdict"]["state"] == "open"
    assert [check["name"] for check in report["checks"]] == ["guardrail-unproved"]

    play(trial, [{}] * 1000, lambda arm, _: (clicks(arm), {"speed": random.normal(100, 10)}))
    report = trial.report()
    assert (report["leaders"], report["verdict"]["state"]) == (["new"], "clear")
    assert scorecard(report["metrics"])["speed"]["new"]["guardrail"] == "holds"


def test_thompson_plays_the_control_until_the_guardrails_are_known(experiment):
    metrics = {"speed": {"goal": "maximize", "per": "report", "guardrail": 0.1}}
    trial = experiment(policy={"name": "thompson", "seed": 1}, metrics=metrics)
    trial.remember(old=[0] * 500 + [1], new=[0, 1] * 250)
    random = np.random.default_rng(4)

    def control_share():
        return np.mean([decision["arms"] == ["old"] for decision in trial.batch(1000)])

    assert control_share() == pytest.approx(0.1, abs=0.03)
    play(trial, [{}] * 2000, lambda arm, _: (int(arm == "new"), {"speed": random.normal(100, 5)}))
    wait_until(lambda: control_share() < 0.03)


def test_segments_split_exactly_and_say_where_the_difference_is_unlike(experiment):
    trial, random = experiment(segments=["country", "app"]), np.random.default_rng(5)
    contexts = [
        {"country": str(random.choice(["NO", "SE", "DK"], p=[0.5, 0.3, 0.2]))}
        | ({"app": True} if random.random() < 0.4 else {})
        for _ in range(6000)
    ]

    def outcome(arm, context):
        return int(random.random() < 0.2 + 0.4 * (arm == "new" and context["country"] == "DK")), {}

    table = play(trial, contexts, outcome)
    segments = trial.get("segments")["segments"]
    assert [(each["feature"], each["value"]) for each in segments] == [
        *(("country", value) for value in ("NO", "SE", "DK")),
        *(("app", value) for value in (None, True)),
    ]
    assert [each["differs"] for each in segments[2:]] == [True, False, False]
    for segment in segments[:3]:
        own = table[table.country == segment["value"]]
        assert segment["share"] == pytest.approx(len(own) / len(table))
        new = scorecard(segment["metrics"])["reward"]["new"]
        assert new["mean"] == pytest.approx(own[own.arm == "new"].reward.mean())
    low, high = scorecard(segments[2]["metrics"])["reward"]["new"]["versus_control"]["interval"]
    assert 0 < low < 0.4 < high


def test_a_rare_value_is_neither_shown_nor_kept_by_name(experiment, server):
    trial = experiment(segments=["employer"], covariate="salary")
    rare = [{"subject": f"r{n}", "context": {"employer": f"Rare-{n}-Ltd"}} for n in range(300)]
    loyal = [{"subject": "one", "context": {"employer": "Rare-own-Ltd", "salary": 987654.32}}] * 200
    common = [{"subject": f"c{n}", "context": {"employer": "Common"}} for n in range(400)]
    made = answer(trial.post("decisions/batch", {"requests": rare + loyal + common}), 201)["items"]
    trial.tell(*(reward(decision, 1) for decision in made))
    answer(trial.post("forget", {"subjects": [each["subject"] for each in rare + loyal[:1]]}))

    segments = trial.get("segments")["segments"]
    assert [(each["value"], each["rest"]) for each in segments] == [("Common", False), (None, True)]
    assert segments[0]["share"] == pytest.approx(400 / 900, abs=0.03)
    with closing(sqlite3.connect(server.database_url.removeprefix("sqlite:///"))) as database:
        query = "SELECT id FROM experiments WHERE experiment_key = ?"
        (id_,) = database.execute(query, [trial.key]).fetchone()
        stored = repr(
            [
                database.execute(f"SELECT * FROM {table} WHERE experiment_id = {id_}").fetchall()
                for table in ("statistics", "decisions", "contexts", "subjects")
            ]
        )
    assert "Common" in stored
    assert "Rare-" not in stored
    assert "987654" not in stored


def test_a_subject_stays_in_the_segment_of_its_first_decision(experiment):
    trial = experiment(segments=["device"], sticky_seconds=3600, metrics={"refund": {}})
    for device in ("phone", "desk"):
        requests = [{"subject": f"u{n}", "context": {"device": device}} for n in range(100)]
        answer(trial.post("decisions/batch", {"requests": requests}), 201)
    assert [(s["value"], s["share"]) for s in trial.get("segments")["segments"]] == [("phone", 1)]


def test_sums_survive_a_prune_and_forgetting(trial, each_server):
    fields = {"segments": ["n"], "metrics": {"refund": {"covariate": "n"}}, "half_life_rounds": 20}
    trial, random = trial(**A_B, **fields), np.random.default_rng(6)
    contexts = [{"n": number % 3} for number in range(600)]
    for _ in range(2):
        play(trial, contexts, lambda *_: (1, {"refund": random.random()}))
        before = trial.report()["metrics"], trial.get("segments")
        answer(trial.post("prune", {"older_than_seconds": 0}))
        assert (trial.report()["metrics"], trial.get("segments")) == before
    play(trial, contexts[:200], lambda *_: (1, {"refund": 7}))

    arms = scorecard(trial.report()["metrics"])["refund"]
    assert arms["new"]["mean"] == pytest.approx(7, abs=0.05)
    verified = run_command("verify", trial.key, BANDIT_DATABASE_URL=each_server.database_url)
    assert verified.returncode == 0, verified.stdout
