import numpy as np
import pytest
from scipy.signal import lfilter

from service.core.bandit import Bandit
from service.core.model import Model
from service.core.observation import NO_STATE, Observation
from service.core.policies.restless.forecasts import Drifting
from service.core.policies.restless.policy import Restless
from service.core.statistics.drift import Drift


def autoregression(rng, correlation, shape):
    """With a variance of 1."""
    return lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], rng.normal(size=shape))


@pytest.mark.parametrize(
    ("correlation", "drift", "low", "high"),
    [(0, 0, -0.3, 0.3), (0.8, 0, -0.3, 0.3), (0.5, 0.7, 0.6, 1.4)],
)
def test_the_recent_mean_is_borne_out_only_where_the_mean_drifts(correlation, drift, low, high):
    rng, sums, before = np.random.default_rng(0), Drift(), None
    values = autoregression(rng, correlation, 10_000) + drift * autoregression(rng, 0.99, 10_000)
    for round_, value in enumerate(values.tolist(), 1):
        observation = Observation(round_, round_, NO_STATE, 50 + value)
        sums.add(observation, before, 1.0)
        before = observation
    assert low < sums.products / sums.squares < high


@pytest.mark.slow
def test_late_rewards_are_worth_more_for_following_the_drift(monkeypatch):
    rng, delay = np.random.default_rng(0), 15
    levels = 0.7 * autoregression(rng, 0.995, (5, 2500))
    values = levels + autoregression(rng, 0.8, levels.shape)

    def mean_level_played():
        bandit, decisions = Bandit(Model(None), Restless(0), 5), []
        for step in range(levels.shape[1]):
            decisions.append(bandit.decide())
            if step >= delay:
                late = decisions[step - delay]
                bandit.reward(late, value=float(values[late.arms[0], step - delay]))
        return np.mean([levels[each.arms[0], each.round - 1] for each in decisions])

    following = mean_level_played()
    monkeypatch.setattr(Drifting, "shifted", lambda self, state, means: means)
    assert following > mean_level_played() + 0.03
