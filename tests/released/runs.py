"""Seeded runs in process, of the two policies whose decisions never change."""

import random
from itertools import product

import markov_bandit as mb

ARMS, ROUNDS = 6, 400
REWARDS = (-1.0, 0.5, 2.0)
TRANSITIONS = ((0.7, 0.2, 0.1), (0.2, 0.6, 0.2), (0.1, 0.3, 0.6))
MODELS = {
    "markov": lambda: mb.Model(mb.MarkovFamily(TRANSITIONS, REWARDS), REWARDS),
    "bernoulli": lambda: mb.Model(mb.Bernoulli(), (0.0, 1.0)),
    "gaussian": lambda: mb.Model(mb.Gaussian(1.0)),
    "poisson": lambda: mb.Model(mb.Poisson()),
    "exponential": lambda: mb.Model(mb.Exponential()),
}
POLICIES = {"round_robin_klucb": mb.RoundRobinKLUCB, "klucb": mb.KLUCB}
# Plays, half-life, and whether there are exclusions, late rewards, history and changes of arms.
SETTINGS = {
    "plain": (1, None, False),
    "fading": (2, 40.0, False),
    "untidy": (3, None, True),
    "untidy-fading": (1, 60.0, True),
}
RUNS = [" ".join(words) for words in product(POLICIES, MODELS, SETTINGS)]


def decisions(run):
    """Each round's arms as digits, with a star if the last was explored."""
    policy, family, setting = run.split()
    plays, half_life, untidy = SETTINGS[setting]
    model, draw = MODELS[family](), random.Random(run).random
    bandit = mb.Bandit(model, POLICIES[policy](), ARMS, plays, half_life)
    orders = [mb.ObservationOrder() for _ in range(ARMS + 1)]
    due, made = {}, []

    def outcome(arm):
        level = draw() ** (1 + arm / 5)
        if model.rewards:
            state = int(level * len(model.rewards))
            return state, model.rewards[state]
        return mb.NO_STATE, float(int(6 * level)) if family == "poisson" else 0.01 + 5 * level

    for arm in (0, 0, 1, 4) * untidy:
        bandit.remember(arm, *outcome(arm), mb.NO_STATE)
    for round_ in range(ROUNDS):
        if untidy:
            _change_arms(bandit, round_)
        decision = bandit.decide({arm for arm in (0, 3) if untidy and draw() < 0.2})
        made.append("".join(map(str, decision.arms)) + "*" * (decision.explored is not None))
        for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
            observation = mb.Observation(decision.round, play, *outcome(arm))
            if not untidy or draw() > 0.1:
                due.setdefault(round_ + untidy * int(12 * draw()), []).append((arm, observation))
        for arm, observation in due.pop(round_, ()):
            bandit.observe(arm, observation, orders[arm].insert(observation))
    return " ".join(made)


def _change_arms(bandit, round_):
    if round_ == 100:
        bandit.add_arms(1)
    if round_ in (150, 250):
        bandit.set_active([1], active=round_ == 250)
