"""How well a fitted model describes its log."""

import math
from dataclasses import dataclass

import numpy as np

from service.core.families.base import Floats
from service.core.families.chains import log_likelihoods, rival_log_likelihoods, streak_factors
from service.lab.logs.log import Log
from service.lab.logs.plays import Indices

_BEYOND_DOUBT = math.log(1000)
_WORTH_SAYING = 0.01  # The share of the model's log-loss that a rival must save.
_BLOCKS = 20
_STREAKS_IN_A_BLOCK = 5
_FEW_SWITCHES = 10
_NOTABLE_BIAS = 0.03


@dataclass(frozen=True, slots=True)
class ArmQuality:
    """A streak factor is how many plays tell as much about the mean as one independent play.

    The model's follows from the arm's θ, and the own one from its transitions alone. The
    observed one comes from the means of long blocks, if the arm has enough plays for them.
    """

    name: str
    plays: int
    mean: float
    switches: int
    model_streak_factor: float
    own_streak_factor: float
    observed_streak_factor: float | None


@dataclass(frozen=True, slots=True)
class Quality:
    """`bits` is the log-loss a play of each rival description, by name; lower is better.

    `excess_variance` is how many times more block means vary than first-order chains predict.
    `short_arms` says that the arms are so short that the model overstates divergences.
    """

    arms: list[ArmQuality]
    bits: dict[str, float]
    streaky: bool
    arms_differ: bool
    longer_memory: bool
    excess_variance: float | None
    too_short: bool
    never_left: list[str]
    unseen_transitions: int
    short_arms: bool = False


def assess(log: Log, counts: Floats, chains: Floats) -> Quality:
    """`counts` and `chains` hold each arm's transitions and its fitted member."""
    rewards = np.array(log.rewards)
    rewards = (rewards - rewards.min()) / np.ptp(rewards)
    own_chains = _normalised(counts + 1e-6 * chains)
    arrivals = np.broadcast_to(_normalised(counts.sum(axis=1))[:, None, :], counts.shape)
    model = float(log_likelihoods(counts, chains).sum())
    independent = float(log_likelihoods(counts, arrivals).sum())
    own = float(rival_log_likelihoods(counts, chains).sum())
    second_order_gain = _second_order_gain(log)
    switches = np.einsum("nxy,xy->n", counts, 1 - np.eye(len(rewards)))
    factors = zip(streak_factors(chains, rewards), streak_factors(own_chains, rewards), strict=True)
    arms = [
        _describe_arm(log, arm, int(switches[arm]), float(by_model), float(by_own))
        for arm, (by_model, by_own) in enumerate(factors)
    ]
    excess_variance, varies_too_much = _excess_variance(arms)
    matters = max(_BEYOND_DOUBT, -_WORTH_SAYING * model)
    likelihoods = {
        "independent rewards": independent,
        "this model": model,
        "a chain for each arm": own,
        "memory of two plays": own + second_order_gain,
    }
    pooled = counts.sum(axis=0)
    return Quality(
        arms,
        {name: abs(value) / math.log(2) / pooled.sum() for name, value in likelihoods.items()},
        streaky=model - independent > max(matters, len(rewards) ** 2),
        arms_differ=own - model > matters,
        longer_memory=second_order_gain > matters or varies_too_much,
        excess_variance=excess_variance,
        too_short=bool(np.median(switches) < _FEW_SWITCHES),
        never_left=[
            name
            for state, name in enumerate(log.states)
            if pooled[state].sum() == pooled[state, state]
        ],
        unseen_transitions=int((pooled == 0).sum()),
        short_arms=_short_arm_bias(arms) > _NOTABLE_BIAS,
    )


def _short_arm_bias(arms: list[ArmQuality]) -> float:
    """Roughly the share by which divergences come out too large.

    Each arm's θ is fitted to its own plays, so it absorbs part of their streaks: about one
    independent play's worth for each arm (Nickell's bias). More arms do not reduce it.
    """
    # An arm that seldom switches says little, even where its fitted chain is not sticky.
    worth = (min(arm.plays / max(arm.model_streak_factor, 1.0), 2 * arm.switches) for arm in arms)
    return len(arms) / max(sum(worth), 1.0)


def _normalised(counts: Floats) -> Floats:
    padded = counts + 1e-100
    return np.asarray(padded / padded.sum(axis=-1, keepdims=True))


def _second_order_gain(log: Log) -> float:
    """How much likelier the plays become when the state before the last may matter too."""
    states, gain = len(log.states), 0.0
    for runs in log.sequences:
        cells = np.concatenate([(run[1:-1] * states + run[:-2]) * states + run[2:] for run in runs])
        # By last state, the one before it, and the next.
        triples = np.bincount(cells, minlength=states**3).reshape(states, states, states)
        counts = triples.astype(float)
        first_order = np.broadcast_to(_normalised(counts.sum(axis=1, keepdims=True)), counts.shape)
        rival = rival_log_likelihoods(counts, first_order)
        gain += float((rival - log_likelihoods(counts, first_order)).sum())
    return gain


def _describe_arm(log: Log, arm: int, switches: int, by_model: float, by_own: float) -> ArmQuality:
    values = np.array(log.rewards)[log.chain(arm)]
    longest: Indices = max(log.sequences[arm], key=len)
    observed = _block_streak_factor(np.array(log.rewards)[longest], by_own)
    mean = float(values.mean())
    return ArmQuality(log.arms[arm], len(values), mean, switches, by_model, by_own, observed)


def _block_streak_factor(values: Floats, expected: float) -> float | None:
    length = len(values) // _BLOCKS
    if length < _STREAKS_IN_A_BLOCK * max(expected, 1.0) or not np.ptp(values):
        return None
    blocks = values[: length * _BLOCKS].reshape(_BLOCKS, length).mean(axis=1)
    return float(length * blocks.var(ddof=1) / values.var())


def _excess_variance(arms: list[ArmQuality]) -> tuple[float | None, bool]:
    """The geometric mean over arms, and whether it is too far above 1 for chance."""
    logs = [
        math.log(max(arm.observed_streak_factor, 1.0) / max(arm.own_streak_factor, 1.0))
        for arm in arms
        if arm.observed_streak_factor is not None
    ]
    if not logs:
        return None, False
    standard_error = math.sqrt(2 / (_BLOCKS - 1) / len(logs))
    average = sum(logs) / len(logs)
    return math.exp(average), average > max(3 * standard_error, math.log(1.5))
