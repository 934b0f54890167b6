"""Answers to orchestrators and monitoring."""

from typing import Literal

from service.api.auth import Role
from service.api.responses.base import Answer


class Caller(Answer):
    role: Role


class Health(Answer):
    status: Literal["ok"]
