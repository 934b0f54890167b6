import random
from types import SimpleNamespace

import numpy as np
import pytest

from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import NO_STATE, Observation, ObservationOrder
from service.core.policies.restless.forecasts import Forecasts
from service.core.policies.restless.policy import Restless, _whittle_premium
from tests.support.chains import two_states
from tests.support.evidence import restarted

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

COIN = (0.0, 1.0)
LEARNED = Model(None, COIN)
THREE = (0.0, 0.5, 1.0)
CYCLE = np.array([[0.02, 0.96, 0.02], [0.02, 0.02, 0.96], [0.96, 0.02, 0.02]])
MODELS = {
    "learned": LEARNED,
    "falling rewards": Model(None, (5.0, -3.0)),
    "given": Model(MarkovFamily(two_states(0.1, 0.1), COIN), COIN),
    "given cycle": Model(MarkovFamily(CYCLE, THREE), THREE),
    "tied states": Model(None, (1e12, -1e12, 0.0, 0.0)),
    "many states": Model(None, tuple(map(float, range(12)))),
    "bernoulli": Model(Bernoulli(), COIN),
    "gaussian": Model(Gaussian(2.0)),
    "poisson": Model(Poisson()),
    "exponential": Model(Exponential()),
    "amount": Model(None, amounts=True),
    "learned sigma": Model(None),
}


def walks(chains, rounds, seed=0):
    rng = random.Random(seed)
    paths = []
    for chain in chains:
        states, path = range(len(chain)), [rng.randrange(len(chain))]
        while len(path) < rounds:
            path += rng.choices(states, chain[path[-1]])
        paths.append(path)
    return paths


def played(model, paths, delay=0):
    """The bandit after meeting arms that move in every round, and the arm of each round."""
    bandit, sent = Bandit(model, Restless(0), len(paths)), []
    for step in range(len(paths[0])):
        decision = bandit.decide()
        seen = paths[decision.arms[0]][step]
        state, value = (seen, model.rewards[seen]) if model.rewards else (NO_STATE, seen)
        observation = Observation(decision.round, decision.play_numbers[0], state, value)
        sent.append((decision.arms[0], observation))
        if step >= delay:
            bandit.observe(*sent[step - delay])
    return bandit, sent


def earnings(model, paths, delay=0):
    """The mean reward of the second half."""
    sent = played(model, paths, delay)[1]
    return np.mean([observation.value for _, observation in sent[len(sent) // 2 :]])


@pytest.mark.parametrize("name", ["learned", "given", "bernoulli"])
def test_it_nears_the_optimum_on_like_sticky_arms(name):
    # Staying until a 0 and then taking the arm left longest ago is optimal here. A fresh arm is
    # good half the time and then lasts 10 rounds, which earns 5/6; a fixed arm earns 1/2.
    assert earnings(MODELS[name], walks([two_states(0.1, 0.1)] * 8, 2000)) > 0.78


def test_it_leaves_an_alternating_arm_after_a_success():
    assert earnings(LEARNED, walks([two_states(0.9, 0.9)] * 3, 1500)) > 0.7


@pytest.mark.parametrize("model", [Model(None, THREE), MODELS["given cycle"]])
def test_it_plays_the_state_that_leads_to_the_best_one(model):
    # A correlation alone earns about 0.6, and a player who knows the matrix about 0.8.
    assert earnings(model, walks([CYCLE] * 6, 1500)) > 0.68


def test_it_finds_which_arm_is_sticky_and_looks_at_it_despite_a_lower_mean():
    # The coin earns 0.6, and the sticky arm 0.4, but nearly 1 while it is up.
    chains = [two_states(0.6, 0.4), two_states(0.02, 0.03)]
    assert earnings(LEARNED, walks(chains, 4000)) > 0.66


def test_it_averages_noisy_readings_of_a_drifting_level():
    rng = np.random.default_rng(0)
    levels = np.repeat(rng.choice([-0.5, 0.5], size=(6, 30)), 100, axis=1)
    paths = (levels + rng.normal(size=levels.shape)).tolist()
    sent = played(Model(Gaussian(1.0)), paths)[1]
    assert np.mean([levels[arm, seen.round - 1] for arm, seen in sent[1500:]]) > 0.25


def test_late_rewards_still_help_while_the_chain_remembers_them():
    assert earnings(LEARNED, walks([two_states(0.02, 0.02)] * 6, 3000), delay=5) > 0.68


@pytest.mark.parametrize("name", ["learned", "given"])
@pytest.mark.parametrize("delay", [0, 50])
def test_it_settles_on_the_best_of_uncorrelated_arms(name, delay):
    chains = [two_states(mean, 1 - mean) for mean in (0.3, 0.4, 0.6, 0.2)]
    sent = played(MODELS[name], walks(chains, 1500), delay)[1]
    assert sum(arm == 2 for arm, _ in sent[-500:]) > 450


def test_the_stationary_mean_is_not_misled_by_playing_arms_while_they_are_good():
    bandit, _ = played(LEARNED, walks([two_states(0.1, 0.1)] * 4, 4000))
    bandit.reindex()
    forecasts = Forecasts(bandit)
    forecasts.refresh(bandit)
    assert min(arm.evidence.lifetime.mean for arm in bandit.arms) > 0.7
    assert forecasts.means.mean() == pytest.approx(0.5, abs=0.07)
    assert forecasts.persistence == pytest.approx([0.8] * 4, abs=0.1)


@pytest.mark.parametrize("rewards", [COIN, THREE])
def test_imported_history_teaches_the_dynamics(rewards):
    top = len(rewards) - 1
    bandit = Bandit(Model(None, rewards), Restless(0), 2)
    for arm, good_spell in enumerate((30, 10)):
        previous = NO_STATE
        for state in ([top] * good_spell + [0] * 20) * 20:
            bandit.remember(arm, state, rewards[state], previous)
            previous = state
    chosen = []
    for state in (top, top, 0, top, top):
        decision = bandit.decide()
        chosen += decision.arms
        seen = Observation(decision.round, decision.play_numbers[0], state, rewards[state])
        bandit.observe(decision.arms[0], seen)
    assert chosen == [0, 0, 0, 1, 1]


def test_an_arm_known_only_from_history_is_looked_at_for_its_streaks():
    bandit = Bandit(LEARNED, Restless(0), 2)
    paths = walks([two_states(0.6, 0.4), two_states(0.02, 0.02)], 20_000)
    for arm, path in enumerate(paths):
        for previous, state in zip([NO_STATE, *path], path, strict=False):
            bandit.remember(arm, state, float(state), previous)
    assert bandit.decide().arms == [1]


@pytest.mark.parametrize(("mean", "persistence"), [(0.5, 0.8), (0.2, 0.9), (0.9, 0.5)])
@pytest.mark.parametrize(("state", "age"), [(0, 1), (0, 2), (0, 6), (1, 1), (1, 4)])
def test_the_index_is_the_reward_at_which_playing_and_waiting_tie(mean, persistence, state, age):
    beliefs = mean + persistence ** np.arange(1, 120) * (np.array([[0], [1]]) - mean)
    chance = beliefs[state, age - 1]
    forecasts = SimpleNamespace(swing=1.0, mixing=1 - persistence)
    index = chance + _whittle_premium(forecasts, mean, chance - mean, age)

    def advantage_of_playing(subsidy):
        values = np.zeros_like(beliefs)
        for _ in range(400):  # Relative value iteration.
            play = beliefs * (1 + values[1, 0]) + (1 - beliefs) * values[0, 0]
            wait = subsidy + np.append(values[:, 1:], values[:, -1:], axis=1)
            values = (values + np.maximum(play, wait)) / 2
            values -= values[0, 0]
        return (play - wait)[state, age - 1]

    assert advantage_of_playing(index - 0.003) > 0 > advantage_of_playing(index + 0.003)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("half_life", [None, 20])
def test_a_choice_follows_from_the_stored_state_alone(name, half_life):
    model, rng = MODELS[name], random.Random(3)
    bandit = Bandit(model, Restless(7), 4, plays=2, half_life=half_life)
    orders, levels, pending = [ObservationOrder() for _ in range(5)], [1] * 5, []

    def outcome(arm):
        if rng.random() < 0.2:
            levels[arm] = rng.randrange(len(model.rewards) or 6)
        level = levels[arm]
        return (level, model.rewards[level]) if model.rewards else (NO_STATE, level + 1.0)

    for step in range(160):
        if step == 40:
            bandit.add_arms(1)
        if step in (60, 100):
            bandit.set_active([0], active=step == 100)
        if step in (0, 80):
            bandit.remember(1, *outcome(1), NO_STATE)
        excluded = {2} if step % 7 == 0 else set()
        twin = None if step % 4 else restarted(bandit, Restless(7))
        decision = bandit.decide(excluded)
        assert twin is None or twin.decide(excluded) == decision
        assert not excluded & set(decision.arms)
        assert all(bandit.arms[arm].usage.active for arm in decision.arms)
        for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
            if rng.random() > 0.1:
                pending.append((arm, Observation(decision.round, play, *outcome(arm))))
        rng.shuffle(pending)
        while pending and rng.random() < 0.7:
            arm, observation = pending.pop()
            bandit.observe(arm, observation, orders[arm].insert(observation))


@pytest.mark.parametrize(
    ("model", "worse", "better"),
    [
        (Model(Gaussian(1e-12)), 5.0, 6.0),
        (Model(Gaussian(1.0)), 1e12 - 3, 1e12),
        (Model(Poisson()), 0.0, 1.0),
        (Model(Exponential()), 1e-12, 1e12),
        (Model(None, (1e12 - 2, 1e12 - 1, 1e12)), 0, 2),
        (MODELS["falling rewards"], 1, 0),
    ],
)
def test_constant_and_extreme_rewards_lead_to_the_better_arm(model, worse, better):
    sent = played(model, [[worse] * 100, [better] * 100])[1]
    assert sum(arm for arm, _ in sent) > 90
