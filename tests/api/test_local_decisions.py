import json
import random
from copy import copy
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from sqlalchemy import update

from service.store import connecting, loading, tables
from tests.support.experiments import BERNOULLI, Trial, answer, pointers, problem, reward
from tests.support.servers import Server, run_command, wait_until

THOMPSON = {"model": BERNOULLI, "policy": {"name": "thompson"}}


@pytest.fixture
def local(server):
    return partial(Trial, server.http, **THOMPSON)


def upload(trial, *assignments):
    return trial.post("assignments", {"assignments": assignments})


def assign(trial, *assignments):
    receipt = answer(upload(trial, *assignments))
    return receipt["accepted"], receipt["duplicates"]


def made(allocation, id_, *arms, **fields):
    return {"id": str(id_), "version": allocation["version"], "arms": arms, **fields}


def weights(allocation):
    return dict(zip(allocation["arms"], allocation["weights"], strict=True))


def logged(trial):
    export = trial.http.get(f"{trial.path}/export", params={"format": "jsonl"})
    return [json.loads(line) for line in export.text.splitlines()]


def check_names(trial):
    return [check["name"] for check in trial.report()["checks"]]


def test_a_version_stands_until_something_is_learned_or_changed(local):
    trial = local()
    first = trial.http.get(f"{trial.path}/allocation")
    assert answer(first)["weights"] == pytest.approx([1 / 3] * 3)
    for tag in (first.headers["etag"], f'"1", W/{first.headers["etag"]}'):
        again = trial.http.get(f"{trial.path}/allocation", headers={"If-None-Match": tag})
        assert (again.status_code, again.content) == (304, b"")
    trial.remember(a=[0] * 50, b=[1] * 50, c=[0] * 50)
    learned = trial.get("allocation")
    assert weights(learned)["b"] > 0.95 and min(learned["weights"]) > 0
    trial.change(min_share=0.2)
    bounded = trial.get("allocation")
    assert bounded["weights"] == pytest.approx([0.2, 0.6, 0.2])
    trial.set_arms("retired", "a")
    assert weights(trial.get("allocation")) == pytest.approx({"b": 0.8, "c": 0.2})
    trial.change(status="frozen")
    frozen = trial.get("allocation")
    assert weights(frozen) == {"b": 1, "c": 0}
    trial.post("arms", {"names": ["d"]})
    assert trial.get("allocation")["order"] == [0, 1, 2]
    assert first.json()["version"] < learned["version"] < bounded["version"] < frozen["version"]


@pytest.mark.parametrize("fields", [{"policy": {"name": "klucb"}}, {"max_pending": 5}])
def test_what_clients_cannot_decide_is_a_conflict(local, fields):
    trial = local(**fields)
    problem(trial.http.get(f"{trial.path}/allocation"), 409, "no-local-decisions")
    problem(upload(trial, made({"version": 1}, 1, "a")), 409, "no-local-decisions")


def test_each_id_is_logged_once_with_its_propensity_and_takes_rewards(trial):
    trial = trial(**THOMPSON, holdout={"share": 0.25, "arms": ["a"]})
    allocation, at = trial.get("allocation"), datetime.now(UTC) - timedelta(minutes=5)
    one = made(allocation, "x", "b", exclude=["c"], at=at.isoformat())
    other = made(allocation, "é 2", "a", holdout=True, subject="ann")
    assert assign(trial, one, one) == (1, 1)
    assert assign(trial, other, one) == (1, 1)
    assert trial.tell(reward(one, 1), reward(other, 0)) == (2, 0, 0)
    assert trial.tell(reward(one, 1)) == (0, 1, 0)
    rows = logged(trial)
    assert [(row["decision_id"], row["value"]) for row in rows] == [("x", 1), ("é 2", 0)]
    assert [row["propensity"] for row in rows] == pytest.approx([0.75 / 2, 0.75 / 3 + 0.25])
    assert datetime.fromisoformat(trial.get("decisions/x")["created_at"]) == at
    assert trial.decide()["round"] == 3


@pytest.mark.parametrize(("erasing", "receipt"), [("forget", (1, 0, 0)), ("prune", (0, 0, 1))])
def test_an_upload_that_is_still_in_memory_does_not_undo_an_erasure(local, erasing, receipt):
    trial = local()
    assignment = made(trial.get("allocation"), 1, "a", subject="ann")
    assign(trial, assignment)
    body = {"subjects": ["ann"]} if erasing == "forget" else {"older_than_seconds": 0}
    answer(trial.post(erasing, body))
    assert trial.tell(reward(assignment, 1)) == receipt
    assert answer(trial.post("prune", {"older_than_seconds": 0}))["subjects"] == 0


@pytest.mark.slow
def test_replicas_share_versions_ids_and_erasures(postgres):
    url = postgres.new_database()
    with Server(url) as one, Server(url) as other:
        here = Trial(one.http, **THOMPSON)
        there = copy(here)
        there.http = other.http
        allocation = there.get("allocation")
        first, second = made(allocation, 1, "a", subject="ann"), made(allocation, 2, "b")
        assert assign(here, first, second) == (2, 0)
        assert assign(there, first) == (0, 1)
        assert there.tell(reward(second, 1)) == (1, 0, 0)
        answer(there.post("forget", {"subjects": ["ann"]}))
        assert here.tell(reward(first, 1), reward(second, 1)) == (1, 1, 0)
        assert answer(here.post("prune", {"older_than_seconds": 0}))["subjects"] == 0


def test_what_a_version_could_not_have_made_is_refused_with_all_the_rest(local):
    trial = local(plays=2, holdout={"share": 0.1, "arms": ["a", "b"]})
    own_id, running = trial.decide()["id"], trial.get("allocation")
    trial.post("arms", {"names": ["d"]})
    trial.remember(a=[0] * 30, b=[0] * 30, c=[1] * 30, d=[1, 0] * 15)
    trial.change(status="frozen")
    frozen = trial.get("allocation")
    trial.change(status="paused")
    refused = [
        ("version", made({"version": 7}, 1, "a", "b")),
        ("version", made(trial.get("allocation"), 2, "a", "b")),
        ("arms", made(running, 3, "a")),
        ("arms", made(running, 4, "a", "a")),
        ("arms", made(running, 5, "a", "d")),
        ("arms", made(running, 6, "a", "b", exclude=["b"])),
        ("arms", made(running, 7, "a", "c", holdout=True)),
        ("arms", made(frozen, 8, "c", "a")),
        ("exclude", made(running, 9, "a", "b", exclude=["z"])),
        ("exclude", made(running, 10, "a", "b", exclude=["b", "c"])),
        ("id", made(running, own_id, "a", "b")),
    ]
    sound = [made(running, 11, "c", "a"), made(frozen, 12, "c", "d")]
    response = upload(trial, *(assignment for _, assignment in refused), *sound)
    assert pointers(response) == [f"#/assignments/{n}/{at}" for n, (at, _) in enumerate(refused)]
    assert trial.report()["round"] == 1
    trial.set_arms("retired", "a")
    trial.change(policy={"name": "klucb"})
    assert assign(trial, *sound) == (2, 0)  # They were made before those changes.


def test_the_cheapest_arm_goes_to_the_slot_that_is_seen_most(local):
    trial = local(plays=2, slots=[0.5, 1], goal="minimize")
    trial.remember(a=[1] * 99, b=[0] * 99, c=[0, 1] * 50)
    assign(trial, made(trial.get("allocation"), 1, "c", "b"))
    assert [row["propensity"] > 0.9 for row in logged(trial)[-2:]] == [True, True]


def test_too_many_kinds_of_assignment_at_once_are_refused(local):
    trial = local(arms=[str(number) for number in range(2_000)])
    allocation = trial.get("allocation")
    varied = [made(allocation, n, "0", exclude=[str(n)]) for n in range(1, 200)]
    assert pointers(upload(trial, *varied)) == ["#/assignments"]
    assert assign(trial, *varied[:3]) == (3, 0)


def test_too_many_plays_at_once_are_refused(local):
    arms = [str(number) for number in range(100)]
    trial = local(arms=arms, plays=100)
    allocation = trial.get("allocation")
    wide = [made(allocation, number, *arms) for number in range(3_000)]
    assert pointers(upload(trial, *wide)) == ["#/assignments"]


def test_when_two_clients_disagree_on_a_subject_the_first_stands(trial):
    window = {"seconds": 2, "value": 0}
    trial = trial(**THOMPSON, unit="subject", reward_window=window)
    allocation = trial.get("allocation")
    assert pointers(upload(trial, made(allocation, 0, "a"))) == ["#/assignments/0/subject"]
    answer(trial.post("events", {"events": [{"id": "early", "subject": "ann"}]}))
    first, second = (made(allocation, arm, arm, subject="ann") for arm in "bc")
    assert assign(trial, first, second) == (1, 1)
    wait_until(lambda: trial.report()["pending"] == 0)
    assert assign(trial, second) == (0, 1)
    assert trial.arms("mean") == {"a": None, "b": 1, "c": None}


@pytest.mark.parametrize(("sticky_seconds", "status"), [(30 * 86_400, 200), (None, 422)])
def test_a_prune_spares_the_versions_that_returning_subjects_name(
    trial, each_server, sticky_seconds, status
):
    trial = trial(**THOMPSON, sticky_seconds=sticky_seconds)
    old = trial.get("allocation")
    trial.change(min_share=0.1)
    trial.get("allocation")
    with connecting.open_database(each_server.database_url) as database, database.writing() as bulk:
        table, eight_days = tables.allocations, 8 * 86_400 * 10**6
        own = update(table).where(table.c.experiment_id == loading.find(bulk, trial.key).id)
        bulk.connection.execute(own.values(created_at=table.c.created_at - eight_days))
    answer(trial.post("prune", {"older_than_seconds": 7 * 86_400}))
    assert upload(trial, made(old, 1, "a", subject="ann")).status_code == status


def test_a_window_closes_on_an_assignment_however_old_its_time(local):
    trial = local(reward_window={"seconds": 1, "value": 0})
    allocation = trial.get("allocation")
    times = ["0001-01-01T00:00:00Z", "9999-01-01T00:00:00Z", None]
    assign(trial, *(made(allocation, n, "a", at=at) for n, at in enumerate(times)))
    wait_until(lambda: trial.report()["defaulted"] == 3)


@pytest.mark.parametrize("lost", [None, "b", "holdout"])
def test_lopsided_losses_keep_the_verdict_open(local, lost):
    trial, generator = local(arms=["a", "b"], holdout={"share": 0.2}), random.Random(0)
    allocation, kept = trial.get("allocation"), []
    for number in range(2_000):
        arm, holdout = generator.choice("ab"), generator.random() < 0.2
        if lost not in (arm, holdout and "holdout") or generator.random() < 0.4:
            kept.append(made(allocation, number, arm, holdout=holdout))
    assign(trial, *kept)
    trial.tell(
        *(reward(each, generator.random() < 0.2 + 0.3 * ("a" in each["arms"])) for each in kept)
    )
    assert ("sample-mismatch" in check_names(trial)) == (lost is not None)
    assert trial.report()["verdict"]["state"] == ("open" if lost else "clear")


def test_one_busy_subject_is_no_mismatch(local):
    trial = local()
    allocation = trial.get("allocation")
    for start in (0, 300):
        assign(trial, *(made(allocation, start + n, "a", subject="ann") for n in range(300)))
    assert "sample-mismatch" not in check_names(trial)


@pytest.mark.slow
def test_versions_ids_and_counts_outlive_the_server_and_pass_verify(database_url):
    with Server(database_url) as server:
        trial = Trial(server.http, **THOMPSON)
        old = trial.get("allocation")
        lopsided = [made(old, number, "a", exclude=["c"]) for number in range(200)]
        assign(trial, *lopsided)
        trial.change(min_share=0.1)
        new = trial.get("allocation")
        server.kill()
        server.start()
        assert trial.get("allocation") == new
        assert assign(trial, lopsided[0], made(old, "later", "b")) == (1, 1)
        assert trial.tell(reward(lopsided[5], 1)) == (1, 0, 0)
        assert "sample-mismatch" in check_names(trial)
        verified = run_command("verify", BANDIT_DATABASE_URL=database_url)
        assert verified.returncode == 0, verified.stdout + verified.stderr
        answer(trial.post("prune", {"older_than_seconds": 0}))
        assert assign(trial, lopsided[0], made(old, "delayed", "a")) == (1, 1)
