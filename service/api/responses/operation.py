"""Answers to orchestrators and monitoring."""

from typing import Literal

from service.api.responses.base import Answer


class Health(Answer):
    status: Literal["ok"]
    version: str
