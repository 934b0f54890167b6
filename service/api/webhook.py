"""Delivering notifications, signed as the Standard Webhooks specification has it."""

import asyncio
import hmac
import time
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx
import structlog
from prometheus_client import Counter

from service.api.access import is_loopback
from service.store import outbox
from service.store.background import surviving_failure
from service.store.store import Store

_LOOK_SECONDS = 0.5


class Webhook:
    def __init__(self, store: Store, url: str, keys: Sequence[bytes], failures: Counter) -> None:
        """Each message is signed with all the keys, so that a receiver can move to a new one."""
        self._store = store
        self._url = url
        self._keys = keys
        self._failures = failures

    async def run(self) -> None:
        # The environment's proxy is for the world outside, and could not reach this machine.
        use_proxy = not is_loopback(httpx.URL(self._url).host)
        async with httpx.AsyncClient(trust_env=use_proxy, timeout=None) as client:
            while True:
                async with surviving_failure("webhook"):
                    while due := await self._store.read(outbox.due):
                        await asyncio.gather(*(self._attempt(client, each) for each in due))
                await asyncio.sleep(_LOOK_SECONDS)

    async def _attempt(self, client: httpx.AsyncClient, notification: outbox.Notification) -> None:
        if not await self._store.write(outbox.claim, notification):
            return
        try:
            response = await self._post(client, notification)
        except Exception as error:  # Only its kind is logged: the address often holds a token.
            failure, least_pause = type(error).__name__, 0.0
        else:
            if response.is_success:
                await self._store.write(outbox.remove, notification)
                return
            failure, least_pause = f"status {response.status_code}", retry_after(response)
        if notification.is_last_attempt:
            await self._store.write(outbox.remove, notification)
        else:
            await self._store.write(outbox.postpone, notification, least_pause)
        self._failures.inc()
        event = "webhook given up" if notification.is_last_attempt else "webhook failed"
        structlog.get_logger().warning(event, id=notification.id, reason=failure)

    async def _post(
        self, client: httpx.AsyncClient, notification: outbox.Notification
    ) -> httpx.Response:
        sent_at, body = str(int(time.time())), notification.body.encode()
        signed = f"{notification.id}.{sent_at}.".encode() + body
        signatures = (b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self._keys)
        headers = {
            "content-type": "application/json",
            "webhook-id": notification.id,
            "webhook-timestamp": sent_at,
            "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
        }
        async with (
            asyncio.timeout(outbox.ATTEMPT_SECONDS),
            client.stream("POST", self._url, content=body, headers=headers) as response,
        ):
            return response


def retry_after(response: httpx.Response) -> float:
    """The seconds that `Retry-After` asks for, as a number or a date; 0 if it cannot be read."""
    text = response.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        return (
            float(text)
            if text.isdecimal()
            else parsedate_to_datetime(text).timestamp() - time.time()
        )
    return 0.0
