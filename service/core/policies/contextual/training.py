"""One training, the same on a server and in process: from the log's newest plays to a model."""

from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from service.core.policies.contextual.arrays import Ints
from service.core.policies.contextual.fitting import Fit, fit
from service.core.policies.contextual.models import Models, Trained
from service.core.policies.contextual.predictor import Predictor
from service.core.policies.contextual.sample import Sample
from service.core.policies.contextual.summary import summarise
from service.core.policies.contextual.traits import arm_traits
from service.core.state import BanditState

_HALF_LIVES_KEPT = 12
_FEWEST_COMPARED, _MOST_COMPARED = 100, 1_000


def train(state: BanditState, pages: Iterable[Sample], *, with_summary: bool = True) -> Trained:
    """`pages` come newest first, and only as many as are needed are read."""
    oldest = state.round - _HALF_LIVES_KEPT * (state.half_life or np.inf)
    sample = Sample.newest(takewhile(lambda page: page.rounds[-1] > oldest, filter(len, pages)))
    if state.half_life:
        sample = sample.take(np.flatnonzero(sample.rounds > oldest))
    models = state.statistic(Models)
    trained = Trained(
        state.round,
        len(sample),
        [arm.usage.plays for arm in state.arms],
        [arm.evidence.lifetime.count for arm in state.arms],
        models.schedule.erasures,
        sample.contexts.described_rows(),
    )
    if not len(sample):
        return trained
    weights = np.exp2((sample.rounds - sample.rounds.max()) / (state.half_life or np.inf))
    traits = arm_traits(state.arm_features, len(state.arms))
    fitted = fit(sample, weights, traits, seed=len(sample))

    old, old_predictor = models.trained, models.predictor()
    # What was learned from contexts that have been erased stays until a new model does better.
    if old and old_predictor and trained.described_rows < old.described_rows / 2:
        fresh = np.flatnonzero(sample.rounds > old.round)
        if not _does_better(fitted, old_predictor, sample, fresh):
            return trained
    trained.predictor = fitted.predictor.dump()
    if with_summary:
        trained.summary = summarise(state, sample, fitted)
    return trained


def _does_better(new: Fit, old: Predictor, sample: Sample, fresh: Ints) -> bool:
    """Whether it clearly does, on the plays made since the old model was trained."""
    if len(fresh) < _FEWEST_COMPARED:
        return False
    fresh = fresh[-_MOST_COMPARED:]
    plays = sample.take(fresh)
    means = old.means(plays.contexts)
    column = np.minimum(np.searchsorted(old.arms, plays.arms), len(old.arms) - 1)
    expected = np.where(old.arms[column] == plays.arms, means[np.arange(len(fresh)), column], 0)
    misses = plays.scores - old.centre - old.scale * expected
    leads = np.square(misses) - np.square(new.residuals[fresh])
    return bool(leads.mean() > 2 * leads.std() / np.sqrt(len(leads)))
