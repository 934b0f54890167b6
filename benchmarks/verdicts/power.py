"""How soon an even split of two arms gets its verdict, beside a test of fixed size."""

from collections.abc import Callable
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from benchmarks.verdicts.running import looks
from benchmarks.verdicts.traffic import AMOUNTS, Traffic, clicks
from service.core.families.base import Floats
from service.core.policies.thompson.policy import Thompson

DECISIONS = 40_000
LOOKS = 50
_TIMES = np.arange(DECISIONS) / DECISIONS
_SIGMA = 1.2


@dataclass(frozen=True)
class Contest:
    """The second arm is the better, unless their `means` are equal."""

    draw: Callable[[Generator], Traffic]
    means: tuple[float, float]
    variances: tuple[float, float]

    def fixed_size(self) -> float | None:
        """Decisions for a two-sided z-test at 5% with 80% power, which may be read only once."""
        gap, z = self.means[1] - self.means[0], float(ndtri(0.975) + ndtri(0.8))
        return 2 * z * z * sum(self.variances) / gap**2 if gap else None


def _clicks(low: float, high: float, base: Floats) -> Contest:
    rates = np.outer([low, high], base / base.mean())
    variances = (rates * (1 - rates)).mean(axis=1)
    return Contest(lambda random: clicks(random, rates), (low, high), tuple(variances))


def _revenue(low: float, high: float) -> Contest:
    def draw(random: Generator) -> Traffic:
        shape = 2, 1, DECISIONS
        sizes = random.lognormal(-(_SIGMA**2) / 2, _SIGMA, shape) * (random.random(shape) < 0.1)
        return Traffic(AMOUNTS, 10 * np.array([low, high])[:, None, None] * sizes)

    spread = 10 * float(np.exp(_SIGMA**2)) - 1
    return Contest(draw, (low, high), (low * low * spread, high * high * spread))


CONTESTS = {
    "5% against 6%": _clicks(0.05, 0.06, np.ones(DECISIONS)),
    "The same, base rate tripling in a step": _clicks(0.05, 0.06, 1 + 2.0 * (_TIMES > 0.37)),
    "The same, base rate weekly and falling": _clicks(
        0.05, 0.06, (2 - _TIMES) * (1 + 2.0 * (_TIMES * 4 % 1 > 5 / 7))
    ),
    "Revenue of 4 against 6": _revenue(4, 6),
    "5% against 5%": _clicks(0.05, 0.05, np.ones(DECISIONS)),
}


@dataclass(frozen=True)
class Race:
    """The first looks that said `clear`, and `close` or better; and the arm that led at each."""

    clear: float = np.inf
    close: float = np.inf
    clear_leader: int | None = None
    close_leader: int | None = None


def race(name: str, seed: int) -> Race:
    random, contest = np.random.default_rng([crc32(name.encode()), seed]), CONTESTS[name]
    choices, every = random.integers(2, size=(DECISIONS, 1)).tolist(), DECISIONS // LOOKS
    close, close_leader = np.inf, None
    for assessment in looks(contest.draw(random), Thompson(), every, every, choices.__getitem__):
        round_, (leader,) = assessment.bandit.round, assessment.leaders
        if close_leader is None and assessment.verdict.state != "open":
            close, close_leader = round_, leader
            if contest.fixed_size() is None:
                break
        if assessment.is_clear:
            return Race(round_, close, leader, close_leader)
    return Race(close=close, close_leader=close_leader)
