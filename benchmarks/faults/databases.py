"""The databases of a fault run, and how each fails."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from tests.support.clusters import Citus, Pair
from tests.support.postgres import Postgres, run_sql
from tests.support.servers import wait_until


@dataclass(frozen=True)
class Victim:
    """`failing(n)` causes the nth failure, and its block runs once writes are possible again."""

    url: str
    failing: Callable[[int], AbstractContextManager[object]]
    replicas: int = 2
    experiments: int = 3


@contextmanager
def sqlite() -> Iterator[Victim]:
    with tempfile.TemporaryDirectory() as folder:
        yield Victim(f"sqlite:///{folder}/bandit.db", nullcontext, replicas=1)


@contextmanager
def postgresql() -> Iterator[Victim]:
    with Postgres() as postgres:
        yield Victim(postgres.new_database(), partial(_crashing_in_turn, [postgres]))


@contextmanager
def citus() -> Iterator[Victim]:
    with Citus() as cluster:
        crashing = partial(_crashing_in_turn, [*cluster.workers, cluster.coordinator])
        yield Victim(cluster.new_database(), crashing, experiments=6)  # Some on each worker.


@contextmanager
def failover() -> Iterator[Victim]:
    with Pair(synchronous=True) as pair:
        yield Victim(pair.new_database(), partial(_promoting, pair))


@contextmanager
def _crashing_in_turn(nodes: list[Postgres], number: int) -> Iterator[None]:
    node = nodes[number % len(nodes)]
    node.crash()
    node.start()
    yield


@contextmanager
def _promoting(pair: Pair, number: int) -> Iterator[None]:
    """The primary crashes, is made read-only, or hangs, in turn.

    As under Patroni, the new primary commits alone until the old one is back as its standby.
    """
    with ExitStack() as stack:
        if number % 3 == 0:
            pair.primary.crash()
        elif number % 3 == 1:
            pair.primary.set("default_transaction_read_only", "on")
        else:
            stack.enter_context(pair.primary.frozen())
        pair.standby.set("synchronous_standby_names", "")
        pair.promote()
        yield
    pair.standby.follow(pair.primary)
    pair.primary.set("synchronous_standby_names", "*")
    state = "SELECT sync_state FROM pg_stat_replication"
    wait_until(lambda: run_sql(pair.primary.url(), state) == [("sync",)])
    pair.catch_up()
