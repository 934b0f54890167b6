"""The `BANDIT_` settings."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from service.experiments.schemas.fields import MAX_SECONDS
from service.store.writes.cache import DEFAULT_MEGABYTES

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?")
_SHORTEST_WEBHOOK_KEY = 24
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_ROOT_PATH = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)


def _split(items: Any) -> Any:
    if isinstance(items, str):
        return [item.strip() for item in items.split(",") if item.strip()]
    return items


def _origin(text: str) -> str:
    origin = text.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise ValueError(f"{text!r} is not an origin. Write it like https://shop.example, or *.")
    return origin


def checked_root_path(text: str) -> str:
    """Its few characters are safe in a URL, a header and a page."""
    path = text.removesuffix("/")
    if not _ROOT_PATH.fullmatch(path):
        raise ValueError(
            f"{text!r} is not a root path. Write it like /bandit, with letters, digits and . _ ~ -"
        )
    return path


def webhook_keys(secrets: str) -> list[bytes]:
    with suppress(ValueError):
        keys = [b64decode(each.removeprefix("whsec_"), validate=True) for each in _split(secrets)]
        if min(map(len, keys)) >= _SHORTEST_WEBHOOK_KEY:
            return keys
    raise ValueError(
        f"the webhook needs a secret of {_SHORTEST_WEBHOOK_KEY} bytes or more in base64. "
        "Make one with: echo whsec_$(openssl rand -base64 32)"
    )


def seconds_of(age: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", age)
    if match is None:
        raise ValueError(f"{age!r} is not an age. Write it like 90s, 12h or 30d.")
    seconds = float(match[1]) * _UNIT_SECONDS[match[2]]
    if seconds > MAX_SECONDS:
        raise ValueError(f"{age} is too long. The most is {MAX_SECONDS // 86_400}d.")
    return seconds


_Keys = Annotated[list[str], NoDecode, BeforeValidator(_split), Field(repr=False)]
_Origins = Annotated[
    list[Annotated[str, AfterValidator(_origin)]], NoDecode, BeforeValidator(_split)
]


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BANDIT_", env_ignore_empty=True)

    database_url: str = Field(default="sqlite:///markov-bandit.db", repr=False)
    admin_keys: _Keys = []
    client_keys: _Keys = []
    read_keys: _Keys = []
    cors_origins: _Origins = []
    root_path: Annotated[str, AfterValidator(checked_root_path)] = ""
    cache_mb: int = Field(default=DEFAULT_MEGABYTES, ge=0)
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    retention: Annotated[float, BeforeValidator(seconds_of)] | None = None  # In seconds.
    webhook_url: HttpUrl | None = Field(default=None, repr=False)
    webhook_secret: str = Field(default="", repr=False, validate_default=True)

    @field_validator("webhook_secret")
    @classmethod
    def _signs_the_webhook(cls, secret: str, others: ValidationInfo) -> str:
        if others.data.get("webhook_url") is not None:
            webhook_keys(secret)
        return secret

    @property
    def has_keys(self) -> bool:
        return bool(self.admin_keys or self.client_keys or self.read_keys)
