"""Answers to orchestrators and monitoring."""

from typing import Literal

from service.api.responses.base import Answer
from service.experiments.principal import Role


class Caller(Answer):
    name: str | None
    """Null where the server asks for no key."""
    role: Role
    experiments: list[str] | None


class Health(Answer):
    status: Literal["ok"]
    version: str
