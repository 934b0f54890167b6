"""Who may call what."""

import hmac
import re
from collections.abc import Mapping
from hashlib import sha256
from ipaddress import ip_address
from typing import Literal

from service.api.config import Config
from service.experiments.refusals import Cause, Refusal

Role = Literal["admin", "client", "reader"]

_CLIENT_ROUTES = re.compile(r"/v1/experiments/[^/]+/(decisions|decisions/batch|rewards)")
_HOST = re.compile(rb"\[(.*)\](?::\d+)?|([^:]*)(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    def __init__(self, config: Config, *, any_host: bool) -> None:
        self._any_host = any_host
        self._loopback_host: bytes | None = None
        # A key in two lists gets the later role.
        lists: dict[Role, list[str]] = {
            "reader": config.read_keys,
            "client": config.client_keys,
            "admin": config.admin_keys,
        }
        self._keys = [
            (sha256(key.encode()).digest(), role) for role, keys in lists.items() for key in keys
        ]

    def admit(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> Role | None:
        """The caller's role, or None on a route that is open to all. Raises a Refusal."""
        if path in ("/healthz", "/readyz"):
            return None
        if not self._keys:
            self._refuse_other_sites(headers)
            return "admin"
        if path != "/v1" and not path.startswith("/v1/"):
            return None
        role = self._role(headers.get(b"authorization", b""))
        if role == "reader" and method not in ("GET", "HEAD"):
            raise Refusal(Cause.FORBIDDEN, "A read-only key may only look. Use an admin key.")
        if role == "client" and not (method == "POST" and _CLIENT_ROUTES.fullmatch(path)):
            raise Refusal(
                Cause.FORBIDDEN,
                "A client key may only make decisions and send rewards. Use an admin key.",
            )
        return role

    def _role(self, authorization: bytes) -> Role:
        scheme, _, key = authorization.partition(b" ")
        # Digests have one length, and all are compared, so timing tells nothing about a key.
        digest = sha256(key.strip()).digest()
        roles = [role for known, role in self._keys if hmac.compare_digest(known, digest)]
        if not roles or scheme.lower() != b"bearer":
            raise Refusal(Cause.UNAUTHORIZED, "Send a valid key as Authorization: Bearer KEY.")
        return roles[-1]

    def _refuse_other_sites(self, headers: Mapping[bytes, bytes]) -> None:
        """Without keys, any web page could post to loopback, or rebind its own name to it."""
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        if not self._any_host and host != self._loopback_host:
            match = _HOST.fullmatch(host)
            if match is None or not is_loopback((match[1] or match[2] or b"").decode("latin-1")):
                raise Refusal(
                    Cause.FOREIGN_ORIGIN,
                    "Without keys this server answers only as localhost. Set BANDIT_ADMIN_KEYS.",
                )
            self._loopback_host = host
        if origin is not None and origin.partition(b"://")[2] != host:
            raise Refusal(
                Cause.FOREIGN_ORIGIN,
                "Without keys this server refuses pages of other origins. Set BANDIT_ADMIN_KEYS.",
            )
