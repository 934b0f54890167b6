"""Who may call what. A route that is not listed here needs an admin key, or a reader's to GET."""

import hmac
import re
from collections.abc import Mapping
from hashlib import sha256
from ipaddress import ip_address
from typing import Literal

from service.api.config import Config
from service.experiments.refusals import Cause, Refusal

Role = Literal["admin", "client", "reader"]


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


_PROBES = ("/healthz", "/readyz")
# These hold no experiment's data, and may be read without a key.
_OPEN_PAGES = _any_of(
    "/",
    "/ui/[^/]+",
    "/assets/.+",
    "/docs",
    r"/openapi\.json",
    "/static-offline-docs/.+",
    "/metrics",
)
_CLIENT_REQUESTS = _any_of(
    "POST /v1/experiments/[^/]+/(decisions|decisions/batch|rewards|events|assignments)",
    "GET /v1/experiments/[^/]+/allocation",
    "POST /ofrep/v1/evaluate/flags(/[^/]+)?",
)
_READING = ("GET", "HEAD")
_HOST = re.compile(rb"\[(.*)\](?::\d+)?|([^:]*)(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    def __init__(self, config: Config, *, any_host: bool) -> None:
        self._any_host = any_host
        self._origins = {origin.encode() for origin in config.cors_origins}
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
        if path in _PROBES:
            return None
        if not self._keys:
            self._refuse_other_sites(headers)
            return "admin"
        if method in _READING and _OPEN_PAGES.fullmatch(path):
            return None
        role = self._role(headers)
        if role == "reader" and method not in _READING:
            raise Refusal(Cause.FORBIDDEN, "A read-only key may only look. Use an admin key.")
        if role == "client" and not _CLIENT_REQUESTS.fullmatch(f"{method} {path}"):
            raise Refusal(
                Cause.FORBIDDEN,
                "A client key may only get decisions and report on them. Use an admin key.",
            )
        return role

    def _role(self, headers: Mapping[bytes, bytes]) -> Role:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            key = headers.get(b"x-api-key", b"")
        # Digests have one length, and all are compared, so timing tells nothing about a key.
        digest = sha256(key.strip()).digest()
        roles = [role for known, role in self._keys if hmac.compare_digest(known, digest)]
        if not roles:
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
        if origin is None or origin.partition(b"://")[2] == host:
            return
        if origin not in self._origins and b"*" not in self._origins:
            raise Refusal(
                Cause.FOREIGN_ORIGIN,
                "Without keys this server refuses pages of other origins. "
                "Set BANDIT_ADMIN_KEYS or BANDIT_CORS_ORIGINS.",
            )
