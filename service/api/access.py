"""Who is calling, and whether they may. Each route declares the permission that it needs."""

import re
from collections.abc import Callable, Mapping
from enum import Enum
from ipaddress import ip_address
from typing import Any, TypeVar

from service.api.config import Config
from service.api.keyring import SECRET_PREFIX, Keyring, hash_of
from service.experiments.principal import Principal, Role
from service.experiments.refusals import Cause, Refusal

Headers = Mapping[bytes, bytes]
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])


class Permission(Enum):
    OPEN = "open"
    """Needs no key. Only for routes that hold no experiment's data."""
    VISIT = "visit"
    """What a web page does for its one visitor."""
    SERVE = "serve"
    """What a backend does for many: batches and local decisions."""
    READ_ALLOCATION = "read-allocation"
    READ = "read"
    MANAGE = "manage"
    KEYS = "keys"


_GRANTS: dict[Role, set[Permission]] = {
    "public": {Permission.VISIT},
    "client": {Permission.VISIT, Permission.SERVE, Permission.READ_ALLOCATION},
    "reader": {Permission.READ, Permission.READ_ALLOCATION},
    "admin": set(Permission),
}
_LIMITS: dict[Role, str] = {
    "public": "A public key may only get single decisions and report on them.",
    "client": "A client key may only get decisions and report on them. Use an admin key.",
    "reader": "A read-only key may only look. Use an admin key.",
}
_ANYONE = Principal(None, "admin")
_HOST = re.compile(rb"\[(.*)\](?::\d+)?|([^:]*)(?::\d+)?")


def needs(permission: Permission) -> Callable[[Endpoint], Endpoint]:
    """Declares an endpoint's permission, which its `Route` checks."""

    def declare(endpoint: Endpoint) -> Endpoint:
        endpoint.permission = permission  # type: ignore[attr-defined]
        return endpoint

    return declare


def authorize(principal: Principal | None, permission: Permission, experiment: str | None) -> None:
    """Raises a Refusal, which is the same whether or not the experiment exists."""
    if principal is None:
        raise unauthorized()
    if permission not in _GRANTS[principal.role]:
        raise Refusal(Cause.FORBIDDEN, _LIMITS[principal.role])
    if principal.experiments is None:
        return
    if permission is Permission.KEYS:
        raise Refusal(Cause.FORBIDDEN, "Only an admin key without `experiments` may manage keys.")
    if experiment is not None and not principal.may_reach(experiment):
        raise Refusal(
            Cause.FORBIDDEN, f"The key {principal.name!r} does not reach {experiment[:80]!r}."
        )


def unauthorized() -> Refusal:
    return Refusal(Cause.UNAUTHORIZED, "Send a valid key as Authorization: Bearer KEY.")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Authenticator:
    def __init__(self, config: Config, *, any_host: bool) -> None:
        self._any_host = any_host
        self._origins = {origin.encode() for origin in config.cors_origins}
        self._loopback_host: bytes | None = None
        # A key in two lists gets the later role.
        lists: dict[Role, tuple[str, list[str]]] = {
            "reader": ("BANDIT_READ_KEYS", config.read_keys),
            "client": ("BANDIT_CLIENT_KEYS", config.client_keys),
            "admin": ("BANDIT_ADMIN_KEYS", config.admin_keys),
        }
        # Keys are looked up by their hash, so the time that takes tells nothing about a key.
        self._environment_keys = {
            hash_of(key.encode()): Principal(f"{setting}[{place}]", role)
            for role, (setting, keys) in lists.items()
            for place, key in enumerate(keys, start=1)
        }

    async def identify(self, headers: Headers, keyring: Keyring) -> Principal | None:
        """The caller, or None if it has no valid key and needs one."""
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            secret = headers.get(b"x-api-key", b"")
        secret = secret.strip()
        if not self._environment_keys:
            self._refuse_other_sites(headers)
        elif principal := self._environment_keys.get(hash_of(secret)):
            return principal
        if secret.startswith(SECRET_PREFIX):  # Its limits hold even where no key is needed.
            return await keyring.find(hash_of(secret))
        return None if self._environment_keys else _ANYONE

    def _refuse_other_sites(self, headers: Headers) -> None:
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
