"""How much memory an experiment takes, whichever statistics and policy it has."""

import gc
import sys
from types import FunctionType, ModuleType

import numpy as np

from service.core.families.base import Family

_SHARED = (type, ModuleType, FunctionType, Family)
_SAMPLE = 32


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
