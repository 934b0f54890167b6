"""A real `markov-bandit serve` process on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import httpx

PLAIN_COMMAND = (sys.executable, "-m", "service")
_CHECKED_COMMAND = (sys.executable, "-P", str(Path(__file__).with_name("checked_answers.py")))
# Benchmarks start servers with this class too, and must measure the plain command.
COMMAND = _CHECKED_COMMAND if "pytest" in sys.modules else PLAIN_COMMAND


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def environment(**settings: str) -> dict[str, str]:
    """This process's environment, without any settings of the developer's own."""
    return {k: v for k, v in os.environ.items() if not k.startswith("BANDIT_")} | settings


def run_command(*arguments: object, **settings: str) -> subprocess.CompletedProcess[str]:
    command = [*PLAIN_COMMAND, *map(str, arguments)]
    env = environment(**settings)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)


def wait_until(condition: Callable[[], Any], seconds: float = 60) -> Any:
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.03)
    return result


class Server:
    """Keeps its port over restarts. `command` gets `--port` appended."""

    def __init__(
        self,
        database_url: str,
        env: Mapping[str, str] | None = None,
        command: Sequence[str] = (*COMMAND, "serve"),
    ) -> None:
        self.database_url = database_url
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self._command = [*command, "--port", str(self.port)]
        self._env = environment(BANDIT_DATABASE_URL=database_url, **(env or {}))
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        self.process: subprocess.Popen[bytes]

    def launch(self) -> Self:
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._env, stdout=log, stderr=log, cwd=self._folder.name
            )
        return self

    def ready(self) -> Self:
        wait_until(self._is_ready)
        return self

    def start(self) -> Self:
        return self.launch().ready()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(60)

    def is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def log(self) -> str:
        return self._log.read_text()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.http.close()
        self._folder.cleanup()

    def _is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the server exited:\n{self.log()}")
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False
