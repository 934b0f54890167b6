"""The settings that both clients share."""

import ssl
from ipaddress import ip_address
from typing import Any, Generic, TypeVar

import httpx

from markov_bandit_client.fallback import Fallback
from markov_bandit_client.local.decider import Decider
from markov_bandit_client.local.link import Link
from markov_bandit_client.local.operations import LocalOperations
from markov_bandit_client.local.settings import Local
from markov_bandit_client.operations import Operations
from markov_bandit_client.per_process import PerProcess

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class Connection(Generic[Http]):
    _http_class: type[Http]
    _transport_class: type[httpx.HTTPTransport | httpx.AsyncHTTPTransport]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        key: str | None = None,
        timeout: float = 5.0,
        deadline: float = 15.0,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        """Keeps a pool of connections to a service, one in each process. Make one, and share it.

        Args:
            url: Where the service, or the proxy before its replicas, listens.
            key: A client or admin key, if the service has keys.
            timeout: Seconds to wait for one try.
            deadline: Seconds for a whole call, with its retries.
            verify: A TLS context, to trust a private certificate authority.
        """
        self._url = httpx.URL(url)
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ValueError(f"the URL must look like http://127.0.0.1:8000, not {url!r}")
        if not (timeout > 0 and deadline > 0):
            raise ValueError("timeout and deadline must be positive numbers of seconds")
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        # Once: loading certificates is slow, and a fork in the middle of it can deadlock OpenSSL.
        self._verify = httpx.create_ssl_context(verify)
        self._timeout = timeout
        self._deadline = deadline
        self._deciders: dict[str, Decider] = {}
        self._pools: PerProcess[Http] = PerProcess(
            lambda: self._http_class(**self._http_options(self._transport_class))
        )

    @property
    def _http(self) -> Http:
        return self._pools.get()

    def _http_options(self, transport_class: type) -> dict[str, Any]:
        # Given a transport, httpx ignores HTTP_PROXY, to which it would hand the key.
        direct = transport_class(verify=self._verify) if _is_loopback(self._url.host) else None
        return {
            "base_url": self._url,
            "headers": self._headers,
            "verify": self._verify,
            "transport": direct,
        }

    def _operations(self, key: str, fallback: Fallback | None, local: Local | bool) -> Operations:
        if not local:
            return Operations(key, fallback)
        settings = Local() if local is True else local
        decider = self._deciders.get(key)
        if decider is None:
            decider = self._deciders.setdefault(key, Decider(key, settings, self._new_link))
        if local is not True and decider.settings != settings:
            raise ValueError(f"this client already decides {key!r} with {decider.settings}")
        return LocalOperations(key, fallback, decider)

    def _new_link(self) -> Link:
        return Link(
            lambda: httpx.Client(**self._http_options(httpx.HTTPTransport)),
            self._timeout,
            self._deadline,
        )

    def _close_deciders(self) -> None:
        deciders = list(self._deciders.values())
        for decider in deciders:  # So that they all send during one deadline.
            decider.begin_closing()
        for decider in deciders:
            decider.close()


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.removesuffix(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
