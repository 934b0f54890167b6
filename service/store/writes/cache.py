"""The experiments that this process wrote to last, within a budget of memory."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping

from service.core.families.base import Family
from service.core.families.markov import MarkovFamily
from service.store.loading import Loaded

DEFAULT_MEGABYTES = 80

# Rough sizes, erring high.
_EXPERIMENT_BYTES = 25_000
_ARM_BYTES = 2_500
_TRANSITION_BYTES = 40
_FAMILY_BYTES = 1_000_000


class ExperimentCache:
    """An experiment is taken out for a transaction, and put back only once that has committed.

    Experiments with one generator share its tables, which are therefore counted once.
    """

    def __init__(self, megabytes: int) -> None:
        self._budget = megabytes * 1_000_000
        self._entries: OrderedDict[str, tuple[Loaded, int]] = OrderedDict()
        self._bytes = 0
        self._family_users: Counter[Family] = Counter()
        self._lock = threading.Lock()

    def take(self, keys: Iterable[str]) -> dict[str, Loaded]:
        with self._lock:
            return {key: self._remove(key) for key in keys if key in self._entries}

    def put(self, entries: Mapping[str, Loaded]) -> None:
        with self._lock:
            for key, loaded in entries.items():
                bandit = loaded.experiment.bandit
                cells = len(bandit.model.rewards) ** 2
                size = _EXPERIMENT_BYTES + len(bandit.arms) * (
                    _ARM_BYTES + _TRANSITION_BYTES * cells
                )
                self._entries[key] = loaded, size
                self._bytes += size
                if isinstance(bandit.model.family, MarkovFamily):
                    self._family_users[bandit.model.family] += 1
            while len(self._entries) > 1 and self._used() > self._budget:
                self._remove(next(iter(self._entries)))

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._family_users.clear()
            self._bytes = 0

    def _used(self) -> int:
        return self._bytes + _FAMILY_BYTES * len(self._family_users)

    def _remove(self, key: str) -> Loaded:
        loaded, size = self._entries.pop(key)
        self._bytes -= size
        if isinstance(family := loaded.experiment.bandit.model.family, MarkovFamily):
            self._family_users[family] -= 1
            if not self._family_users[family]:
                del self._family_users[family]
        return loaded
