"""Each arm's chance of being among the best M, for those who draw from fixed weights."""

import numpy as np

from service.core.families.base import Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.thompson.posterior import Posterior, signed_divergences
from service.core.policies.thompson.refits import Refits
from service.core.state import BanditState

_STREAM = 2
_MOST_DRAWS, _LEAST_SAMPLES, _MOST_SAMPLES = 2**16, 16, 1024
# Each place below the best M counts for this much of the place above it. That hardly moves a
# chance, but says who is next when a leader is excluded or held to `max_share`.
_NEXT_PLACE, _MOST_PLACES = 1e-3, 80


def thompson_weights(state: BanditState, seed: int = 0) -> tuple[list[float], list[int]]:
    """The weights by arm position, and the active arms, best first. It changes nothing.

    The weights sum to about M, before shares, and a retired arm has none. An arm with no
    observation gets an even share, as it would by its turns. The chances are counted in a sample
    of draws that follows from `seed` and the state.
    """
    table, plays = ArmTable(), state.plays
    table.refresh(state)
    active = np.array([arm.usage.active for arm in state.arms])
    weights = active * (plays / max(state.active_arms, plays))
    observed = np.flatnonzero(table.open)
    unobserved = np.flatnonzero(active & (table.open == 0)).tolist()
    if len(observed) < plays:
        return weights.tolist(), observed.tolist() + unobserved

    ranked = np.argsort(-_draws(state, table, seed)[:, observed], axis=1)
    places = np.clip(np.arange(len(observed)) - plays + 1, 0, _MOST_PLACES)
    counted = np.bincount(ranked.ravel(), np.tile(_NEXT_PLACE**places, len(ranked)))
    weights[observed] = counted / len(ranked) * len(observed) / state.active_arms
    if state.model.slots:
        order = ranked[0]  # One draw, so that arms in doubt change slots.
    else:
        order = np.argsort(ranked.argsort(axis=1).sum(axis=0), kind="stable")
    return weights.tolist(), observed[order].tolist() + unobserved


def _draws(state: BanditState, table: ArmTable, seed: int) -> Floats:
    """Samples by arms."""
    fit = None if state.model.is_markov else state.statistic(Refits).fresh()
    bounds, means, observations = Posterior().beliefs(state, table, fit)
    samples = min(max(_MOST_DRAWS // len(means), _LEAST_SAMPLES), _MOST_SAMPLES)
    key = (_STREAM, state.round, int(state.observations))
    generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
    radii = signed_divergences(generator, (samples, len(means))) / observations
    draws = bounds(np.tile(means, samples), radii.ravel()).reshape(radii.shape)
    # Arms that tie, as before any amount is above 0, are ranked by chance.
    scale = float(np.abs(means[table.open > 0]).max()) or 1.0
    return draws + 1e-14 * scale * generator.random(radii.shape)
