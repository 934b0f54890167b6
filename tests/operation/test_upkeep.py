import csv
import io
import json
import random

import pytest

from service.store import connecting, recounting
from tests.support.experiments import LEARNED, Trial, answer, problem, reward
from tests.support.servers import Server, run_command, wait_until

AWKWARD = ["<script>alert(1)</script>", "=1+1", "a/b", "канал 六", 'say "a,b"', "-1"]


def busy_experiment(http, size=2000, **fields):
    experiment = Trial(http, plays=2, holdout={"share": 0.2}, half_life_rounds=500, **fields)
    experiment.remember(a=["good", "bad", "bad"])
    first = experiment.batch(size // 2) + experiment.batch(size // 2, exclude=["c"])
    experiment.remember(b=["good", "good"])
    states = ["good", "good", "bad", None, "bad"]
    experiment.tell(*(reward(d, states[d["round"] % 5]) for d in reversed(first)))
    return experiment, first


def execute(url, statement, key):
    with connecting.open_database(url) as database, database.writing() as bulk:
        ours = f"experiment_id = (SELECT id FROM experiments WHERE experiment_key = '{key}')"
        return bulk.connection.exec_driver_sql(statement.format(ours=ours, key=key)).rowcount


@pytest.mark.slow
def test_verify_names_what_was_tampered_with(database_url):
    damage = {
        "DELETE FROM statistics WHERE {ours} AND name = 'evidence' AND part = 1": "'b': total",
        "UPDATE arm_usage SET missed = missed + 1 WHERE {ours} AND arm = 2": "'c': missed turns",
        "UPDATE arm_usage SET ticket = ticket + 3 WHERE {ours} AND arm = 2": "'c': ticket",
        "UPDATE experiments SET turns = turns - 1 WHERE experiment_key = '{key}'": "turns",
        "UPDATE arm_usage SET plays = plays - 1 WHERE {ours} AND arm = 0": "'a': plays",
        "UPDATE rewards SET state = 0, value = 0 WHERE {ours} AND round = 5": "state counts",
        "DELETE FROM decisions WHERE {ours} AND round = 7": "lacks rounds 7 to 7",
    }
    with Server(database_url) as server:
        sound, *keys = (busy_experiment(server.http, 40)[0].key for _ in range(len(damage) + 1))
    for statement, key in zip(damage, keys, strict=True):
        assert execute(database_url, statement, key) == 1
    result = run_command("verify", BANDIT_DATABASE_URL=database_url)
    assert result.returncode == 1
    lines = result.stdout.splitlines()
    assert f"{sound}: the statistics match the log" in lines
    for finding, key in zip(damage.values(), keys, strict=True):
        assert any(line.startswith(key) and finding in line for line in lines)


def test_verify_allows_for_rounding_when_large_rewards_come_shuffled(server):
    rng = random.Random(0)
    experiment = Trial(server.http, model={"family": "exponential"}, half_life_rounds=100)
    for _ in range(3):
        made = experiment.batch(1000)
        rng.shuffle(made)
        for start in range(0, 1000, 250):
            experiment.tell(*(reward(d, rng.expovariate(1 / 200)) for d in made[start:][:250]))
    with connecting.open_database(server.database_url) as database:
        assert recounting.verify(database, experiment.key) == []


@pytest.mark.slow
def test_pruning_a_live_service_keeps_what_was_learned(database_url):
    settings = {"BANDIT_DATABASE_URL": database_url, "BANDIT_ADMIN_KEYS": "admin"}
    with Server(database_url, {"BANDIT_ADMIN_KEYS": "admin"}) as server:
        server.http.headers["Authorization"] = "Bearer admin"
        experiment, decisions = busy_experiment(server.http)
        windowed, _ = busy_experiment(server.http, reward_window={"seconds": 999, "state": "bad"})
        recent = answer(experiment.post("decisions", key="recent"), 201)
        answer(experiment.post("decisions", key="old"), 201)
        before = experiment.report(), windowed.report()
        assert "pruned 0 decisions" in run_command("prune", experiment.key, **settings).stdout

        result = run_command("prune", "--older-than", "0s", **settings)
        assert f"{experiment.key}: pruned 2,002 decisions, 5 imported" in result.stdout
        assert f"{windowed.key}: pruned 0 decisions" in result.stdout
        assert (experiment.report(), windowed.report()) == before
        assert experiment.get("decisions")["items"] == []
        assert experiment.tell(reward(decisions[0], "good", decisions[0]["arms"][1])) == (0, 0, 1)
        assert answer(experiment.post("decisions", key="recent"), 201) == recent

        earlier, later = experiment.batch(2, exclude=["c"])
        experiment.tell(reward(later, "good", "a"))
        experiment.tell(reward(earlier, "bad", "a"))
        assert run_command("verify", **settings).returncode == 0

    two_days = 2 * 86_400 * 10**6
    aged = f"UPDATE answers SET created_at = created_at - {two_days} WHERE {{ours}} AND key = 'old'"
    execute(database_url, aged, experiment.key)
    assert "1 idempotency keys" in run_command("prune", "--older-than", "0s", **settings).stdout
    assert execute(database_url, "DELETE FROM rewards WHERE {ours}", experiment.key) <= 3


def test_closed_windows_are_pruned_and_still_verify(each_server):
    experiment = Trial(each_server.http, reward_window={"seconds": 0.05, "state": "bad"})
    decisions = experiment.batch(20)
    wait_until(lambda: experiment.total("pending") == 0)
    experiment.tell(reward(decisions[3], "good"))
    assert answer(experiment.post("prune", {"older_than_seconds": 0}))["decisions"] == 20
    with connecting.open_database(each_server.database_url) as database:
        assert recounting.verify(database, experiment.key) == []


@pytest.mark.slow
def test_a_deleted_experiments_long_log_is_purged(database_url):
    with Server(database_url) as server, connecting.open_database(database_url) as database:
        experiment = Trial(server.http)
        experiment.play(12_000, lambda arm: "good", at_once=1000)
        server.http.delete(experiment.path)
        problem(server.http.get(experiment.path), 404)

        def rows_left():
            names = ("experiments", "decisions", "rewards", "arms", "arm_usage", "snapshots")
            with database.reading() as bulk:
                count = bulk.connection.exec_driver_sql
                return sum(count(f"SELECT count(*) FROM {name}").scalar() for name in names)

        wait_until(lambda: rows_left() == 0)


def test_the_export_has_a_row_for_every_play_in_both_formats(trial):
    experiment = trial(arms=AWKWARD, plays=6)
    experiment.remember(**{"a/b": ["good", "bad"]})
    decisions = experiment.batch(600)
    experiment.tell(reward(decisions[-1], "good", "=1+1"), reward(decisions[-1], None, "-1"))
    path = f"{experiment.path}/export"
    lines = experiment.http.get(path, params={"format": "jsonl"}).text.splitlines()
    rows = list(map(json.loads, lines))
    assert [row["status"] for row in rows[:3]] == ["imported", "imported", "pending"]
    issued = [(d["id"], slot, arm) for d in decisions for slot, arm in enumerate(d["arms"])]
    assert [(row["decision_id"], row["slot"], row["arm"]) for row in rows[2:]] == issued
    closed = [(row["arm"], row["status"], row["state"]) for row in rows if row["reported_at"]]
    assert sorted(closed) == [("-1", "skipped", None), ("=1+1", "reported", "good")]

    table = list(csv.DictReader(io.StringIO(experiment.http.get(path).text)))
    assert [row["arm"] for row in table] == [r["arm"].replace("=1+1", "'=1+1") for r in rows]


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
def test_fit_reads_the_export_back(server, tmp_path, format_):
    experiment = Trial(server.http, arms=AWKWARD[:2], plays=2, model=LEARNED)
    streaks = (["good"] * 10 + ["bad"] * 10) * 25
    plays = zip(experiment.batch(500), streaks, strict=True)
    experiment.tell(*(reward(d, state, arm) for d, state in plays for arm in d["arms"]))
    file = tmp_path / f"log.{format_}"
    file.write_bytes(server.http.get(f"{experiment.path}/export?format={format_}").content)
    model = json.loads(run_command("fit", file).stdout)
    assert model["states"] == LEARNED["states"]
    assert model["transitions"][0] == pytest.approx([0.9, 0.1], abs=0.01)
