import random
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import make_url

from tests.support.experiments import LEARNED, POLICIES, STICKY, Trial, answer, reward
from tests.support.servers import Server, run_command, wait_until

pytestmark = pytest.mark.slow


def drive(experiment, seed):
    """Sixty rounds with exclusions and with late and lost rewards, the same for one seed."""
    generator, waiting, choices = random.Random(seed), [], []
    for _ in range(12):
        decisions = experiment.batch(5, exclude=generator.sample(["1", "01", "c"], 1)[: seed % 2])
        choices += [(decision["arms"], decision["explored"]) for decision in decisions]
        waiting += [(decision, arm) for decision in decisions for arm in decision["arms"]]
        generator.shuffle(waiting)
        heard, waiting = waiting[:8], waiting[8:]
        experiment.tell(*(reward(d, generator.choice(["good", "bad"]), arm) for d, arm in heard))
    return choices


def test_a_kill_in_mid_run_changes_neither_statistics_nor_decisions(database_url):
    policies = [{"name": name} | ({"seed": 0} if name in POLICIES[2:] else {}) for name in POLICIES]
    variants = [{"policy": policy, "model": STICKY} for policy in policies]
    variants += [{"policy": policy, "model": LEARNED} for policy in policies[2:]]
    variants += [variant | {"half_life_rounds": 20} for variant in variants]

    def first_half(variant):
        experiment = Trial(server.http, arms=["1", "01", "c", "d"], plays=2, **variant)
        drive(experiment, 1)
        answer(experiment.set_arms("retired", "d"))
        answer(experiment.post("arms", {"names": ["e"]}))
        drive(experiment, 2)
        return experiment

    with Server(database_url) as server:
        undisturbed = [drive(first_half(variant), 3) for variant in variants]
        experiments = [first_half(variant) for variant in variants]
        reports = [experiment.report() for experiment in experiments]
        server.kill()
        server.start()
        assert [experiment.report() for experiment in experiments] == reports
        assert [drive(experiment, 3) for experiment in experiments] == undisturbed


def test_work_left_open_at_a_kill_is_finished_after_it(database_url):
    with Server(database_url) as server:
        experiment = Trial(server.http, sticky_seconds=3600)
        windowed = Trial(server.http, reward_window={"seconds": 1, "state": "bad"})
        pending = answer(experiment.post("decisions", key="k"), 201)
        promised = experiment.decide(subject="v")["arms"]
        answer(experiment.set_arms("retired", *pending["arms"]))
        answer(experiment.post("arms", {"names": ["d"]}))
        windowed.batch(10)
        server.kill()
        server.start()
        assert answer(experiment.post("decisions", key="k"), 201) == pending
        assert experiment.decide(subject="v")["arms"] == promised
        assert experiment.tell(reward(pending, "good")) == (1, 0, 0)
        assert experiment.arms("observations") == {"a": 1, "b": 0, "c": 0, "d": 0}
        wait_until(lambda: windowed.report()["defaulted"] == 10)


def test_sigterm_finishes_the_requests_in_hand(database_url):
    with Server(database_url) as server, ThreadPoolExecutor(1) as pool:
        experiment = Trial(server.http)

        def body_that_outlasts_the_signal():
            yield b'{"count"'
            answer(server.http.get("/healthz"))  # So the server has read the start by now.
            server.process.terminate()
            wait_until(lambda: not server.is_listening())
            yield b": 50}"

        response = pool.submit(
            server.http.post,
            f"{experiment.path}/decisions/batch",
            content=body_that_outlasts_the_signal(),
            headers={"Content-Type": "application/json"},
        )
        assert len(answer(response.result(), 201)["items"]) == 50
        assert server.process.wait(30) == 0
        server.start()
        assert experiment.report()["round"] == 50


def test_a_backup_of_a_live_service_restores_whole(database_url, request, tmp_path):
    with Server(database_url) as server:
        experiment = Trial(server.http, plays=2)
        experiment.play(100, lambda arm: "good" if arm == "b" else "bad", at_once=10)
        report = experiment.report()
        if database_url.startswith("sqlite"):
            restored = f"sqlite:///{tmp_path}/backup.db"
            with closing(sqlite3.connect(make_url(database_url).database)) as live:
                live.execute("VACUUM INTO ?", [f"{tmp_path}/backup.db"])
        else:
            postgres = request.getfixturevalue("postgres")
            restored, dump = postgres.new_database(), tmp_path / "bandit.dump"
            subprocess.run([postgres.tool("pg_dump"), "-Fc", "-f", dump, database_url], check=True)
            subprocess.run([postgres.tool("pg_restore"), "-d", restored, dump], check=True)
        forgotten = experiment.decide()
    assert run_command("verify", BANDIT_DATABASE_URL=restored).returncode == 0
    with Server(restored) as server:
        experiment.http = server.http
        assert experiment.report() == report
        assert experiment.decide()["round"] == forgotten["round"]
        assert experiment.send(reward(forgotten, "good")).status_code == 422
        assert Trial(server.http).decide()["round"] == 1
