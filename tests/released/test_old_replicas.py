"""A replica of a release, still running while the database is upgraded, is kept from writing."""

import gzip
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shutil import unpack_archive

import pytest

from tests.released import stories_0002
from tests.released.compare import RECORDED, differences, recorded
from tests.support.experiments import BERNOULLI, Trial, answer, definition, reward
from tests.support.postgres import run_sql
from tests.support.servers import Server, environment, run_command

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MOST_ROUNDS = 100_000


@pytest.fixture(scope="module", params=["5fcc542", "fac4310"])
def release(request, tmp_path_factory):
    """Makes a server of that commit."""
    folder = source_of(request.param, tmp_path_factory.mktemp(request.param))
    serve = (sys.executable, "-m", "service", "serve")
    return lambda url: Server(url, {"PYTHONPATH": str(folder)}, serve)


def source_of(commit, folder):
    command = ["git", "archive", "-o", folder / "source.tar", commit]
    if subprocess.run([*command, "service", "migrations"], cwd=ROOT).returncode:
        pytest.skip("this copy of the project lacks its git history")
    unpack_archive(folder / "source.tar", folder)
    # The first release starts only if it finds the folder of a chart library, now dropped.
    for name in ("plotly/package_data", "plotly-0.dist-info"):
        (folder / name).mkdir(parents=True)
    (folder / "plotly-0.dist-info/METADATA").write_text("Name: plotly\nVersion: 0\n")
    return folder


def play_until_refused(trial):
    """The decisions and the rewards that were acknowledged."""
    for played in range(MOST_ROUNDS):
        if not (decided := trial.post("decisions")).is_success:
            return played, played
        if not trial.send(reward(decided.json(), 1)).is_success:
            return played + 1, played
    raise AssertionError("the old replica went on writing")


def test_on_postgresql_it_is_refused_and_what_it_acknowledged_is_kept(release, postgres):
    url = postgres.new_database()
    with release(url) as old, ThreadPoolExecutor(1) as background:
        trial = Trial(old.http, model=BERNOULLI)
        traffic = background.submit(play_until_refused, trial)
        with Server(url) as new:
            decisions, rewards = traffic.result()
            refused = [
                old.http.post("/v1/experiments", json=definition()),
                old.http.patch(trial.path, json={"status": "paused"}),
                trial.post("prune", {"older_than_seconds": 0}),
                old.http.delete(trial.path),
                old.http.get("/readyz"),
            ]
            assert [response.is_server_error for response in refused] == [True] * 5

            trial.http = new.http
            assert rewards > 0
            assert (trial.report()["round"], trial.total("observations")) == (decisions, rewards)
            assert trial.decide()["round"] == decisions + 1
            listed = answer(new.http.get("/v1/experiments"))["items"]
            assert [each["key"] for each in listed] == [trial.key]
    assert run_command("verify", BANDIT_DATABASE_URL=url).returncode == 0


def test_on_sqlite_the_upgrade_is_refused_until_it_stops(release, tmp_path):
    url = f"sqlite:///{tmp_path}/bandit.db"
    with release(url) as old:
        trial = Trial(old.http)
        assert "Stop it" in run_command("migrate", BANDIT_DATABASE_URL=url).stderr
        assert trial.decide()["round"] == 1
    assert run_command("migrate", BANDIT_DATABASE_URL=url).returncode == 0


def test_a_database_that_a_release_spread_over_citus_opens_and_goes_on(citus, tmp_path):
    url = citus.new_plain_database()
    run_sql(url, gzip.decompress((RECORDED / "0002/postgresql.sql.gz").read_bytes()).decode())
    nodes = [f"--worker=127.0.0.1:{worker.port}" for worker in citus.workers]
    nodes += [f"--coordinator=127.0.0.1:{citus.coordinator.port}", "--shards=4"]
    distribute = [sys.executable, "-m", "service", "distribute", *nodes]
    folder = source_of("fac4310", tmp_path)
    settings = environment(BANDIT_DATABASE_URL=url, PYTHONPATH=str(folder))
    subprocess.run(distribute, cwd=folder, env=settings, check=True)
    released = recorded("0002/postgresql-answers.json.gz")
    with Server(url) as server:
        for key in stories_0002.KEYS:
            current = stories_0002.story(server.http, key).go_on()
            assert list(differences(released[key], current)) == []
    assert run_command("verify", BANDIT_DATABASE_URL=url).returncode == 0
