"""Databases that a release wrote open, and go on as they would have under it."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.conftest import DATABASES
from tests.released.compare import differences, recorded
from tests.released.databases import STORIES, restore_postgresql, restore_sqlite
from tests.support.servers import Server, run_command

pytestmark = pytest.mark.slow

each_kind = pytest.mark.parametrize("kind", sorted({"sqlite", "postgresql"} & {*DATABASES}))


@pytest.fixture(scope="module")
def upgraded(request, tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def server_on(schema, kind):
            if kind == "sqlite":
                url = restore_sqlite(schema, tmp_path_factory.mktemp("released"))
            else:
                url = restore_postgresql(schema, request.getfixturevalue("postgres"))
            return stack.enter_context(Server(url))

        yield server_on


@each_kind
@pytest.mark.parametrize(
    ("schema", "key"), [(schema, key) for schema in STORIES for key in STORIES[schema].KEYS]
)
def test_a_stored_experiment_answers_and_goes_on_as_under_the_release(upgraded, kind, schema, key):
    released = recorded(f"{schema}/{kind}-answers.json.gz")[key]
    current = STORIES[schema].story(upgraded(schema, kind).http, key).go_on()
    assert list(differences(released, current)) == []


@each_kind
@pytest.mark.parametrize("schema", STORIES)
def test_the_statistics_match_the_log(upgraded, kind, schema):
    verified = run_command("verify", BANDIT_DATABASE_URL=upgraded(schema, kind).database_url)
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert verified.stdout.count("the statistics match the log") == len(STORIES[schema].KEYS)
