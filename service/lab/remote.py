"""Calls a running server, for the commands that take `--url`."""

from ipaddress import ip_address
from typing import Any, Self
from urllib.parse import quote
from uuid import uuid4

import httpx
import orjson
import tenacity

from service.lab.errors import BadInput

_PATIENCE_SECONDS = 60.0
_TIMEOUT = httpx.Timeout(120, connect=5)
_BACKOFF = tenacity.wait_exponential(multiplier=0.1, max=5)
# A proxy answers 502 or 504 while the replica behind it restarts.
_PASSING_TROUBLE = {502, 503, 504}
_OUTAGES = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)
_ERRORS_SHOWN = 3


def experiment_path(key: str) -> str:
    return f"/v1/experiments/{quote(key, safe='')}"


class Remote:
    """A server's JSON API. Whatever goes wrong becomes a `BadInput` that names the cause.

    An outage is waited out for `patience` seconds. A server that has never answered is not
    waited for, because then the likely cause is a wrong address. HTTP_PROXY and its like are
    obeyed, unless the server is on loopback or `direct` says that it is on this machine.
    """

    def __init__(
        self,
        url: str,
        key: str | None = None,
        patience: float = _PATIENCE_SECONDS,
        *,
        direct: bool = False,
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise BadInput(f"--url must start with http:// or https://, and {url!r} does not")
        if key and not (key.isascii() and key.isprintable()):
            raise BadInput("the access key must be printable ASCII")
        headers = {"Content-Type": "application/json"}
        if key:
            headers["Authorization"] = f"Bearer {key.strip()}"
        try:
            # With a transport of its own, httpx uses no proxy, and still reads SSL_CERT_FILE.
            transport = httpx.HTTPTransport() if direct or _is_local(httpx.URL(url).host) else None
            self._http = httpx.Client(
                base_url=url, headers=headers, timeout=_TIMEOUT, transport=transport
            )
        except httpx.InvalidURL as error:
            raise BadInput(f"--url {url!r} is not an address: {error}") from error
        self._url = url
        self._has_answered = False
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_outage)
            | tenacity.retry_if_result(lambda answer: answer.status_code in _PASSING_TROUBLE),
            wait=_pause,
            stop=tenacity.stop_before_delay(patience),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: object = None, *, once: bool | str = False) -> Any:
        """The answer's JSON, or None for a 204.

        `once` is an Idempotency-Key for the request and its retries, or True for a new one.
        """
        request = self._http.build_request(
            method,
            path,
            content=None if body is None else orjson.dumps(body),
            headers={"Idempotency-Key": uuid4().hex if once is True else once} if once else None,
        )
        try:
            answer = self._retrying(self._send, request)
        except httpx.RequestError as error:
            raise BadInput(f"no answer from {self._url}: {error}") from error
        if answer.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            content = answer.json()
            if answer.is_success:
                return content
            cause = _explain(content)
        except (ValueError, LookupError, TypeError) as error:
            raise BadInput(
                f"{self._url} answered {answer.status_code} {answer.reason_phrase},"
                " and not as a markov-bandit server does"
            ) from error
        raise BadInput(f"{self._url} answered {answer.status_code}: {cause}")

    def _send(self, request: httpx.Request) -> httpx.Response:
        answer = self._http.send(request)
        self._has_answered = True
        return answer

    def _is_outage(self, error: BaseException) -> bool:
        return self._has_answered and isinstance(error, _OUTAGES)


def _is_local(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host.removesuffix('.')}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _pause(state: tenacity.RetryCallState) -> float:
    if state.outcome and not state.outcome.failed:
        asked = state.outcome.result().headers.get("Retry-After", "")
        if asked.isdecimal():
            return float(asked)
    return _BACKOFF(state)


def _explain(problem: dict[str, Any]) -> str:
    parts = [problem["detail"]]
    parts += [
        f"{error['pointer']}: {error['detail']}"
        for error in problem.get("errors", ())[:_ERRORS_SHOWN]
        if error["detail"] not in problem["detail"]
    ]
    if problem["status"] in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        parts.append("give an admin key with --key or BANDIT_KEY")
    return "; ".join(part.rstrip(".") for part in parts)
