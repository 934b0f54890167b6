"""How often identical arms are `clear` at any look, and how often plain intervals say so."""

from dataclasses import replace
from zlib import crc32

import numpy as np

from benchmarks.verdicts import traffic
from benchmarks.verdicts.running import looks
from benchmarks.verdicts.traffic import Kind
from service.core.assessment import Assessment
from service.core.families.iid import Gaussian
from service.core.model import Model
from service.core.statistics.cells import ratio

LOOKS = 40

KINDS: dict[str, Kind] = {
    "steady": traffic.steady,
    "rare": traffic.rare,
    "stepped": traffic.stepped,
    "trending": traffic.trending,
    "weekly": traffic.weekly,
    "jumping": traffic.jumping,
    "lognormal": traffic.lognormal,
    "pareto": traffic.pareto,
    "overdispersed": traffic.overdispersed,
    "streaks": traffic.streaks,
    "slots-given": traffic.slots(are_given=True),
    "slots-learned": traffic.slots(are_given=False),
    "heavy-subjects": traffic.heavy_subjects,
    "exclusions": traffic.exclusions,
    "lost-failures": traffic.lost_failures,
}


def can_run(policy: str, kind: str) -> bool:
    return policy != "round_robin_klucb" or "slots" not in kind


def false_winners(policy: str, kind: str, seed: int, decisions: int) -> tuple[bool, bool]:
    """Whether the verdict was ever `clear`, and whether plain 95% intervals ever parted.

    Each run also draws its number of arms, and how many decisions await their rewards.
    """
    random, every = np.random.default_rng([crc32(kind.encode()), seed]), decisions // LOOKS
    arms, batch = (
        int(random.choice([2, 2, 3, 6])),
        int(random.choice([every // 3, every, every, 2 * every])),
    )
    drawn = KINDS[kind](random, arms, decisions)
    if policy == "round_robin_klucb" and drawn.model.learns_spread:  # It needs a `sigma`.
        sigma = float(np.diff(drawn.values).std() / 2**0.5 * random.uniform(0.5, 1.5))
        drawn = replace(drawn, model=Model(Gaussian(sigma)))
    clear = parted = False
    for assessment in looks(drawn, policy, random, every, batch):
        clear, parted = clear or assessment.is_clear, parted or _plain_intervals_part(assessment)
    return clear, parted


def _plain_intervals_part(assessment: Assessment) -> bool:
    """Each arm's mean ± 1.96 standard errors: the leaders' all lie above the others'."""
    arms, cells, plays = assessment.sums.arms, assessment.sums.cells, assessment.sums.plays
    squares = cells.by_arm(cells.scatter + cells.total**2 / cells.count, len(arms.means))
    variances = np.maximum(ratio(squares, arms.counts) - arms.means**2, 0.0)
    margins, order = 1.96 * np.sqrt(ratio(variances, arms.counts)), np.argsort(-arms.means)
    lows, highs = (arms.means - margins)[order[:plays]], (arms.means + margins)[order[plays:]]
    return bool(variances.all() and lows.min() > highs.max())
