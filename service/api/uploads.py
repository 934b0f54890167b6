"""Receiving request bodies within limits of size, time and memory."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from service.experiments.refusals import Cause, Refusal

MAX_BODY_BYTES = 4 << 20
# A client has this long for its body, and as long again after each step of progress.
PATIENCE_SECONDS = 20
_PROGRESS_BYTES = 256 << 10
# Large bodies share two budgets, and small ones always pass. The second is tighter because a
# parsed body is up to thirty times the size of its bytes.
SMALL_BODY_BYTES = 64 << 10
_MOST_BYTES_HELD = 8 * MAX_BODY_BYTES
_MOST_BYTES_PARSED = MAX_BODY_BYTES


class Budget:
    """The bytes of all the bodies that are in memory."""

    def __init__(self) -> None:
        self.held = 0
        self.parsed = 0
        self.queue = asyncio.Lock()
        self.freed = asyncio.Event()


class Upload:
    """One request's body, which counts against the budget until `release`."""

    def __init__(self, budget: Budget, receive: Receive) -> None:
        self._budget = budget
        self._receive = receive
        self._held = self._parsed = 0

    async def read(self, scope: Scope, most_bytes: int) -> bytes:
        headers = scope["header_values"]
        declared = int(headers.get(b"content-length", 0))
        if declared > most_bytes:
            raise _too_large(most_bytes)
        if not declared and b"transfer-encoding" not in headers:
            return b""
        if scope.get("body_has_arrived"):  # Most have, and a timer costs a twentieth of a decision.
            body = await self._read_chunks(most_bytes)
        else:
            body = await self._read_in_time(most_bytes)
        if self._held > SMALL_BODY_BYTES:
            await self._wait_for_room()
        return body

    def release(self) -> None:
        budget = self._budget
        budget.held -= self._held
        if self._parsed:
            budget.parsed -= self._parsed
            budget.freed.set()
        self._held = self._parsed = 0

    async def _read_in_time(self, most_bytes: int) -> bytes:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS) as timeout:
                return await self._read_chunks(most_bytes, timeout)
        except TimeoutError:
            detail = f"The body stalled for {PATIENCE_SECONDS} s. Send the request again."
            raise Refusal(Cause.REQUEST_TIMEOUT, detail) from None

    async def _read_chunks(self, most_bytes: int, timeout: asyncio.Timeout | None = None) -> bytes:
        body, next_step = bytearray(), _PROGRESS_BYTES
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            body += message["body"]
            if len(body) > most_bytes:
                raise _too_large(most_bytes)
            self._hold(len(message["body"]))
            if not message["more_body"]:
                return bytes(body)
            if timeout and len(body) >= next_step:
                next_step = len(body) + _PROGRESS_BYTES
                timeout.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)

    def _hold(self, size: int) -> None:
        self._held += size
        self._budget.held += size
        if self._held > SMALL_BODY_BYTES and self._budget.held > _MOST_BYTES_HELD:
            raise Refusal(Cause.OVERLOADED, "Too many large requests. Retry soon.")

    async def _wait_for_room(self) -> None:
        budget = self._budget
        async with budget.queue:
            while budget.parsed + self._held > _MOST_BYTES_PARSED:
                budget.freed.clear()
                await budget.freed.wait()
            self._parsed = self._held
            budget.parsed += self._parsed


def _too_large(most_bytes: int) -> Refusal:
    size = "4 MiB" if most_bytes == MAX_BODY_BYTES else "64 KiB with a public key"
    return Refusal(Cause.BODY_TOO_LARGE, f"A body is at most {size}. Send it in several requests.")
