"""The short form of `make faults`."""

import pytest

from benchmarks.faults import fault_run
from tests.support.postgres import Postgres

pytestmark = pytest.mark.slow


def test_nothing_is_lost_or_doubled_when_a_sqlite_server_is_killed():
    outcome = fault_run(None, kills=3, writes=1500)
    assert outcome.faults == []
    assert outcome.retries > 0


@pytest.mark.usefixtures("postgres")
def test_nothing_is_lost_or_doubled_when_replicas_and_postgresql_are_killed():
    with Postgres() as own:
        outcome = fault_run(own, kills=3, writes=1500)
    assert outcome.faults == []
    assert outcome.retries > 0
