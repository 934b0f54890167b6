"""Training in the caller's own process, on the server's schedule."""

import math
from collections import deque

from service.core.bandit import Bandit
from service.core.decision import Context, Decision
from service.core.policies.contextual.models import Models
from service.core.policies.contextual.sample import Play, Sample, most_rows
from service.core.policies.contextual.training import train

_PAGE_ROWS = 2_000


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
        self._plays: list[Play] = []
        self._pages: deque[Sample] = deque()  # The newest first.

    def reward(
        self, decision: Decision, context: Context | None, value: float, arm: int | None = None
    ) -> None:
        """As `Bandit.reward`, with the context that the decision was made in."""
        bandit = self._bandit
        bandit.reward(decision, arm, value)
        slot = 0 if arm is None else decision.arms.index(arm)
        chances = decision.propensities if decision.source == "policy" else None
        propensity, score = chances[slot] if chances else math.nan, bandit.model.score(value)
        play = Play(decision.round, dict(context or {}), decision.arms[slot], score, propensity)
        self._plays.append(play)
        if len(self._plays) == _PAGE_ROWS:
            self._turn_page()
        models = bandit.statistic(Models)
        if models.is_due():
            pages = [Sample.of(self._plays), *self._pages]
            models.publish(train(bandit, pages, with_summary=self._with_summary))

    def _turn_page(self) -> None:
        page = Sample.of(self._plays)
        self._plays = []
        self._pages.appendleft(page)
        while (len(self._pages) - 1) * _PAGE_ROWS > most_rows(sum(page.contexts.widths().values())):
            self._pages.pop()
