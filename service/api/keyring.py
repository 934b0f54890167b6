"""Each replica's copy of the named keys, so that checking one needs no query."""

import asyncio
import math
import secrets
import time
from contextlib import suppress
from hashlib import sha256

from service.api.public import RateLimit
from service.experiments.principal import Principal
from service.experiments.refusals import Cause, Refusal
from service.store import access_keys
from service.store.access_keys import AccessKey
from service.store.store import Store

SECRET_PREFIX = b"mbk_"

_REFRESH_SECONDS = 1
_TRUSTED_SECONDS = 4  # So a revoked key is refused within 5 s even if the database is cut off.
_WAITING_SECONDS = 3


def hash_of(secret: bytes) -> str:
    """A secret has 256 random bits, so a fast hash is enough."""
    return sha256(secret).hexdigest()


class Keyring:
    def __init__(self, store: Store) -> None:
        self.rate_limits: dict[str | None, RateLimit] = {}  # By the name of a public key.
        self._store = store
        self._by_hash: dict[str, Principal] = {}
        self._version: int | None = None
        self._read_at = -math.inf
        self._refreshed = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self._refresh()
            await asyncio.sleep(_REFRESH_SECONDS)

    async def find(self, hash_: str) -> Principal | None:
        """A key that is unknown may just have been made elsewhere, so it awaits the next copy."""
        now = time.monotonic()
        if hash_ not in self._by_hash or now - self._read_at > _TRUSTED_SECONDS:
            try:
                async with asyncio.timeout(_WAITING_SECONDS):
                    while self._read_at < now:
                        await self._refreshed.wait()
            except TimeoutError:
                detail = "Keys cannot be checked while the database is unreachable. Retry soon."
                raise Refusal(Cause.DATABASE_UNAVAILABLE, detail) from None
        return self._by_hash.get(hash_)

    async def create(
        self, principal: Principal, rate_limit: int | None, by: Principal
    ) -> tuple[AccessKey, str]:
        """The key and its secret."""
        secret = SECRET_PREFIX + secrets.token_hex(32).encode()
        create = access_keys.create
        key = await self._store.write(create, hash_of(secret), principal, rate_limit, by.name)
        with suppress(Refusal):
            await self._refresh()
        return key, secret.decode()

    async def revoke(self, name: str, by: Principal) -> None:
        await self._store.write(access_keys.revoke, name, by.name)
        with suppress(Refusal):
            await self._refresh()

    async def _refresh(self) -> None:
        started = time.monotonic()
        self._version, keys = await self._store.read_keys(self._version)
        if keys is not None:
            self._by_hash = {key.hash: key.principal for key in keys}
            self.rate_limits = {
                key.principal.name: RateLimit(key.rate_limit) for key in keys if key.rate_limit
            }
        self._read_at = started
        self._refreshed.set()
        self._refreshed.clear()
