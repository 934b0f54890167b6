"""Sending a request, with its retries, from blocking or async code."""

import asyncio
import logging
import os
import random
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from ipaddress import ip_address
from typing import Any, Generic, TypeAlias, TypeVar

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
    """A request that is safe to repeat.

    A `body` of bytes is JSON already. `parse` gets the answer's JSON, None if it has no content,
    or with `stream` the unread response. `recover` gets the error if there is no answer. Either
    returns the result, or another call that will give it.
    """

    method: str
    path: str
    parse: Callable[[Any], "T | Call[T]"]
    body: Any = None
    idempotency_key: str | None = None
    deadline: float | None = None
    recover: Callable[[BanditError], "T | Call[T]"] = reraise
    query: Mapping[str, Any] | None = None
    etag: str | None = None
    stream: bool = False


Plan: TypeAlias = T | Call[T]
"""A result, or the call that will give it. Operations return plans, and each client runs them."""


@dataclass(frozen=True)
class _Wait:
    seconds: float


class Server:
    """Where the service is, and how long to wait for it. `Client` documents the arguments."""

    def __init__(
        self,
        url: str,
        key: str | None,
        timeout: float,
        deadline: float,
        verify: ssl.SSLContext | bool,
        fail_fast: bool,
        use_proxy: bool,
    ) -> None:
        bad_url = f"the URL must look like http://127.0.0.1:8000, not {url!r}"
        try:
            self.url = httpx.URL(url)
        except httpx.InvalidURL:
            raise ValueError(bad_url) from None
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ValueError(bad_url)
        if not (timeout > 0 and deadline > 0):
            raise ValueError("timeout and deadline must be positive numbers of seconds")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("the key must be printable ASCII, since it goes in an HTTP header")
        self.timeout = timeout
        self.deadline = deadline
        self.is_awaited = not fail_fast
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Once: loading certificates is slow, and a fork in the middle of it can deadlock OpenSSL.
        self._verify = httpx.create_ssl_context(verify)
        self._is_direct = not use_proxy or _is_loopback(self.url.host)

    def connect(self) -> httpx.Client:
        return httpx.Client(**self._options(httpx.HTTPTransport))

    def connect_async(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(**self._options(httpx.AsyncHTTPTransport))

    def run(
        self, call: Call[T], http: httpx.Client, sleep: Callable[[float], None] = time.sleep
    ) -> T:
        plan: Plan[T] = call
        while isinstance(plan, Call):
            attempts = _Attempts(plan, self)
            while isinstance(step := attempts.send(http), _Wait):
                sleep(step.seconds)
            plan = step
        return plan

    async def run_async(self, call: Call[T], http: httpx.AsyncClient) -> T:
        plan: Plan[T] = call
        while isinstance(plan, Call):
            attempts = _Attempts(plan, self)
            while isinstance(step := await attempts.send_async(http), _Wait):
                await asyncio.sleep(step.seconds)
            plan = step
        return plan

    def _options(self, transport_class: type) -> dict[str, Any]:
        return {
            "base_url": self.url,
            "headers": self._headers,
            "verify": self._verify,
            # Given a transport, httpx ignores HTTP_PROXY, to which it would hand the key.
            "transport": transport_class(verify=self._verify) if self._is_direct else None,
        }


class _Attempts(Generic[T]):
    """The tries of one call. They all carry the same idempotency key."""

    def __init__(self, call: Call[T], server: Server) -> None:
        self._call = call
        self._server = server
        self._end = time.monotonic() + (call.deadline or server.deadline)
        self._backoff = _FIRST_BACKOFF
        self._failures = 0

    def send(self, http: httpx.Client) -> Plan[T] | _Wait:
        try:
            response = http.send(self._request(http), stream=self._call.stream)
            if not response.is_success:
                response.read()
        except httpx.RequestError as error:
            return self._failed(error)
        return self._answered(response)

    async def send_async(self, http: httpx.AsyncClient) -> Plan[T] | _Wait:
        try:
            async with asyncio.timeout(self._timeout()):
                response = await http.send(self._request(http), stream=self._call.stream)
                if not response.is_success:
                    await response.aread()
        except (httpx.RequestError, TimeoutError) as error:
            return self._failed(error)
        return self._answered(response)

    def _timeout(self) -> float:
        return max(min(self._server.timeout, self._end - time.monotonic()), _SHORTEST_ATTEMPT)

    def _request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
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
            timeout=self._timeout(),
        )

    def _answered(self, response: httpx.Response) -> Plan[T] | _Wait:
        call, status = self._call, response.status_code
        self._server.is_awaited = True
        if response.is_server_error or status in (408, 429):
            return self._retry(str(problem_of(response)), response)
        is_unchanged = status == 304 and call.etag is not None
        deleted_by_earlier_try = call.method == "DELETE" and status == 404 and self._failures > 0
        if status == 204 or is_unchanged or deleted_by_earlier_try:
            return call.parse(None)
        if not response.is_success:
            return call.recover(refusal(problem_of(response)))
        try:
            return call.parse(response if call.stream else response.json())
        except (ValueError, KeyError, TypeError):
            return self._retry(f"the answer from {response.url} did not come from markov-bandit")

    def _failed(self, error: Exception) -> Plan[T] | _Wait:
        if isinstance(error, httpx.LocalProtocolError):
            raise ValueError("an idempotency key holds characters that a header cannot carry")
        cause = f"no answer from {self._server.url}: {str(error) or type(error).__name__}"
        if not self._server.is_awaited:
            return self._call.recover(Unavailable(cause))
        return self._retry(cause)

    def _retry(self, cause: str, response: httpx.Response | None = None) -> Plan[T] | _Wait:
        self._failures += 1
        at_least = 0.0 if response is None else _retry_after(response)
        wait = at_least + _jitter.uniform(self._backoff / 2, self._backoff)
        self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF)
        what = f"{self._call.method} {self._call.path}"
        if time.monotonic() + wait >= self._end:
            message = f"gave up on {what} after try {self._failures}: {cause}"
            is_busy = response is not None and response.status_code == 429
            return self._call.recover(Busy(message, at_least) if is_busy else Unavailable(message))
        log.debug("Retrying %s in %.2f s: %s", what, wait, cause)
        return _Wait(wait)


class Link:
    """A background thread's connection. It runs calls until another thread cuts it."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._http: httpx.Client | None = None
        self.deadline = server.deadline
        self.cut = threading.Event()

    def run(self, call: Call[T]) -> T:
        self._sleep(0)
        self._http = self._http or self._server.connect()
        return self._server.run(call, self._http, self._sleep)

    def close(self) -> None:
        if self._http:
            self._http.close()

    def _sleep(self, seconds: float) -> None:
        if self.cut.wait(seconds):
            raise Unavailable("the client is closed")


class PerProcess(Generic[T]):
    """Makes a value on its first use in each process, so that a forked child has its own.

    It goes by the process id, since some servers fork without running Python's fork hooks. It
    takes no lock, since a child inherits locks that no thread is left to release. Threads that
    race may each make a value, but all get the same one.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        try:
            return self._values[os.getpid()]
        except KeyError:
            pid = os.getpid()
            value = self._values.setdefault(pid, self._make())
            for ancestor in set(self._values) - {pid}:  # Its id may be given out again.
                self._values.pop(ancestor, None)
            return value


def _retry_after(response: httpx.Response) -> float:
    """The header holds either seconds or a date."""
    header = response.headers.get("retry-after", "0")
    if header.isdecimal():
        return float(header)
    try:
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0.0)
    except (ValueError, TypeError):
        return 0.0


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.removesuffix(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
