"""Whatever has happened, an assessment has finite figures and a verdict."""

from dataclasses import replace

import numpy as np
import pytest

from service.core.analysis.sums import Setting
from service.core.assessment import Assessment
from service.core.families.iid import Exponential, Gaussian, Poisson
from service.core.model import Model
from service.core.observation import NO_STATE
from tests.support.verdicts import AMOUNT, COIN, Run

MODELS = [COIN, AMOUNT, Model(None), Model(Gaussian(1e-3)), Model(Poisson()), Model(Exponential())]


def history(seed):
    """Assessments along a random mixture of plays, imports, new arms and retirements."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    model = replace(pick(*MODELS), slots=pick(None, None, "learn", (1.0, 1e-3)))
    signed = model.learns_spread != model.amounts or isinstance(model.family, Gaussian)
    sizes = (0, 1) if model.rewards else (0, 1, 1e-9, 7, 1e12, *((-1e12, -3) if signed else ()))
    plays, half_life = 2 if model.slots else pick(1, 2), pick(None, None, 1, 40)
    bandit = Run(pick(model, model.minimizing()), 3, plays=plays, half_life=half_life).bandit
    for _ in range(8):
        active = [position for position, arm in enumerate(bandit.arms) if arm.usage.active]
        values, action = [pick(*sizes) for _ in range(pick(1, 3))], random.random()
        if action < 0.1:
            bandit.add_arms(pick(1, 40))
        elif action < 0.2 and len(active) > plays:
            bandit.set_active([pick(*active)], False)
        elif action < 0.35:
            for value in values * pick(1, 20):
                state = value if model.rewards else NO_STATE
                bandit.remember(pick(*active), state, bandit.model.score(value), NO_STATE)
        else:
            played, heard = random.permutation(active)[: plays + pick(0, 2)], pick(0, 0.5, 1, 1)
            for _ in range(pick(1, 10, 100, 1200 * (not heard))):
                decision = bandit.serve(random.permutation(played)[:plays].tolist())
                for arm in decision.arms:
                    if random.random() < heard:
                        bandit.reward(decision, arm, pick(*values))
        yield Assessment(bandit, Setting(frozen=pick((), (), active)))


@pytest.mark.parametrize("seed", range(15))
def test_figures_are_finite_and_consistent(seed):
    with np.errstate(divide="raise", invalid="raise"):
        for assessment in history(seed):
            estimates = assessment.estimates
            assert assessment.verdict.state == "open" or not assessment.undermining
            assert assessment.probabilities.sum() == pytest.approx(assessment.sums.plays)
            assert 0 <= (assessment.expected_loss or 0) < np.inf
            assert np.isfinite([*estimates.adjusted, *estimates.slot_weights]).all()
            for means, intervals in (
                (estimates.sums.arms.means, estimates.plain_intervals()),
                (estimates.adjusted, estimates.adjusted_intervals()),
            ):
                for mean, (low, high) in (
                    (m, i) for m, i in zip(means, intervals, strict=True) if i
                ):
                    slack = 1e-6 * abs(mean) + 1e-12
                    assert low - slack <= mean <= high + slack
