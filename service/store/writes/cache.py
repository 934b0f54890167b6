"""The experiments that this process wrote to last, within a budget of memory."""

import gc
import sys
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType

import numpy as np

from service.core.families.base import Family
from service.core.families.markov import MarkovFamily
from service.store.loading import Loaded

DEFAULT_MEGABYTES = 80

_FAMILY_BYTES = 1_000_000
_MODEL_BYTES = 2_000_000  # A trained model may arrive between two measurements.

# Measuring takes a millisecond or more, so it is done again only after this much growth.
_GROWTH, _LEAST_GROWTH = 1.5, 100

_SHARED = (type, ModuleType, FunctionType, Family)
_SAMPLE = 32


class ExperimentCache:
    """An experiment is taken out for a transaction, and put back only once that has committed.

    Experiments with one generator share its tables, which are therefore counted once.
    """

    def __init__(self, megabytes: int) -> None:
        self._budget = megabytes * 1_000_000
        self._entries: OrderedDict[str, Loaded] = OrderedDict()
        self._bytes = 0
        self._family_users: Counter[Family] = Counter()
        self._lock = threading.Lock()

    def take(self, keys: Iterable[str]) -> dict[str, Loaded]:
        with self._lock:
            return {key: self._remove(key) for key in keys if key in self._entries}

    def put(self, entries: Mapping[str, Loaded]) -> None:
        for loaded in entries.values():
            _measure_if_grown(loaded)
        with self._lock:
            for key, loaded in entries.items():
                self._entries[key] = loaded
                self._bytes += _size(loaded)
                if (family := _tabulated_family(loaded)) is not None:
                    self._family_users[family] += 1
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
        loaded = self._entries.pop(key)
        self._bytes -= _size(loaded)
        if (family := _tabulated_family(loaded)) is not None:
            self._family_users[family] -= 1
            if not self._family_users[family]:
                del self._family_users[family]
        return loaded


def _size(loaded: Loaded) -> int:
    """Uploaded rows come and go between measurements, so they are counted each time."""
    return loaded.size + loaded.uploaded.size


def _measure_if_grown(loaded: Loaded) -> None:
    bandit = loaded.experiment.bandit
    activity = bandit.round + bandit.observations + len(bandit.arms)
    if activity >= loaded.measure_again_at:
        loaded.size = bytes_held(loaded.experiment)
        loaded.measure_again_at = activity * _GROWTH + _LEAST_GROWTH
    if loaded.experiment.models():
        loaded.size = max(loaded.size, _MODEL_BYTES)


def _tabulated_family(loaded: Loaded) -> Family | None:
    family = loaded.experiment.bandit.model.plain_family
    return family if isinstance(family, MarkovFamily) else None


def bytes_held(root: object) -> int:
    """Of all that `root` refers to, apart from code and families, which experiments share.

    The items of a long list or dictionary are much alike, so a sample stands for them.
    """
    total, seen, waiting = 0, {id(root)}, [(root, 1)]
    while waiting:
        holder, copies = waiting.pop()
        total += copies * sys.getsizeof(holder)
        # A view's numbers belong to an object that the collector cannot see.
        held = [holder.base] if isinstance(holder, np.ndarray) else gc.get_referents(holder)
        stride = len(held) // _SAMPLE | 1  # Odd, since a dictionary's keys and values alternate.
        for each in held[::stride]:
            if id(each) not in seen and not isinstance(each, _SHARED):
                seen.add(id(each))
                waiting.append((each, copies * stride))
    return total
