"""The settings that both clients share."""

import ssl
from typing import Generic, TypeVar

import httpx

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class Connection(Generic[Http]):
    _http_class: type[Http]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        key: str | None = None,
        timeout: float = 5.0,
        deadline: float = 15.0,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        """Keeps a pool of connections to a service. Make one, and share it.

        Args:
            url: Where the service, or the proxy before its replicas, listens.
            key: A client or admin key, if the service has keys.
            timeout: Seconds to wait for one try.
            deadline: Seconds for a whole call, with its retries.
            verify: A TLS context, to trust a private certificate authority.
        """
        address = httpx.URL(url)
        if address.scheme not in ("http", "https") or not address.host:
            raise ValueError(f"the URL must look like http://127.0.0.1:8000, not {url!r}")
        if not (timeout > 0 and deadline > 0):
            raise ValueError("timeout and deadline must be positive numbers of seconds")
        headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._http: Http = self._http_class(base_url=address, headers=headers, verify=verify)
        self._timeout = timeout
        self._deadline = deadline
