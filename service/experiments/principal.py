"""Who makes a request."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

Role = Literal["admin", "reader", "client", "public"]


@dataclass(frozen=True, slots=True)
class Principal:
    name: str | None
    """Of the key. None where the server asks for no key."""
    role: Role
    experiments: tuple[str, ...] | None = None
    """Patterns of the experiments' keys that it may reach, with `*` for any text. None is all."""

    @property
    def is_public(self) -> bool:
        """Whether anyone may have read the key, in a web page or an app."""
        return self.role == "public"

    def may_reach(self, key: str) -> bool:
        return self.experiments is None or any(fnmatchcase(key, p) for p in self.experiments)


SERVICE = Principal("markov-bandit", "admin")
"""The server itself, as when a guardrail retires an arm."""
