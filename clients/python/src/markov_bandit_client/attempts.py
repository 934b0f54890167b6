"""When to send a request again, and when to give up."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Generic, TypeVar

import httpx

from markov_bandit_client.errors import BanditError, Busy, Unavailable, problem_of, refusal

T = TypeVar("T")
log = logging.getLogger("markov_bandit_client")

_FIRST_BACKOFF = 0.05
_LONGEST_BACKOFF = 2.0
_SHORTEST_ATTEMPT = 0.001
# Not `random`'s shared generator, which the caller may have seeded for work of its own.
_jitter = random.SystemRandom()


def reraise(error: BanditError) -> Any:
    raise error


@dataclass(frozen=True)
class Call(Generic[T]):
    """A request that is safe to repeat, with how to read its answer or do without one.

    A `body` of bytes is JSON already.
    `parse` gets the JSON, None if there is no content, or with `stream` the unread response.
    """

    method: str
    path: str
    parse: Callable[[Any], T]
    body: Any = None
    idempotency_key: str | None = None
    deadline: float | None = None
    recover: Callable[[BanditError], T] = reraise
    query: Mapping[str, Any] | None = None
    etag: str | None = None
    stream: bool = False


@dataclass(slots=True)
class Known(Generic[T]):
    """A result that needs no request."""

    result: T


@dataclass(frozen=True)
class Wait:
    seconds: float


Plan = Call[T] | Known[T]


class Attempts(Generic[T]):
    """The tries of one call. They all carry the same idempotency key."""

    def __init__(self, call: Call[T], timeout: float, deadline: float) -> None:
        self._call = call
        self._timeout = timeout
        self._end = time.monotonic() + (call.deadline or deadline)
        self._backoff = _FIRST_BACKOFF
        self._failures = 0

    @property
    def timeout(self) -> float:
        """Seconds that the next try may take."""
        return max(min(self._timeout, self._end - time.monotonic()), _SHORTEST_ATTEMPT)

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        call = self._call
        headers = {"Idempotency-Key": call.idempotency_key, "If-None-Match": call.etag}
        is_encoded = isinstance(call.body, bytes)
        if is_encoded:
            headers["Content-Type"] = "application/json"
        return http.build_request(
            call.method,
            call.path,
            params=call.query,
            content=call.body if is_encoded else None,
            json=None if is_encoded else call.body,
            headers={name: value for name, value in headers.items() if value is not None},
            timeout=self.timeout,
        )

    def answered(self, response: httpx.Response) -> Known[T] | Wait:
        if response.is_server_error or response.status_code in (408, 429):
            return self._retry(str(problem_of(response)), response)
        unchanged = response.status_code == 304 and self._call.etag is not None
        if response.status_code == 204 or unchanged or self._deleted_earlier(response):
            return Known(self._call.parse(None))
        if not response.is_success:
            return Known(self._call.recover(refusal(problem_of(response))))
        try:
            return Known(self._call.parse(response if self._call.stream else response.json()))
        except (ValueError, KeyError, TypeError):
            return self._retry(f"the answer from {response.url} did not come from markov-bandit")

    def failed(self, error: Exception) -> Known[T] | Wait:
        if isinstance(error, httpx.LocalProtocolError):
            # Its text would repeat the header, which may hold a secret.
            raise ValueError("a key holds characters that an HTTP header cannot carry") from None
        return self._retry(f"{type(error).__name__}: {error}".removesuffix(": "))

    def _deleted_earlier(self, response: httpx.Response) -> bool:
        return self._call.method == "DELETE" and response.status_code == 404 and self._failures > 0

    def _retry(self, cause: str, response: httpx.Response | None = None) -> Known[T] | Wait:
        self._failures += 1
        at_least = 0.0 if response is None else _retry_after(response)
        wait = at_least + _jitter.uniform(self._backoff / 2, self._backoff)
        self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF)
        what = f"{self._call.method} {self._call.path}"
        if time.monotonic() + wait >= self._end:
            message = f"gave up on {what} after try {self._failures}: {cause}"
            is_busy = response is not None and response.status_code == 429
            error = Busy(message, at_least) if is_busy else Unavailable(message)
            return Known(self._call.recover(error))
        log.debug("Retrying %s in %.2f s: %s", what, wait, cause)
        return Wait(wait)


def run_blocking(
    call: Call[T],
    http: httpx.Client,
    timeout: float,
    deadline: float,
    sleep: Callable[[float], None] = time.sleep,
) -> T:
    attempts = Attempts(call, timeout, deadline)
    while True:
        try:
            response = http.send(attempts.request(http), stream=call.stream)
            if not response.is_success:
                response.read()
        except httpx.RequestError as error:
            step = attempts.failed(error)
        else:
            step = attempts.answered(response)
        if isinstance(step, Known):
            return step.result
        sleep(step.seconds)


async def run_async(call: Call[T], http: httpx.AsyncClient, timeout: float, deadline: float) -> T:
    attempts = Attempts(call, timeout, deadline)
    while True:
        try:
            async with asyncio.timeout(attempts.timeout):
                response = await http.send(attempts.request(http), stream=call.stream)
                if not response.is_success:
                    await response.aread()
        except (httpx.RequestError, TimeoutError) as error:
            step = attempts.failed(error)
        else:
            step = attempts.answered(response)
        if isinstance(step, Known):
            return step.result
        await asyncio.sleep(step.seconds)


def _retry_after(response: httpx.Response) -> float:
    """The header holds either seconds or a date."""
    header = response.headers.get("retry-after", "0")
    if header.isdecimal():
        return float(header)
    try:
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0.0)
    except (ValueError, TypeError):
        return 0.0
