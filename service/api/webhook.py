"""Delivering notifications, signed as the Standard Webhooks specification has it."""

import asyncio
import hmac
import time
from base64 import b64encode

import httpx
import structlog

from service.store import outbox
from service.store.background import surviving_failure
from service.store.store import Store

_LOOK_SECONDS = 0.5


class Webhook:
    def __init__(self, store: Store, url: str, key: bytes) -> None:
        self._store = store
        self._url = url
        self._key = key

    async def run(self) -> None:
        # The environment's proxy is for the world outside, and could not reach this machine.
        is_local = httpx.URL(self._url).host in ("localhost", "127.0.0.1", "::1")
        async with httpx.AsyncClient(trust_env=not is_local, timeout=None) as client:
            while True:
                async with surviving_failure("webhook"):
                    while due := await self._store.read(outbox.due):
                        await asyncio.gather(*(self._attempt(client, each) for each in due))
                await asyncio.sleep(_LOOK_SECONDS)

    async def _attempt(self, client: httpx.AsyncClient, notification: outbox.Notification) -> None:
        if not await self._store.write(outbox.claim, notification):
            return
        failure = await self._post(client, notification)
        await self._store.write(outbox.finish_attempt, notification, failure is None)
        if failure is not None:
            event = "webhook given up" if notification.is_last_attempt else "webhook failed"
            structlog.get_logger().warning(event, id=notification.id, reason=failure)

    async def _post(
        self, client: httpx.AsyncClient, notification: outbox.Notification
    ) -> str | None:
        """Says why it failed, without the address, which often holds a token."""
        sent_at, body = str(int(time.time())), notification.body.encode()
        signed = f"{notification.id}.{sent_at}.".encode() + body
        signature = b64encode(hmac.digest(self._key, signed, "sha256")).decode()
        headers = {
            "content-type": "application/json",
            "webhook-id": notification.id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{signature}",
        }
        try:
            async with (
                asyncio.timeout(outbox.ATTEMPT_SECONDS),
                client.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                return None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__
