"""From the newest plays to a model, in a server's training process or the caller's own."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np

from service.core.bandit import Bandit
from service.core.decision import Context, Decision
from service.core.policies.budget import Spending
from service.core.policies.contextual.encoding import arm_traits
from service.core.policies.contextual.models import Models, Trained
from service.core.policies.contextual.predictor import CostModel, FittedModel, Predictor, fit
from service.core.policies.contextual.residuals import why_no_trees
from service.core.policies.contextual.sample import MOST_ROWS, Floats, Ints, Play, Sample
from service.core.policies.contextual.summary import summarise
from service.core.state import BanditState

_HALF_LIVES_KEPT = 12
_MOST_COST_ROWS, _PAGE_ROWS = 10_000, 2_000
_FEWEST_COMPARED, _MOST_COMPARED = 100, 1_000


def train(
    state: BanditState,
    pages: Iterable[Sample],
    cost_pages: Iterable[Sample] = (),
    *,
    with_summary: bool = True,
) -> Trained:
    """Pages come newest first, and only as many as are needed are read.

    `pages` hold the plays with a reward, and `cost_pages` those with a value of the priced metric.
    """
    models, (sample, weights) = state.statistic(Models), _newest(state, pages, MOST_ROWS)
    trained = Trained(
        state.round,
        len(sample),
        [arm.usage.plays for arm in state.arms],
        [arm.evidence.lifetime.count for arm in state.arms],
        models.schedule.erasures,
        sample.contexts.described_rows(),
        priced_metric=models.priced_metric(),
        why_no_trees=why_no_trees(),
    )
    if not len(sample):
        return trained
    traits = arm_traits(state.arm_features, len(state.arms))
    fitted = fit(sample, weights, traits, seed=len(sample))

    # What was learned from contexts that have been erased stays until a new model does better.
    old = models.trained
    if old and trained.described_rows < old.described_rows / 2 and (kept := models.predictor()):
        fresh = np.flatnonzero(sample.rounds > old.round)
        if not _does_better(fitted, kept, sample, fresh):
            return trained
    trained.predictor, cost_model = fitted.predictor.dump(), None
    if trained.priced_metric:
        costs, weights = _newest(state, cost_pages, _MOST_COST_ROWS)
        if len(costs):
            cost_model = CostModel.fit(costs, weights, traits, fitted.predictor)
            trained.cost_model = cost_model.dump()
    if with_summary:
        trained.summary = summarise(state, sample, fitted, cost_model)
    return trained


def _newest(state: BanditState, pages: Iterable[Sample], most: int) -> tuple[Sample, Floats]:
    """The plays to train on, and their weights."""
    half_life = state.half_life or np.inf
    oldest = state.round - _HALF_LIVES_KEPT * half_life
    recent = takewhile(lambda page: page.rounds[-1] > oldest, filter(len, pages))
    sample = Sample.newest(recent, most)
    if state.half_life:
        sample = sample.take(np.flatnonzero(sample.rounds > oldest))
    return sample, np.exp2((sample.rounds - sample.rounds.max(initial=0)) / half_life)


def _does_better(new: FittedModel, old: Predictor, sample: Sample, fresh: Ints) -> bool:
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


class Trainer:
    """Rewards a bandit whose policy is `Contextual`, and trains its next model when one is due.

    >>> from markov_bandit import Bernoulli, Contextual, Model
    >>> bandit = Bandit(Model(Bernoulli(), (0, 1)), Contextual(), arms=2)
    >>> trainer = Trainer(bandit)
    >>> for visit in range(100):
    ...     context = {"phone": visit % 2 == 1}
    ...     decision = bandit.decide(context=context)
    ...     trainer.reward(decision, context, value=decision.arms == [visit % 2])
    >>> bandit.decide(context={"phone": True}).arms, bandit.decide(context={"phone": False}).arms
    ([1], [0])
    """

    def __init__(self, bandit: Bandit, *, with_summary: bool = False) -> None:
        self._bandit, self._with_summary = bandit, with_summary
        self._rewards, self._costs = _Log(bandit.secret), _Log(bandit.secret)

    def reward(
        self, decision: Decision, context: Context | None, value: float, arm: int | None = None
    ) -> None:
        """As `Bandit.reward`, with the context that the decision was made in."""
        bandit = self._bandit
        bandit.reward(decision, arm, value)
        self._rewards.add(decision, context, arm, bandit.model.score(value))
        models = bandit.statistic(Models)
        if models.is_due():
            pages = self._rewards.pages(), self._costs.pages()
            models.publish(train(bandit, *pages, with_summary=self._with_summary))

    def pay(
        self, decision: Decision, context: Context | None, cost: float, arm: int | None = None
    ) -> None:
        """Reports what a play cost, under a price or a budget."""
        paid_for = decision.arms[0] if arm is None else arm
        self._bandit.statistic(Spending).hear(paid_for, decision.round, None, cost, False)
        self._costs.add(decision, context, arm, cost)


class _Log:
    """As many of the newest plays as a training can use."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._plays: list[Play] = []
        self._pages: deque[Sample] = deque()

    def add(
        self, decision: Decision, context: Context | None, arm: int | None, score: float
    ) -> None:
        slot = 0 if arm is None else decision.arms.index(arm)
        chances = decision.propensities if decision.source == "policy" else None
        chance = chances[slot] if chances else math.nan
        play = Play(decision.round, dict(context or {}), decision.arms[slot], score, chance)
        self._plays.append(play)
        if len(self._plays) == _PAGE_ROWS:
            self._pages.appendleft(Sample.of(self._plays, self._key))
            self._plays = []
            while (len(self._pages) - 1) * _PAGE_ROWS > self._pages[0].contexts.most_rows():
                self._pages.pop()

    def pages(self) -> Iterator[Sample]:
        yield Sample.of(self._plays, self._key)
        yield from self._pages
