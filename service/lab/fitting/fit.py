"""Estimates a Markov model from a log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from service.core.families.base import Floats
from service.core.families.markov import MarkovFamily
from service.experiments.schemas.fields import MAX_STATES, MAX_TRANSITION_CELLS
from service.lab.errors import BadInput
from service.lab.fitting.level_choices import LevelChoices, compare_levels
from service.lab.fitting.likelihood import fit_generator, tilted
from service.lab.fitting.quality import Quality, assess
from service.lab.logs.log import Log
from service.lab.logs.plays import DEFAULT_LAYOUT, Layout
from service.lab.logs.reading import read_log

_DIGITS = 6


@dataclass(frozen=True, slots=True)
class Fit:
    """`model` is ready for `POST /v1/experiments`; its transitions are a typical arm's.

    `thetas` and `means` place each of `log.arms` in `family`. `level_choices` compares numbers
    of levels, if the log was grouped into levels. `warnings` are about the log itself.
    """

    log: Log
    model: dict[str, Any]
    family: MarkovFamily
    thetas: list[float]
    means: list[float]
    quality: Quality
    level_choices: LevelChoices | None = None

    @property
    def warnings(self) -> list[str]:
        return self.log.warnings


def fit(log: Log | Path | str, layout: Layout = DEFAULT_LAYOUT) -> Fit:
    """Finds the likeliest shared generator, with one θ for each arm.

    Pooling the arms' transitions instead would mistake differences between arms for streaks.
    """
    if not isinstance(log, Log):
        log = read_log(log, layout)
    elif layout.levels is not None:
        log = (log.measured or log).grouped(layout.levels)
    _check_size(log)
    counts = transition_counts(log)
    if not counts.any():
        raise BadInput(f"{log.path}: no arm has two plays in a row, so there is no transition")
    rewards = np.array(log.rewards)
    lowest, width = rewards.min(), np.ptp(rewards)
    unit_rewards = (rewards - lowest) / width
    generator, thetas = fit_generator(counts, unit_rewards)
    chains, laws = tilted(generator, unit_rewards, thetas)
    fitted = MarkovFamily(generator, unit_rewards)
    typical = fitted.theta(_typical_mean(log, unit_rewards))
    transitions = _rounded(fitted.member(typical))
    return Fit(
        log,
        {"family": "markov", "states": _states(log), "transitions": transitions},
        MarkovFamily(transitions, rewards),
        ((thetas - typical) / width).tolist(),
        (lowest + width * (laws @ unit_rewards)).tolist(),
        assess(log, counts, chains),
        compare_levels(log.measured, len(log.states), layout.minimize) if log.measured else None,
    )


def _states(log: Log) -> list[dict[str, Any]]:
    def plain(number: float) -> float:
        return int(number) if number.is_integer() else number

    states: list[dict[str, Any]] = [
        {"name": name, "reward": plain(reward)}
        for name, reward in zip(log.states, log.rewards, strict=True)
    ]
    for state, bound in zip(states, log.up_to, strict=False):
        state["up_to"] = plain(bound)
    return states


def transition_counts(log: Log) -> Floats:
    """One matrix for each arm, from adjacent plays only."""
    states = len(log.states)
    cells = [
        np.concatenate([run[:-1] * states + run[1:] for run in runs]) for runs in log.sequences
    ]
    counts = [np.bincount(arm_cells, minlength=states**2) for arm_cells in cells]
    return np.array(counts, dtype=float).reshape(-1, states, states)


def _check_size(log: Log) -> None:
    arms, states = len(log.arms), len(log.states)
    seen = np.array(log.rewards)[log.visits() > 0]
    if not np.ptp(seen):
        raise BadInput(
            f"{log.path}: every play has the reward {seen[0]:g}, so no arm can be better; "
            "a model needs two different rewards"
        )
    if states > MAX_STATES:
        levels = compare_levels(log, 2, minimize=False).suggested
        raise BadInput(
            f"{log.path}: {states:,} different states, and a Markov model has at most "
            f"{MAX_STATES}; group the values with --levels {levels}, "
            "and add --minimize if lower is better"
        )
    if arms * states**2 > MAX_TRANSITION_CELLS:
        raise BadInput(
            f"{log.path}: {arms:,} arms × {states}² states is above the limit of "
            f"{MAX_TRANSITION_CELLS:,}; use fewer states or a sample of the arms"
        )


def _typical_mean(log: Log, unit_rewards: Floats) -> float:
    """The mean of all plays, which is strictly between 0 and 1 because both were seen."""
    return float(np.average(unit_rewards, weights=log.visits()))


def _rounded(chain: Floats) -> list[list[float]]:
    """Six significant digits, with each row's largest entry making its sum 1."""
    rows = [[float(f"{max(entry, 1e-30):.{_DIGITS}g}") for entry in row] for row in chain.tolist()]
    for row in rows:
        largest = row.index(max(row))
        row[largest] = round(1 - (sum(row) - row[largest]), 12)
    return rows
