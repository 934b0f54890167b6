"""Vowpal Wabbit and LinUCB on a labelled table. Both are given features scaled on all of it."""

import random
from importlib import import_module

import numpy as np

from service.core.decision import Context
from service.lab.replaying.labelled import LabelledTable


class Standardiser:
    """Numbers as z-scores and categories as flags, by position in one vector."""

    def __init__(self, table: LabelledTable) -> None:
        self.places: dict[object, int] = {"constant": 0}
        self._scales: dict[str, tuple[float, float]] = {}
        for name in table.contexts[0]:
            values = [context[name] for context in table.contexts]
            if numbers := [value for value in values if isinstance(value, float)]:
                self._scales[name] = float(np.mean(numbers)), float(np.std(numbers)) or 1.0
                self.places[name] = len(self.places)
            for value in dict.fromkeys(value for value in values if isinstance(value, str)):
                self.places[name, value] = len(self.places)

    def __call__(self, context: Context) -> dict[int, float]:
        vector = {0: 1.0}
        for name, value in context.items():
            if isinstance(value, str):
                vector[self.places[name, value]] = 1.0
            elif isinstance(value, float):
                mean, spread = self._scales[name]
                vector[self.places[name]] = (value - mean) / spread
        return vector


class VowpalWabbit:
    """SquareCB, with every feature crossed with the arm."""

    SETTINGS = (10.0, 100.0, 1000.0)

    def __init__(self, table: LabelledTable, gamma_scale: float) -> None:
        options = f"--cb_explore_adf --squarecb --gamma_scale {gamma_scale} -q ua"
        self._workspace = import_module("vowpalwabbit").Workspace(options, quiet=True)
        self._encode, self._arms = Standardiser(table), range(len(table.arms))
        self._choices = random.Random(0).choices

    def decide(self, context: Context) -> int:
        features = " ".join(f"f{at}:{value:.5f}" for at, value in self._encode(context).items())
        self._lines = [f"shared |u {features}", *(f"|a arm{arm}" for arm in self._arms)]
        chances = self._workspace.predict(self._lines)
        (self._arm,) = self._choices(self._arms, chances)
        self._chance = chances[self._arm]
        return self._arm

    def reward(self, round_: int, value: float) -> None:
        self._lines[1 + self._arm] = f"0:{-value}:{self._chance} |a arm{self._arm}"
        self._workspace.learn(self._lines)


class LinUCB:
    """A ridge regression for each arm, and a bonus of `alpha` standard errors."""

    SETTINGS = (0.1, 0.3, 1.0)

    def __init__(self, table: LabelledTable, alpha: float) -> None:
        self._encode, self._alpha = Standardiser(table), alpha
        arms, width = len(table.arms), len(self._encode.places)
        self._inverses, self._sums = np.tile(np.eye(width), (arms, 1, 1)), np.zeros((arms, width))

    def decide(self, context: Context) -> int:
        sparse, self._x = self._encode(context), np.zeros(self._sums.shape[1])
        self._x[list(sparse)] = list(sparse.values())
        self._leverage = self._inverses @ self._x
        bonuses = self._alpha * np.sqrt(self._leverage @ self._x)
        self._arm = int(np.argmax(np.vecdot(self._leverage, self._sums) + bonuses))
        return self._arm

    def reward(self, round_: int, value: float) -> None:
        along = self._leverage[self._arm]
        self._inverses[self._arm] -= np.outer(along, along) / (1 + along @ self._x)
        self._sums[self._arm] += value * self._x
