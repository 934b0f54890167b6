"""Estimates a Markov model from a log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from service.core.families.base import Floats
from service.core.families.markov import MarkovFamily
from service.experiments.schemas.fields import MAX_STATES, MAX_TRANSITION_CELLS
from service.lab.errors import BadInput
from service.lab.fitting.likelihood import fit_generator, tilted
from service.lab.fitting.quality import Quality, assess
from service.lab.logs.log import DEFAULT_LAYOUT, Layout, Log, read_log

_DIGITS = 6


@dataclass(frozen=True, slots=True)
class Fit:
    """`model` is ready for `POST /v1/experiments`; its transitions are a typical arm's.

    `thetas` and `means` place each of `log.arms` in `family`.
    """

    log: Log
    model: dict[str, Any]
    family: MarkovFamily
    thetas: list[float]
    means: list[float]
    quality: Quality


def fit(log: Log | Path | str, layout: Layout = DEFAULT_LAYOUT) -> Fit:
    """Finds the likeliest shared generator, with one θ for each arm.

    Pooling the arms' transitions instead would mistake differences between arms for streaks.
    """
    if not isinstance(log, Log):
        log = read_log(log, layout)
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
    model = {
        "family": "markov",
        "states": [
            {"name": name, "reward": int(reward) if reward.is_integer() else reward}
            for name, reward in zip(log.states, log.rewards, strict=True)
        ],
        "transitions": transitions,
    }
    return Fit(
        log,
        model,
        MarkovFamily(transitions, rewards),
        ((thetas - typical) / width).tolist(),
        (lowest + width * (laws @ unit_rewards)).tolist(),
        assess(log, counts, chains),
    )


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
    if states > MAX_STATES:
        raise BadInput(
            f"{log.path}: {states:,} different states, and a Markov model has at most "
            f"{MAX_STATES}; group the values into a few levels"
        )
    if log.rewards[0] == log.rewards[-1]:
        raise BadInput(
            f"{log.path}: every play has the reward {log.rewards[0]:g}, so no arm can be better; "
            "a model needs two different rewards"
        )
    if arms * states**2 > MAX_TRANSITION_CELLS:
        raise BadInput(
            f"{log.path}: {arms:,} arms × {states}² states is above the limit of "
            f"{MAX_TRANSITION_CELLS:,}; use fewer states or a sample of the arms"
        )


def _typical_mean(log: Log, unit_rewards: Floats) -> float:
    """The mean of all plays, which is strictly between 0 and 1 because both were seen."""
    return float(unit_rewards[np.concatenate(list(map(log.chain, range(len(log.arms)))))].mean())


def _rounded(chain: Floats) -> list[list[float]]:
    """Six significant digits, with each row's largest entry making its sum 1."""
    rows = [[float(f"{max(entry, 1e-30):.{_DIGITS}g}") for entry in row] for row in chain.tolist()]
    for row in rows:
        largest = row.index(max(row))
        row[largest] = round(1 - (sum(row) - row[largest]), 12)
    return rows
