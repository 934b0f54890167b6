"""A harder test, and a rule that should fail it: a policy that knows nothing of base rates."""

import numpy as np

from benchmarks.verdicts.false_clear import LOOKS
from benchmarks.verdicts.running import looks
from benchmarks.verdicts.traffic import clicks
from service.lab.simulation.baselines import BetaThompson

DECISIONS = 10_000


def false_winners(seed: int) -> tuple[bool, bool]:
    """Whether two identical arms were ever `clear`, and whether their plain intervals parted."""
    random, every = np.random.default_rng(seed), DECISIONS // LOOKS
    rates = np.where(np.arange(DECISIONS) < random.uniform(0.1, 0.5) * DECISIONS, 0.03, 0.15)
    clear = parted = False
    for assessment in looks(clicks(random, np.tile(rates, (2, 1))), BetaThompson(seed), every, 20):
        first, second = assessment.estimates.plain_intervals()
        parted |= bool(first and second and (first[1] < second[0] or second[1] < first[0]))
        clear |= assessment.is_clear
    return clear, parted
