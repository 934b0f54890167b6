"""The error rates and the power of comparisons with the control, guardrails and segments.

    python -m benchmarks.metrics [coverage width guardrails segments covariate] [--runs 400]

Real policies make the splits. Their plays are then summed into the service's own periods, and
looked at whenever they have grown by about a tenth, or by 3% for the time to a breach.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator, default_rng

from service.core.allocation import with_control
from service.core.analysis.metrics import Measured, differs, guardrail_states
from service.core.analysis.stopping import pair_level
from service.core.bandit import Bandit
from service.core.families.base import Floats
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.observation import Observation
from service.core.policies.base import Policy
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.core.policies.top_two import TopTwo
from service.core.statistics.cells import Cells, Indices
from service.core.statistics.metrics import SegmentTable
from service.core.statistics.periods import PER_DOUBLING, Grid

ADAPTIVE: dict[str, Callable[[int], Policy]] = {
    "thompson": Thompson,
    "top_two": TopTwo,
    "default": lambda seed: RoundRobinKLUCB(),
}
_BATCH = 100
_GROWTH = 1.1


def period_starts(rounds: int, arms: int, per_doubling: int = PER_DOUBLING) -> Indices:
    """The first round of each round's period."""
    starts, first = np.empty(rounds, dtype=np.intp), 1
    while first <= rounds:
        end = Grid.of(first, arms, None, per_doubling).span(first)[1]
        starts[first - 1 : end - 1], first = first, end
    return starts


def looks(cells: Cells, growth: float = _GROWTH) -> Iterator[int]:
    """Periods after which to look, the last among them."""
    due = 100.0
    for period, start in enumerate(cells.starts.tolist()[1:]):
        if start >= due:
            due = growth * start
            yield period
    yield len(cells.starts) - 1


def until(metric: Measured, period: int) -> Measured:
    return replace(metric, cells=metric.cells.select(metric.cells.period <= period))


def split(random: Generator, policy: str, clicks: Floats, protected: bool = False) -> Indices:
    """The arm of each round. `clicks` has a row for each arm, and comes after each batch."""
    arms, rounds = clicks.shape
    if policy == "fixed":
        return np.asarray(random.integers(arms, size=rounds))
    seed = int(random.integers(2**32))
    bandit = Bandit(Model(Bernoulli(), (0, 1)), ADAPTIVE[policy](seed), arms, seed=seed)
    if protected:
        bandit.set_shares(with_control(None, 0, range(arms), 1))
    values, played = clicks.astype(int).tolist(), []
    for _ in range(rounds // _BATCH):
        runs: defaultdict[int, list[Observation]] = defaultdict(list)
        with bandit.batch():
            for made in (bandit.decide() for _ in range(_BATCH)):
                played.append(arm := made.arms[0])
                click = values[arm][made.round - 1]
                runs[arm].append(Observation(made.round, made.play_numbers[0], click, click))
        for arm, run in runs.items():
            bandit.observe_run(arm, run, (bandit.arms[arm].evidence.latest, None))
    return np.array(played)


def moving_base(random: Generator, rounds: int) -> Floats:
    """A launch, a trend, a step or weekends, each of two to four times."""
    times, height = np.arange(rounds) / rounds, random.uniform(1, 3)
    shapes = (
        np.exp(-8 * times),
        times,
        times > random.uniform(0.1, 0.7),
        times * random.uniform(2, 6) % 1 > 5 / 7,
    )
    return np.asarray(1 + height * shapes[random.integers(4)], dtype=float)


def covered(random: Generator, policy: str, rounds: int) -> dict[str, list[bool]]:
    """Whether both intervals of each of two arms held the truth at every look."""
    base, arms = moving_base(random, rounds), 3
    rates, sizes = 0.01 * random.uniform(0.7, 1.4, arms), 50 * random.uniform(0.8, 1.25, arms)
    clicks = (random.random((arms, rounds)) < rates[:, None] * base).astype(float)
    arm, start = split(random, policy, clicks), period_starts(rounds, arms)
    clicked = clicks[arm, np.arange(rounds)]
    revenue = clicked * sizes[arm] * random.lognormal(-(1.5**2) / 2, 1.5, rounds)
    # A visitor's reports share its own speed, and most visitors send none.
    reports = random.poisson(0.1 * base) * random.geometric(0.3, rounds)
    latency = reports * sizes[arm] * random.lognormal(-0.5, 1, rounds)
    kinds = {
        "rare clicks": (Measured(Cells.of(arm, clicked, start=start), "rate"), rates),
        "revenue": (Measured(Cells.of(arm, revenue, start=start), "amount"), rates * sizes),
        "ratio": (Measured(Cells.of(arm, latency, reports, start), "amount", "reports"), sizes),
    }
    # An absolute difference is that at the base rate over the periods in which the pair met.
    period = np.unique(start, return_inverse=True)[1]
    counts = np.stack([np.bincount(period, arm == each) for each in range(arms)])
    weights = counts * counts[0] / np.maximum(counts + counts[0], 1)
    level = np.bincount(period, base) / np.bincount(period)
    levels = np.cumsum(weights * level, axis=1) / np.maximum(np.cumsum(weights, axis=1), 1e-9)
    held = {name: [True] * (arms - 1) for name in kinds}
    for name, (metric, means) in kinds.items():
        for look in looks(metric.cells):
            for other, found in enumerate(until(metric, look).versus(0, range(1, arms)), 1):
                scale = 1.0 if name == "ratio" else levels[other, look]
                low, high = found.interval
                lowest, highest = found.relative_interval
                held[name][other - 1] &= bool(
                    low <= scale * (means[other] - means[0]) <= high
                    and lowest <= means[other] / means[0] - 1 <= highest
                )
    return held


def width_ratio(decisions: int) -> float:
    """Ours over that of Waudby-Smith and others' sequence, as gbstats tunes it to 20,000."""
    arm = np.arange(decisions) % 2
    clicks = default_rng(0).random(decisions) < 0.05
    cells = Cells.of(arm, clicks, start=period_starts(decisions, 2))
    low, high = Measured(cells, "rate").versus(0, [1])[0].interval
    scaled = decisions * (-2 * math.log(0.05) + math.log(1 - 2 * math.log(0.05))) / 20_000
    z_squared = 2 * (scaled + 1) / scaled * math.log(math.sqrt(scaled + 1) / 0.05)
    return (high - low) / 2 / math.sqrt(z_squared * 4 * float(clicks.var()) / decisions)


def breaches(
    arm: Indices, metrics: list[Measured], margin: float, growth: float = _GROWTH
) -> Iterator[tuple[int, int]]:
    """At each look, the arms that break one of five guardrails, each with its plays by then."""
    others = range(1, int(arm.max()) + 1)
    ends = [*metrics[0].cells.starts[1:] - 1, len(arm)]
    for look in looks(metrics[0].cells, growth):
        for metric in metrics:
            states = guardrail_states(until(metric, look), 0, others, margin, -1, 5, False)
            for other in (other for other in others if states[other - 1] == "breached"):
                yield other, int((arm[: ends[look]] == other).sum())


def harmless_arm_is_retired(random: Generator, rounds: int) -> bool:
    """With no margin, so that every arm stands on the very edge of every guardrail."""
    arm, start = random.integers(6, size=rounds), period_starts(rounds, 6)
    base, reports = moving_base(random, rounds), random.poisson(2, rounds)
    refunds = (random.random(rounds) < 0.03 * base) * random.lognormal(3, 1.5, rounds)
    latency = reports * base * random.lognormal(5, 0.8, rounds)
    metrics = [
        *(
            Measured(Cells.of(arm, random.random(rounds) < rate * base, start=start), "rate")
            for rate in (0.002, 0.02, 0.2)
        ),
        Measured(Cells.of(arm, refunds, start=start), "amount"),
        Measured(Cells.of(arm, latency, reports, start), "amount", "reports"),
    ]
    return any(breaches(arm, metrics, 0.0))


def plays_until_retired(random: Generator, policy: str, rounds: int) -> float:
    """The last of six arms triples a 2% rate of errors, and has the most clicks."""
    clicks = (random.random((6, rounds)) < np.array([[0.05]] * 5 + [[0.08]])).astype(float)
    arm = split(random, policy, clicks, protected=True)
    errors = random.random(rounds) < np.where(arm == 5, 0.06, 0.02)
    metric = Measured(Cells.of(arm, errors, start=period_starts(rounds, 6)), "rate")
    found = breaches(arm, [metric], 0.2, growth=1.03)
    return next((plays for other, plays in found if other == 5), math.inf)


def any_segment_differs(random: Generator, rounds: int) -> bool:
    """Five features of ten values. Base rates differ by segment, and the arms' gap does not."""
    arm, values = random.integers(2, size=rounds), random.zipf(1.3, (5, rounds)) % 10
    rates = 0.03 + random.uniform(0, 0.03, (5, 10))[np.arange(5)[:, None], values].sum(axis=0)
    clicks = random.random(rounds) < rates * moving_base(random, rounds) + 0.02 * arm
    start = period_starts(rounds, 2, SegmentTable.per_doubling)
    for feature in values:
        by_value = Cells.of(arm, clicks, start=start, slot=feature)
        for look in looks(by_value, growth=2.5):
            cells = by_value.select(by_value.period <= look)
            reward = Measured(replace(cells, slot=0 * cells.slot), "rate")
            if any(differs(reward, cells.slot, value, 0, [1], 50) for value in range(10)):
                return True
    return False


def decisions_to_clear(random: Generator, rounds: int) -> list[float]:
    """Without and with a covariate of correlation 0.7, for a gap of 0.05 standard deviations."""
    arm, before = random.integers(2, size=rounds), random.normal(size=rounds)
    values = 10 + 0.05 * arm + 0.7 * before + math.sqrt(1 - 0.7**2) * random.normal(size=rounds)
    cells = Cells.of(arm, values, before, period_starts(rounds, 2))
    ends = [*cells.starts[1:] - 1, rounds]

    def first_clear(metric: Measured) -> Iterator[float]:
        for look in looks(cells):
            if until(metric, look).versus(0, [1], pair_level(2, 1))[0].interval[0] > 0:
                yield ends[look]

    both = Measured(cells, "real"), Measured(cells, "real", "covariate")
    return [next(first_clear(metric), math.inf) for metric in both]


def _coverage(randoms: list[Generator]) -> Iterator[str]:
    for policy in ("fixed", *ADAPTIVE):
        runs = [covered(random, policy, 20_000) for random in randoms]
        shares = (f"{name} {np.mean([run[name] for run in runs]):.1%}" for name in runs[0])
        yield f"Held at every look under {policy}: {', '.join(shares)}"


def _width(_: list[Generator]) -> Iterator[str]:
    for decisions in (20_000, 2_000_000):
        yield f"Width at {decisions:,} decisions: {width_ratio(decisions):.3f} of gbstats's"


def _guardrails(randoms: list[Generator]) -> Iterator[str]:
    retired = np.mean([harmless_arm_is_retired(random, 30_000) for random in randoms])
    yield f"A harmless arm was retired in {retired:.2%} of runs"
    for policy in ("fixed", "thompson"):
        plays = np.array([plays_until_retired(random, policy, 18_000) for random in randoms])
        median, late = np.quantile(plays, [0.5, 0.9], method="higher")
        yield (
            f"Under {policy} the harmful arm was out within 2,500 of its plays in "
            f"{np.mean(plays <= 2500):.1%} of runs: median {median:,.0f}, 90% by {late:,.0f}"
        )


def _segments(randoms: list[Generator]) -> Iterator[str]:
    share = np.mean([any_segment_differs(random, 40_000) for random in randoms])
    yield f"One of 50 alike segments differed in {share:.2%} of runs"


def _covariate(randoms: list[Generator]) -> Iterator[str]:
    plain, adjusted = np.median([decisions_to_clear(random, 50_000) for random in randoms], axis=0)
    yield f"Median decisions to clear: {plain:,.0f}, and {adjusted:,.0f} with the covariate"


PARTS = {
    part.__name__[1:]: part for part in (_coverage, _width, _guardrails, _segments, _covariate)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.parts:
        for line in PARTS[name](default_rng(options.seed).spawn(options.runs)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
