"""Several PostgreSQL servers that act as one: a primary with its standby, and Citus."""

import subprocess
import uuid
from contextlib import ExitStack
from typing import Self

from service.store import connecting, distributing
from tests.support.postgres import Postgres, find_binaries, run_sql
from tests.support.servers import run_command, wait_until


class Pair:
    """A primary and a streaming standby. If `synchronous`, each commit waits for the standby."""

    def __init__(self, *, synchronous: bool) -> None:
        waited_for = "*" if synchronous else ""
        self.primary = Postgres(f"synchronous_standby_names = '{waited_for}'")
        self.standby = Postgres()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.primary)
            stack.push(self.standby).follow(self.primary)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def new_database(self) -> str:
        """Its URL lists both hosts."""
        url = self.primary.new_database()
        host = f"127.0.0.1:{self.primary.port}"
        return url.replace(host, f"{host},127.0.0.1:{self.standby.port}")

    def catch_up(self) -> None:
        ((written,),) = run_sql(self.primary.url(), "SELECT pg_current_wal_flush_lsn()")
        replayed = f"SELECT pg_last_wal_replay_lsn() >= '{written}'"
        wait_until(lambda: run_sql(self.standby.url(), replayed)[0][0])

    def promote(self) -> None:
        """The two change names. What becomes of the old primary is up to the caller."""
        self.standby.promote()
        self.primary, self.standby = self.standby, self.primary


def has_citus() -> bool:
    binaries = find_binaries()
    if binaries is None or not (binaries / "pg_config").exists():
        return False
    shared = subprocess.check_output([binaries / "pg_config", "--sharedir"], text=True).strip()
    return (binaries / shared / "extension/citus.control").exists()


def as_if_distributed(url: str) -> str:
    """Makes the service treat a plain PostgreSQL database as Citus, with all but the shards."""
    with connecting.open_database(url) as database:
        connecting.migrate(database)
        with database.writing() as bulk:
            distributing.add_directory(bulk)
    return url


class Citus:
    """A coordinator and two workers, on loopback."""

    def __init__(self) -> None:
        settings = (
            "shared_preload_libraries = citus",
            "citus.enable_statistics_collection = off",
            "citus.local_hostname = '127.0.0.1'",
            "max_prepared_transactions = 200",
            "max_connections = 300",
        )
        self.coordinator, *self.workers = self.nodes = [Postgres(*settings) for _ in range(3)]
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for node in self.nodes:
                stack.enter_context(node)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def new_plain_database(self) -> str:
        """On every node, with the extension, as the official image leaves it."""
        name = f"bandit_{uuid.uuid4().hex}"
        for node in self.nodes:
            run_sql(node.url(), f"CREATE DATABASE {name}")
            run_sql(node.url(name), "CREATE EXTENSION citus")
        return self.coordinator.url(name)

    def distribute(self, url: str) -> subprocess.CompletedProcess[str]:
        workers = [f"--worker=127.0.0.1:{worker.port}" for worker in self.workers]
        own = f"--coordinator=127.0.0.1:{self.coordinator.port}"
        return run_command("distribute", own, *workers, BANDIT_DATABASE_URL=url)

    def new_database(self, shards: int = 8) -> str:
        url = self.new_plain_database()
        workers = [("127.0.0.1", worker.port) for worker in self.workers]
        with connecting.open_database(url) as database:
            distributing.distribute(database, workers, ("127.0.0.1", self.coordinator.port), shards)
        return url
