import os
from contextlib import ExitStack
from functools import partial

import pytest
from hypothesis import settings

from tests.support.clusters import Citus, as_if_distributed, has_citus
from tests.support.experiments import Trial
from tests.support.postgres import Postgres, find_binaries
from tests.support.servers import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Also `citus`, and `as-if-citus` for its statements on plain PostgreSQL.
DATABASES = os.environ.get("TEST_DATABASES", "sqlite,postgresql").split(",")


@pytest.fixture(scope="session")
def postgres():
    if find_binaries() is None and not os.environ.get("CI"):
        pytest.skip("PostgreSQL's server binaries (initdb, pg_ctl) are not installed")
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def citus():
    if not has_citus():
        pytest.skip("the Citus extension is not installed; set POSTGRES_BIN to binaries with it")
    with Citus() as cluster:
        yield cluster


def new_database(request, tmp_path_factory, kind):
    if kind == "sqlite":
        return f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/bandit.db"
    url = request.getfixturevalue("citus" if kind == "citus" else "postgres").new_database()
    return as_if_distributed(url) if kind == "as-if-citus" else url


@pytest.fixture(params=DATABASES)
def database_url(request, tmp_path_factory):
    """An empty database of each kind."""
    return new_database(request, tmp_path_factory, request.param)


@pytest.fixture(scope="session")
def shared_servers(request, tmp_path_factory):
    started = {}
    with ExitStack() as stack:

        def server_on(kind):
            if kind not in started:
                url = new_database(request, tmp_path_factory, kind)
                started[kind] = stack.enter_context(Server(url))
            return started[kind]

        yield server_on


@pytest.fixture(scope="session")
def server(shared_servers):
    """A server on SQLite that tests share, each with experiment keys of its own."""
    return shared_servers("sqlite")


@pytest.fixture(params=DATABASES)
def each_server(request, shared_servers):
    """A shared server on each kind of database."""
    return shared_servers(request.param)


@pytest.fixture
def trial(each_server):
    """Creates an experiment on each kind of database."""
    return partial(Trial, each_server.http)
