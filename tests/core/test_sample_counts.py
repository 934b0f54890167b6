import json

import numpy as np

from markov_bandit import Bandit, Bernoulli, Model, Thompson
from service.core.statistics.sample_counts import SampleCounts


def new_counts(arms):
    return SampleCounts(Bandit(Model(Bernoulli(), (0, 1)), Thompson(), arms))


def upload(counts, decisions, chances, logged):
    counts.add(decisions, dict(enumerate(chances)), dict(enumerate(logged)))


def test_sound_draws_raise_no_alarm_however_often_one_looks():
    generator = np.random.default_rng(0)
    for _ in range(50):
        counts = new_counts(4)
        for look in range(100):
            chances = generator.dirichlet([5, 1, 0.1, 0.01])
            decisions = 1 + look**2
            upload(counts, decisions, chances, generator.multinomial(decisions, chances))
            assert counts.mismatch() is None


def test_an_arm_that_loses_a_fifth_is_named():
    counts = new_counts(2)
    upload(counts, 9_000, [0.5, 0.5], [5_000, 4_000])
    assert counts.mismatch() == (1, 4_000, 4_500)


def test_a_rare_arm_that_is_lost_altogether_is_named_after_a_restart_too():
    counts, restarted = new_counts(3), new_counts(3)
    upload(counts, 10_000, [0.6, 0.39, 0.01], [6_060, 3_940, 0])
    restarted.load(0, json.loads(json.dumps(counts.dump(0))))
    assert restarted.mismatch() == (2, 0, 100)
