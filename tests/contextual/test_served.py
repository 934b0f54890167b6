"""The policy behind a real server, with its training process."""

import os
import signal
from pathlib import Path

import pytest

from service.store.connecting import open_database
from tests.support.experiments import Trial, answer, reward
from tests.support.servers import Server, run_command, wait_until
from tests.support.visitors import CONTEXTUAL, DEVICES, WANTED, ask, share_right, trained, visit

pytestmark = pytest.mark.slow


def children(server):
    tasks = Path(f"/proc/{server.process.pid}/task")
    if not tasks.exists():
        pytest.skip("finding the training process needs /proc")
    return [int(pid) for file in tasks.glob("*/children") for pid in file.read_text().split()]


def test_decisions_follow_the_context_and_record_their_model(trial):
    experiment = trial(**CONTEXTUAL)
    first = experiment.decide(context={"device": DEVICES[0]})
    assert first["propensities"] == [0.5]
    assert experiment.get("report")["context"]["model_version"] == 0
    visit(experiment, 400)
    trained(experiment)
    assert share_right(experiment) > 0.9
    last = experiment.decide(context={"device": "never seen", "new": [1.0, 2.0]})
    versions = [experiment.get(f"decisions/{each['id']}")["version"] for each in (first, last)]
    assert versions == [0, 1]


def test_the_report_says_who_wants_which_arm_and_names_no_winner(server):
    experiment = Trial(server.http, **CONTEXTUAL)
    visit(experiment, 300)
    trained(experiment)
    visit(experiment, 300)
    context = trained(experiment, 2)
    low, high = context["gain"]["interval"]
    assert context["matters"]
    assert 0.3 < low < 0.5 < high < 0.7
    assert {(each["text"], each["arm"]) for each in context["segments"]} == {
        (f"device is {device}", arm) for device, arm in WANTED.items()
    }
    assert context["features"] == [{"name": "device", "importance": 1.0}]
    report = experiment.get("report")
    assert report["verdict"]["state"] == "open"
    assert "context-matters" in [check["name"] for check in report["checks"]]


def test_costs_are_learned_from_closed_windows(server):
    window = {"seconds": 3, "value": 5}
    costs = {"model": {"family": "amount"}, "goal": "minimize", "reward_window": window}
    experiment = Trial(server.http, **CONTEXTUAL | costs)
    made = ask(experiment, 400)
    experiment.tell(*(reward(d, 1) for device, d in made if d["arms"] == [WANTED[device]]))
    wait_until(lambda: trained(experiment)["rows"] == 400)
    assert share_right(experiment) > 0.9
    assert trained(experiment)["gain"]["best_single_mean"] == pytest.approx(3, abs=0.5)


def test_other_policies_have_no_section_on_context(server):
    assert Trial(server.http).get("report")["context"] is None


def test_forgetting_and_pruning_leave_no_category_and_keep_what_was_learned(database_url):
    with Server(database_url) as server:
        experiment = Trial(server.http, **CONTEXTUAL)
        visit(experiment, 400, subjects=True)
        trained(experiment)
        visit(experiment, 400, subjects=True)
        assert trained(experiment, 2)["segments"]
        answer(experiment.post("forget", {"subjects": [f"u{at}" for at in range(400)]}))
        assert experiment.get("report")["context"]["segments"] == []
        wait_until(lambda: not training_is_due(database_url))
        assert not any(device in stored_statistics(database_url) for device in DEVICES)
        assert share_right(experiment) > 0.9

        settings = {"BANDIT_DATABASE_URL": database_url}
        assert run_command("prune", "--older-than", "0s", **settings).returncode == 0
        wait_until(lambda: not training_is_due(database_url))
        assert share_right(experiment) > 0.9
        verified = run_command("verify", **settings)
        assert verified.returncode == 0, verified.stdout


def test_a_killed_trainer_and_a_killed_server_stop_nothing(database_url):
    with Server(database_url) as server:
        experiment = Trial(server.http, **CONTEXTUAL)
        (trainer,) = wait_until(lambda: children(server))
        os.kill(trainer, signal.SIGSTOP)
        visit(experiment, 400)
        wait_until(lambda: '"holder":"' in stored_statistics(database_url))
        os.kill(trainer, signal.SIGKILL)
        wait_until(lambda: "training failed" in server.log())
        trained(experiment)

        (trainer,) = children(server)
        os.kill(trainer, signal.SIGSTOP)
        visit(experiment, 100)
        wait_until(lambda: '"holder":"' in stored_statistics(database_url))
        server.kill()
        os.kill(trainer, signal.SIGKILL)
        server.start()
        assert share_right(experiment) > 0.9
        assert trained(experiment, 2)["rows"] == 500
        assert not any(device in server.log() for device in DEVICES)


def test_two_replicas_train_each_model_once_and_both_serve_it(postgres):
    url = postgres.new_database()
    with Server(url) as first, Server(url) as second:
        experiment = Trial(first.http, **CONTEXTUAL)
        for version in (1, 2, 3):
            visit(experiment, 200)
            assert trained(experiment, version)["model_version"] == version
            experiment.http = (first, second)[version % 2].http
            assert share_right(experiment) > 0.9
        assert not training_is_due(url)
        assert trained(experiment)["model_version"] == 3


def query(url, sql):
    with open_database(url) as database, database.reading() as bulk:
        return bulk.connection.exec_driver_sql(sql).scalars().all()


def stored_statistics(url):
    return str(query(url, "SELECT data FROM statistics"))


def training_is_due(url):
    return query(url, "SELECT train_at FROM experiments") != [None]
