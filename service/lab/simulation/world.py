"""The arms that a policy plays against, and the regret that it runs up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from operator import itemgetter

import numpy as np

from service.core.families.base import Floats
from service.lab.simulation.sources import Source, Step

_CURVE_POINTS = 50


@dataclass(frozen=True)
class World:
    """Arms, of which each of `rounds` rounds plays `plays`.

    A rested arm moves only when it is played, and a restless one in every round.
    """

    arms: Sequence[Source]
    plays: int
    rounds: int
    restless: bool = False

    def checkpoints(self) -> list[int]:
        """The rounds at which regret is noted: enough for a linear or a logarithmic axis."""
        spaced = [space(1, self.rounds, _CURVE_POINTS) for space in (np.linspace, np.geomspace)]
        return sorted({round(point) for points in spaced for point in points})


class Episode:
    """One run of a world. Every policy meets the same sequences for one `seed` and `run`.

    Call `play` for each arm of each round, and `mark` after each of the world's checkpoints.
    `plays` counts each arm's plays so far.
    """

    def __init__(self, world: World, seed: int, run: int) -> None:
        self._world, self._seed, self._run = world, seed, run
        self._sequences = self._start()
        self._moved_in = [0] * len(world.arms)
        self._earned = 0.0
        self._marks: list[float] = []
        self._means = np.array([arm.mean for arm in world.arms])
        self.plays = [0] * len(world.arms)

    def generator(self, *purpose: int) -> np.random.Generator:
        """Random numbers of this run, independent for each purpose. Those from 0 are the arms'."""
        key = (self._run, *purpose)
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))

    def policy_seed(self) -> int:
        return int(self.generator(1).integers(2**63))

    def play(self, arm: int, round_: int) -> Step:
        """What the arm shows in that round, counting from 1."""
        self.plays[arm] += 1
        if not self._world.restless:
            return next(self._sequences[arm])
        unseen = round_ - self._moved_in[arm] - 1
        self._moved_in[arm] = round_
        step = next(islice(self._sequences[arm], unseen, None))
        self._earned += step[1]
        return step

    def mark(self) -> None:
        if self._world.restless:
            self._marks.append(self._earned)
            return
        # As gaps to the weakest of the best, so that large means lose no digits.
        best = np.sort(self._means)[-self._world.plays :]
        rounds = sum(self.plays) // self._world.plays
        gains = float((self._means - best[0]) @ self.plays)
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
            for arm in np.argsort(self._means)[-self._world.plays :]
        ]
        regret: Floats = np.sum(earned, axis=0).cumsum() - marks
        return regret

    def _start(self) -> list[Iterator[Step]]:
        arms = enumerate(self._world.arms)
        return [arm.steps(self.generator(0, position)) for position, arm in arms]
