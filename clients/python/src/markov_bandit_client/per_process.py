"""State that a forked child must not share with its parent."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Makes a value on its first use in each process.

    It goes by the process id, since some servers fork without running Python's fork hooks, and
    takes no lock, since a child inherits locks that no thread is left to release. Threads that
    race may each make a value, but all get the same one.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        try:
            return self._values[os.getpid()]
        except KeyError:
            pid = os.getpid()
            value = self._values.setdefault(pid, self._make())
            for ancestor in set(self._values) - {pid}:  # Its id may be given out again.
                self._values.pop(ancestor, None)
            return value
