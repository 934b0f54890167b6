from service.experiments.experiment import Experiment, Settings
from service.experiments.schemas.definition import Definition
from service.store.loading import Loaded
from service.store.writes.cache import ExperimentCache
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
