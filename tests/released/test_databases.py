"""Databases that the release wrote open, and go on as they would have under it."""

import gzip

import psycopg
import pytest

from tests.released.compare import RECORDED, differences, recorded
from tests.released.stories import DEFINITIONS, Story
from tests.support.servers import Server, run_command


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def upgraded(kind, request, tmp_path_factory):
    if kind == "sqlite":
        path = tmp_path_factory.mktemp("released") / "bandit.db"
        path.write_bytes(gzip.decompress((RECORDED / "sqlite.db.gz").read_bytes()))
        url = f"sqlite:///{path}"
    else:
        url = request.getfixturevalue("postgres").new_database()
        with psycopg.connect(url) as connection:
            connection.execute(gzip.decompress((RECORDED / "postgresql.sql.gz").read_bytes()))
    with Server(url) as server:
        yield server


@pytest.mark.parametrize("key", DEFINITIONS)
def test_a_stored_experiment_answers_and_goes_on_as_under_the_release(upgraded, kind, key):
    released = recorded(f"{kind}-answers.json.gz")[key]
    assert list(differences(released, Story(upgraded.http, key).go_on())) == []


def test_the_statistics_match_the_log(upgraded):
    verified = run_command("verify", BANDIT_DATABASE_URL=upgraded.database_url)
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert verified.stdout.count("the statistics match the log") == len(DEFINITIONS)
