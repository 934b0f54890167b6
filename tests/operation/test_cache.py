import gc
import tracemalloc

import numpy as np
import pytest

from service.experiments.experiment import Experiment, Settings
from service.experiments.schemas.definition import Definition
from service.store.loading import Loaded
from service.store.writes.cache import ExperimentCache, bytes_held
from tests.support.experiments import STICKY, definition


def loaded(**fields):
    return Loaded(
        1, 0, 0, Experiment(Settings.new(Definition.model_validate(definition(**fields))))
    )


def test_the_least_recently_used_go_first_and_a_shared_generator_counts_once():
    cache, keys = ExperimentCache(megabytes=3), list("abcdefgh")
    cache.put({key: loaded() for key in keys})
    taken = cache.take(keys)
    assert list(taken) == keys
    cache.put(taken)
    for key, stay in (("x", 0.6), ("y", 0.7)):
        cache.put({key: loaded(model=STICKY | {"transitions": [[stay, 1 - stay], [0.5, 0.5]]})})
    assert list(cache.take([*keys, "x", "y"])) == ["x", "y"]


def test_an_experiment_larger_than_the_budget_is_kept_alone():
    cache = ExperimentCache(megabytes=1)
    cache.put({"small": loaded(), "wide": loaded(arms=list(range(1000)))})
    assert list(cache.take(["small", "wide"])) == ["wide"]


def test_an_experiment_is_charged_for_what_it_has_come_to_hold():
    cache, grown = ExperimentCache(megabytes=3), loaded()
    cache.put({"idle": loaded(), "grown": grown})
    cache.take(["grown"])
    grown.experiment.bandit.policy.table = np.frombuffer(bytes(2_000_000))
    for _ in range(200):
        grown.experiment.bandit.decide()
    cache.put({"grown": grown})
    assert list(cache.take(["idle", "grown"])) == ["grown"]


def test_the_measured_size_is_near_what_the_allocator_gave():
    loaded()
    tracemalloc.start()
    wide = loaded(arms=list(range(1000)))
    gc.collect()
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert bytes_held(wide.experiment) == pytest.approx(allocated, rel=0.25)
