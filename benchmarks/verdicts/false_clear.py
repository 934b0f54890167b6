"""How often identical arms get a `clear` verdict at any of 50 looks."""

from collections.abc import Callable
from zlib import crc32

import numpy as np

from benchmarks.verdicts import traffic
from benchmarks.verdicts.running import looks
from benchmarks.verdicts.traffic import Kind
from service.core.bandit import Policy
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson

LOOKS = 50

KINDS: dict[str, Kind] = {
    "steady": traffic.steady,
    "stepped": traffic.stepped,
    "trending": traffic.trending,
    "weekly": traffic.weekly,
    "lognormal": traffic.lognormal,
    "pareto": traffic.pareto,
    "overdispersed": traffic.overdispersed,
    "streaks": traffic.streaks,
    "slots-given": traffic.slots(are_given=True),
    "slots-learned": traffic.slots(are_given=False),
    "heavy-subjects": traffic.heavy_subjects,
}
# With amounts and slots the default policy is `thompson`, since Algorithm 1 cannot run.
FOR_ALGORITHM_1 = {name: kind for name, kind in KINDS.items() if "slots" not in name} | {
    name: traffic.as_gaussian(KINDS[name]) for name in ("lognormal", "pareto")
}
POLICIES: dict[str, tuple[Callable[[int], Policy], dict[str, Kind]]] = {
    "thompson": (Thompson, KINDS),
    "round_robin_klucb": (lambda seed: RoundRobinKLUCB(), FOR_ALGORITHM_1),
}


def is_ever_clear(policy: str, kind: str, seed: int, decisions: int) -> bool:
    """Each run also draws its number of arms, and how many decisions await their rewards."""
    random = np.random.default_rng([crc32(kind.encode()), seed])
    new_policy, kinds = POLICIES[policy]
    every = decisions // LOOKS
    arms, batch = int(random.choice([2, 2, 3, 6])), int(random.choice([1, every // 3, every]))
    run = looks(kinds[kind](random, arms, decisions), new_policy(seed), every, batch)
    return any(assessment.is_clear for assessment in run)
