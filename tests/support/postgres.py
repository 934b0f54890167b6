"""A throwaway PostgreSQL, from the system's binaries or from those in $POSTGRES_BIN."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psycopg

from tests.support.servers import free_port, wait_until

USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL and PgBouncer refuse to run as root.


def find_binaries() -> Path | None:
    if chosen := os.environ.get("POSTGRES_BIN"):
        return Path(chosen)
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def run_sql(url: str, *statements: str) -> list[Any]:
    """Commits each statement by itself, and returns the rows of the last."""
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        for statement in statements:
            cursor = connection.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []


class Postgres:
    """`settings` are lines for postgresql.conf."""

    def __init__(self, *settings: str) -> None:
        binaries = find_binaries()
        if binaries is None:
            raise FileNotFoundError("PostgreSQL's server binaries are not installed")
        self._binaries = binaries
        self._settings = settings
        self.folder = Path(tempfile.mkdtemp(prefix="markov-bandit-postgres-"))
        self.port = free_port()
        if USER:
            shutil.chown(self.folder, USER)

    def __enter__(self) -> Self:
        self._run("initdb", "-D", "data", "-U", "bandit", "-A", "trust", "-E", "UTF8", "--no-sync")
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            settings.writelines(f"{line}\n" for line in self._settings)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    @property
    def pid(self) -> int:
        return int((self.folder / "data/postmaster.pid").read_text().split()[0])

    def start(self) -> None:
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def crash(self) -> None:
        """Stops without a checkpoint, so the next start recovers from the write-ahead log."""
        self.stop("immediate")

    def stop(self, mode: str = "fast") -> None:
        if (self.folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", mode)

    def set(self, setting: str, value: str) -> None:
        """Changes a setting of the running server."""
        run_sql(self.url(), f"ALTER SYSTEM SET {setting} = '{value}'", "SELECT pg_reload_conf()")
        wait_until(lambda: run_sql(self.url(), f"SHOW {setting}") == [(value,)])

    def follow(self, primary: "Postgres") -> None:
        """Drops its own data, and starts as a streaming standby of `primary`."""
        self.crash()
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        self._run("pg_basebackup", "-D", "data", "-d", primary.url(), *options)
        self.start()

    def promote(self) -> None:
        self._run("pg_ctl", "promote", "-w", "-D", "data")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Keeps its port and connections open, and answers nothing. Needs Linux's /proc."""
        first = self.pid
        os.kill(first, signal.SIGSTOP)
        children = Path(f"/proc/{first}/task/{first}/children").read_text().split()
        try:
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, str(first)], signal.SIGCONT)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://bandit@127.0.0.1:{self.port}/{database}"

    def new_database(self, options: str = "") -> str:
        name = f"bandit_{uuid.uuid4().hex}"
        run_sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def tool(self, name: str) -> Path:
        return self._binaries / name

    def _run(self, program: str, *arguments: str) -> None:
        subprocess.run(
            [self.tool(program), *arguments],
            user=USER,
            cwd=self.folder,
            env=os.environ | {"HOME": str(self.folder)},  # Where libpq looks for certificates.
            stdout=subprocess.DEVNULL,
            check=True,
        )


def _signal(processes: list[str], number: signal.Signals) -> None:
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(int(process), number)
