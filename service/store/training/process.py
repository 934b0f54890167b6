"""The server's end of the training process.

In a process of its own, training takes neither the server's interpreter lock nor its memory, and
a crash in a native library stops no decision.
"""

import asyncio
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

import orjson
import structlog

from service.core.policies.contextual.models import Trained

_LONGEST_ANSWER = 64 << 20
_LONGEST_TRAINING_SECONDS = 600
_IDLE_SECONDS = 300
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class TrainingFailed(Exception):
    pass


class TrainingProcess:
    """Starts when it is needed, and trains one model at a time."""

    def __init__(self, database_url: str) -> None:
        self._url = database_url
        self._process: Process | None = None
        self._last_needed = 0.0
        self._has_warned = False

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def start(self) -> Process:
        self._last_needed = time.monotonic()
        if self._process is None or not self.is_running:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "service.store.training"),
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                limit=_LONGEST_ANSWER,
            )
        return self._process

    async def train(self, key: str) -> Trained:
        try:
            async with asyncio.timeout(_LONGEST_TRAINING_SECONDS):
                process = await self.start()
                assert process.stdin and process.stdout
                # Not an argument of the process, where other users could read the password.
                process.stdin.write(orjson.dumps({"url": self._url, "key": key}) + b"\n")
                answer = orjson.loads(await process.stdout.readuntil())
        except BaseException as error:  # Also when cancelled, or the answer would go to the next.
            status = await self.stop()
            if isinstance(error, Exception):
                cause = f"{type(error).__name__}, exit status {status}"
                raise TrainingFailed(f"the process gave no answer: {cause}") from None
            raise
        if "failure" in answer:
            raise TrainingFailed(answer["failure"])
        trained = Trained(**answer["trained"])
        if trained.why_no_trees and not self._has_warned:
            self._has_warned = True
            structlog.get_logger().warning("training without trees", cause=trained.why_no_trees)
        return trained

    async def stop_if_idle(self) -> None:
        if time.monotonic() > self._last_needed + _IDLE_SECONDS:
            await self.stop()

    async def stop(self) -> int | None:
        """Returns its exit status, if it was started."""
        process, self._process = self._process, None
        if process is None:
            return None
        with suppress(ProcessLookupError):
            process.kill()
        return await process.wait()
