"""The `BANDIT_` settings."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from service.store.writes.cache import DEFAULT_MEGABYTES


def _split(keys: Any) -> Any:
    if isinstance(keys, str):
        return [key.strip() for key in keys.split(",") if key.strip()]
    return keys


_Keys = Annotated[list[str], NoDecode, BeforeValidator(_split), Field(repr=False)]


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BANDIT_", env_ignore_empty=True)

    database_url: str = Field(default="sqlite:///markov-bandit.db", repr=False)
    admin_keys: _Keys = []
    client_keys: _Keys = []
    read_keys: _Keys = []
    cache_mb: int = Field(default=DEFAULT_MEGABYTES, ge=0)
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    @property
    def has_keys(self) -> bool:
        return bool(self.admin_keys or self.client_keys or self.read_keys)
