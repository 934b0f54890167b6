"""The short form of `make faults`."""

import pytest

from benchmarks.faults import databases
from benchmarks.faults.run import fault_run
from tests.support.clusters import has_citus

pytestmark = pytest.mark.slow


def survives(database, **amounts):
    with database() as victim:
        outcome = fault_run(victim, **amounts)
    assert outcome.faults == []
    assert outcome.retries > 0


def test_nothing_is_lost_or_doubled_when_a_sqlite_server_is_killed():
    survives(databases.sqlite, kills=3, failures=0, writes=1500)


@pytest.mark.usefixtures("postgres")
def test_nothing_is_lost_or_doubled_when_replicas_and_postgresql_are_killed():
    survives(databases.postgresql, kills=3, failures=1, writes=1500)


@pytest.mark.usefixtures("postgres")
def test_nothing_is_lost_or_doubled_when_a_synchronous_standby_takes_over():
    survives(databases.failover, kills=0, failures=3, writes=600)


@pytest.mark.skipif(not has_citus(), reason="the Citus extension is not installed")
def test_nothing_is_lost_or_doubled_when_the_nodes_of_citus_are_killed():
    survives(databases.citus, kills=1, failures=3, writes=600)
