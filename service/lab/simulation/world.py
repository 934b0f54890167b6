"""The arms that a policy plays against, and the regret that it runs up."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise, repeat
from operator import itemgetter
from typing import NamedTuple, cast

import numpy as np

from service.core.families.base import Floats
from service.lab.simulation.sources import Amounts, Scalable, Source, Step
from service.lab.simulation.traffic import BaseRate, Group, Subjects, Visitor

_CURVE_POINTS = 50
# What a run's random numbers are for. Each purpose has a stream of its own.
ARMS, POLICY, FEEDBACK, VISITORS, SECRET, METRICS = range(6)


class Change(NamedTuple):
    """After that round, the arm has `factor` times the mean that it began with."""

    round: int
    arm: int
    factor: float


@dataclass(frozen=True)
class World:
    """Arms, of which each of `rounds` rounds plays `plays`.

    A rested arm moves only when it is played, and a restless one in every round. `sign` is -1
    where values are costs. A play's mean is its arm's, times the factors of its latest change,
    the base rate, the slot and the subject. Those need `Scalable` arms.

    `metrics` has each arm's further values by name. `penalties` lower the arms' scores when a
    verdict is judged: by a priced cost, or infinitely for an arm that must not win.
    """

    arms: Sequence[Source]
    plays: int
    rounds: int
    restless: bool = False
    sign: float = 1.0
    base_rate: BaseRate | None = None
    slot_weights: Sequence[float] | None = None
    subjects: Subjects | None = None
    changes: Sequence[Change] = ()
    metrics: Sequence[Mapping[str, Amounts]] = ()
    penalties: Sequence[float] = ()

    @property
    def is_scaled(self) -> bool:
        differ = self.subjects and self.subjects.differ
        return bool(self.base_rate or self.slot_weights or self.changes or differ)

    @cached_property
    def groups(self) -> list[Group]:
        return (self.subjects or Subjects()).everyone()

    def checkpoints(self) -> list[int]:
        """The rounds at which regret is noted: enough for a linear or a logarithmic axis."""
        spaced = [space(1, self.rounds, _CURVE_POINTS) for space in (np.linspace, np.geomspace)]
        changes = {change.round for change in self.changes if change.round < self.rounds}
        return sorted({round(point) for points in spaced for point in points} | changes)

    def factors(self, round_: int, group: Group) -> Floats:
        """What each arm's own mean is multiplied by in that round, for subjects of that group."""
        factors = np.ones(len(self.arms))
        for change in sorted(self.changes):
            if change.round < round_:
                factors[change.arm] = change.factor
        return factors * group.factor

    def means(self, round_: int = 1) -> list[float]:
        """Each arm's mean in that round, over all subjects, at the run's average base rate."""
        rate = self.base_rate.mean(self.rounds) if self.base_rate else 1.0
        factors = sum(group.share * self.factors(round_, group) for group in self.groups)
        return list((rate * factors * np.array([arm.mean for arm in self.arms])).tolist())

    def are_best(self, arms: Sequence[int], round_: int = 1) -> bool:
        """Whether each of these arms is strictly better than every other."""
        scores = self._standing(round_)
        return bool(scores[list(arms)].min() > np.delete(scores, arms).max(initial=-np.inf))

    def loss(self, arms: Sequence[int], round_: int = 1) -> float:
        """What playing these arms loses, as a share of what the best would earn or cost."""
        scores = self._standing(round_)
        best, played = np.sort(scores)[-self.plays :].sum(), scores[list(arms)].sum()
        if played >= best:
            return 0.0
        # The share has no value if the best earn 0, or if one of these must not win.
        return float((best - played) / abs(best)) if best and played > -np.inf else 1.0

    def _standing(self, round_: int) -> Floats:
        return np.asarray(self.sign * np.array(self.means(round_)) - (self.penalties or 0.0))

    def episode(self, seed: int, run: int) -> "Episode":
        return (ScaledEpisode if self.is_scaled else Episode)(self, seed, run)


class Episode:
    """One run of a world. Every policy meets the same sequences for one `seed` and `run`.

    In each round call `visit`, and then `play` for each arm. Call `mark` after each of the
    world's checkpoints. `plays` counts each arm's plays so far, and `earned` adds up their values.
    `measured` adds up what `measure` gave, by name.
    """

    def __init__(self, world: World, seed: int, run: int) -> None:
        self._world, self._seed, self._run = world, seed, run
        self._sequences = [] if world.is_scaled else self._start()
        self._visitors: Iterator[Visitor] = repeat(Visitor())
        if world.subjects:
            self._visitors = world.subjects.visitors(self.generator(VISITORS))
        self._moved_in = [0] * len(world.arms)
        self._marks: list[float] = []
        self._scores = world.sign * np.array([arm.mean for arm in world.arms])
        self.plays = [0] * len(world.arms)
        self.earned = 0.0
        self.measured = Counter[str]()
        self._metric_generator = self.generator(METRICS)

    def generator(self, *purpose: int) -> np.random.Generator:
        key = (self._run, *purpose)
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))

    def policy_seed(self) -> int:
        return int(self.generator(POLICY).integers(2**63))

    def visit(self, round_: int) -> Visitor:
        """Begins that round, counting from 1."""
        return next(self._visitors)

    def play(self, arm: int, round_: int, slot: int = 0) -> Step:
        self.plays[arm] += 1
        if self._world.restless:
            unseen = round_ - self._moved_in[arm] - 1
            self._moved_in[arm] = round_
            step = next(islice(self._sequences[arm], unseen, None))
        else:
            step = next(self._sequences[arm])
        self.earned += step[1]
        return step

    def measure(self, arm: int) -> dict[str, float]:
        """One play's further values."""
        sources = self._world.metrics[arm].items()
        values = {name: source.draw(self._metric_generator, 1.0)[1] for name, source in sources}
        self.measured.update(values)
        return values

    def mark(self) -> None:
        if self._world.restless:
            self._marks.append(self.earned)
            return
        # Means are taken relative to the weakest of the best, so that large ones lose no digits.
        best = np.sort(self._scores)[-self._world.plays :]
        rounds = sum(self.plays) // self._world.plays
        gains = float((self._scores - best[0]) @ self.plays)
        self._marks.append(rounds * float((best - best[0]).sum()) - gains)

    def regret(self) -> Floats:
        """The regret at each checkpoint, once all are marked.

        Rested: the best means less the means played. Restless: what the arms with the best means
        earned on the same steps, less what was earned.
        """
        marks = np.array(self._marks)
        if not self._world.restless:
            return marks
        lengths = [end - start for start, end in pairwise([0, *self._world.checkpoints()])]
        sequences = self._start()
        earned = [
            [sum(map(itemgetter(1), islice(sequences[arm], length))) for length in lengths]
            for arm in np.argsort(self._scores)[-self._world.plays :]
        ]
        regret: Floats = self._world.sign * (np.sum(earned, axis=0).cumsum() - marks)
        return regret

    def _start(self) -> list[Iterator[Step]]:
        arms = enumerate(self._world.arms)
        return [arm.steps(self.generator(ARMS, position)) for position, arm in arms]


class ScaledEpisode(Episode):
    """A run in which means move. Regret is against the best allowed arms in their best slots."""

    def __init__(self, world: World, seed: int, run: int) -> None:
        super().__init__(world, seed, run)
        self._arms = cast(Sequence[Scalable], world.arms)
        self._generators = [self.generator(ARMS, arm) for arm in range(len(world.arms))]
        base_rate = world.base_rate or BaseRate(level=1.0, period_rounds=world.rounds)
        self._rates = base_rate.by_period(world.rounds).tolist()
        self._period_rounds = base_rate.period_rounds
        self._weights = list(world.slot_weights or [1.0] * world.plays)
        self._changed_after = {change.round for change in world.changes}
        self._by_group = [self._factors_and_losses(1, group) for group in world.groups]
        self._factors, self._losses = self._by_group[0]
        self._rate = self._factor = self._regret = 0.0

    def _factors_and_losses(
        self, round_: int, group: Group
    ) -> tuple[list[float], list[list[float]]]:
        """Each arm's factor, and the regret of playing it in each slot."""
        factors = self._world.factors(round_, group)
        scores = self._scores * factors
        best = np.sort(np.delete(scores, group.exclude))[-self._world.plays :]
        by_slot = best[np.argsort(self._weights).argsort()]
        return factors.tolist(), (np.array(self._weights) * (by_slot - scores[:, None])).tolist()

    def visit(self, round_: int) -> Visitor:
        if round_ - 1 in self._changed_after:
            self._by_group = [self._factors_and_losses(round_, each) for each in self._world.groups]
        visitor = next(self._visitors)
        self._factors, self._losses = self._by_group[visitor.group]
        self._rate = self._rates[(round_ - 1) // self._period_rounds]
        self._factor = self._rate * visitor.factor
        return visitor

    def play(self, arm: int, round_: int, slot: int = 0) -> Step:
        self.plays[arm] += 1
        self._regret += self._rate * self._losses[arm][slot]
        factor = self._factor * self._factors[arm] * self._weights[slot]
        step = self._arms[arm].draw(self._generators[arm], factor)
        self.earned += step[1]
        return step

    def mark(self) -> None:
        self._marks.append(self._regret)

    def regret(self) -> Floats:
        return np.array(self._marks)
