"""The arms that a policy plays against, and the regret that it runs up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, repeat
from operator import itemgetter
from typing import cast

import numpy as np

from service.core.families.base import Floats
from service.lab.simulation.sources import Scalable, Source, Step
from service.lab.simulation.traffic import BaseRate, Subjects, Visitor

_CURVE_POINTS = 50
# What a run's random numbers are for. Each purpose has a stream of its own.
ARMS, POLICY, FEEDBACK, VISITORS, SECRET = range(5)


@dataclass(frozen=True)
class World:
    """Arms, of which each of `rounds` rounds plays `plays`.

    A rested arm moves only when it is played, and a restless one in every round. `sign` is -1
    where values are costs. A play's mean is its arm's, times the base rate, the slot's weight
    and the subject's factor; those three need `Scalable` arms.
    """

    arms: Sequence[Source]
    plays: int
    rounds: int
    restless: bool = False
    sign: float = 1.0
    base_rate: BaseRate | None = None
    slot_weights: Sequence[float] | None = None
    subjects: Subjects | None = None

    @property
    def is_scaled(self) -> bool:
        return bool(self.base_rate or self.slot_weights or (self.subjects and self.subjects.differ))

    def checkpoints(self) -> list[int]:
        """The rounds at which regret is noted: enough for a linear or a logarithmic axis."""
        spaced = [space(1, self.rounds, _CURVE_POINTS) for space in (np.linspace, np.geomspace)]
        return sorted({round(point) for points in spaced for point in points})

    def means(self) -> list[float]:
        """Each arm's mean over the whole run, in a slot of weight 1."""
        rate = self.base_rate.mean(self.rounds) if self.base_rate else 1.0
        return [rate * arm.mean for arm in self.arms]

    def are_best(self, arms: Sequence[int]) -> bool:
        """Whether each of these arms is strictly better than every other."""
        scores = self.sign * np.array(self.means())
        return bool(scores[list(arms)].min() > np.delete(scores, arms).max(initial=-np.inf))

    def episode(self, seed: int, run: int) -> "Episode":
        return (ScaledEpisode if self.is_scaled else Episode)(self, seed, run)


class Episode:
    """One run of a world. Every policy meets the same sequences for one `seed` and `run`.

    In each round call `visit`, and then `play` for each arm. Call `mark` after each of the
    world's checkpoints. `plays` counts each arm's plays so far, and `earned` adds up their values.
    """

    def __init__(self, world: World, seed: int, run: int) -> None:
        self._world, self._seed, self._run = world, seed, run
        self._sequences = [] if world.is_scaled else self._start()
        self._visitors: Iterator[Visitor] = repeat((None, 1.0))
        if world.subjects:
            self._visitors = world.subjects.visitors(self.generator(VISITORS))
        self._moved_in = [0] * len(world.arms)
        self._marks: list[float] = []
        self._scores = world.sign * np.array([arm.mean for arm in world.arms])
        self.plays = [0] * len(world.arms)
        self.earned = 0.0

    def generator(self, *purpose: int) -> np.random.Generator:
        key = (self._run, *purpose)
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))

    def policy_seed(self) -> int:
        return int(self.generator(POLICY).integers(2**63))

    def visit(self, round_: int) -> str | None:
        """Begins that round, counting from 1, and returns its subject."""
        return next(self._visitors)[0]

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
    """A run in which means move. Regret is against the best arms in their best slots."""

    def __init__(self, world: World, seed: int, run: int) -> None:
        super().__init__(world, seed, run)
        self._arms = cast(Sequence[Scalable], world.arms)
        self._generators = [self.generator(ARMS, arm) for arm in range(len(world.arms))]
        base_rate = world.base_rate or BaseRate(level=1.0, period_rounds=world.rounds)
        self._rates = base_rate.by_period(world.rounds).tolist()
        self._period_rounds = base_rate.period_rounds
        self._weights = list(world.slot_weights or [1.0] * world.plays)
        best = np.sort(self._scores)[-world.plays :][np.argsort(self._weights).argsort()]
        self._losses = (np.array(self._weights) * (best - self._scores[:, None])).tolist()
        self._rate = self._factor = self._regret = 0.0

    def visit(self, round_: int) -> str | None:
        subject, factor = next(self._visitors)
        self._rate = self._rates[(round_ - 1) // self._period_rounds]
        self._factor = self._rate * factor
        return subject

    def play(self, arm: int, round_: int, slot: int = 0) -> Step:
        self.plays[arm] += 1
        self._regret += self._rate * self._losses[arm][slot]
        step = self._arms[arm].draw(self._generators[arm], self._factor * self._weights[slot])
        self.earned += step[1]
        return step

    def mark(self) -> None:
        self._marks.append(self._regret)

    def regret(self) -> Floats:
        return np.array(self._marks)
