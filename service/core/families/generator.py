"""Checks on the matrix and rewards that generate a Markov family."""

import numpy as np
from numpy.typing import ArrayLike

from service.core.errors import InvalidModel
from service.core.families.base import Floats
from service.core.families.chains import reachable

MAX_STATES = 64
ROW_SUM_TOLERANCE = 0.02
_SMALLEST = 1e-100


def checked_rewards(rewards: ArrayLike) -> Floats:
    values = _numbers(rewards, "rewards must be a list of numbers, one for each state")
    if values.ndim != 1 or not 2 <= len(values) <= MAX_STATES:
        raise InvalidModel(f"a Markov model needs 2 to {MAX_STATES} states, each with one reward")
    if not (np.abs(values) <= 1 / _SMALLEST).all():
        raise InvalidModel(f"rewards must be finite, and at most {1 / _SMALLEST:g} in magnitude")
    if np.ptp(values) < _SMALLEST:
        raise InvalidModel("rewards are constant, so no arm can be better; give two that differ")
    return values


def stochastic_matrix(transitions: ArrayLike, states: int) -> Floats:
    """A matrix whose rows sum to 1. Messages count rows and states from 1."""
    shape = f"transitions must be {states} rows of {states} numbers, one for each state"
    matrix = _numbers(transitions, shape)
    if matrix.shape != (states, states):
        raise InvalidModel(shape)
    for number, row in enumerate(matrix, start=1):
        if not (np.isfinite(row) & (row >= 0)).all():
            raise InvalidModel(f"row {number} of transitions has a negative or non-finite entry")
        if ((row > 0) & (row < _SMALLEST)).any():
            raise InvalidModel(
                f"row {number} of transitions has an entry below {_SMALLEST:g}; write it as 0"
            )
        total = sum(row.tolist())
        if abs(total - 1) > ROW_SUM_TOLERANCE + 1e-12:
            raise InvalidModel(
                f"row {number} of transitions sums to {total:g}; "
                f"each row must sum to 1, within {ROW_SUM_TOLERANCE}"
            )
        row /= total
    return matrix


def checked_transitions(transitions: ArrayLike, states: int) -> Floats:
    """A stochastic matrix that is also irreducible."""
    matrix = stochastic_matrix(transitions, states)
    cut_off = np.argwhere(~(reachable(matrix > 0) | np.eye(states, dtype=bool))) + 1
    if len(cut_off):
        source, target = cut_off[0]
        raise InvalidModel(
            f"transitions are reducible: the state of row {source} never leads to that of row "
            f"{target}; give every state some way to reach every other"
        )
    return matrix


def doeblin_warnings(transitions: Floats, rewards: Floats) -> list[str]:
    """The paper's condition on the states of lowest reward, and on those of highest."""
    failing = [
        name
        for name, reward in (("lowest", rewards.min()), ("highest", rewards.max()))
        if not _is_doeblin(transitions, np.flatnonzero(rewards == reward).tolist())
    ]
    if not failing:
        return []
    return [
        f"The transitions fail the Doeblin condition at the {' and the '.join(failing)} reward: "
        "the states with that reward must lead to each other directly, and every other state to "
        "one of them in one step. The model works, but the finite-time regret theorem does not "
        "cover it."
    ]


def _is_doeblin(transitions: Floats, chosen: list[int]) -> bool:
    into_chosen = transitions[:, chosen] > 0
    return bool(into_chosen.any(axis=1).all() and reachable(into_chosen[chosen]).all())


def _numbers(values: ArrayLike, complaint: str) -> Floats:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InvalidModel(complaint) from None
