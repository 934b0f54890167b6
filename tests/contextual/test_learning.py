"""What one training learns from features that nobody has prepared."""

import numpy as np
import orjson
import pytest

from markov_bandit import Model
from service.core.policies.contextual.columns import Columns
from service.core.policies.contextual.models import MODEL, Models
from service.core.policies.contextual.predictor import Predictor
from service.core.policies.contextual.sample import MOST_CELLS, Play, Sample
from tests.support.contexts import CLICKS, chances, share_right, trained_on


def with_noise(random, **features):
    return {f"noise{at}": random.normal() for at in range(6)} | features


def huge(random):
    return with_noise(random, x=10 ** random.uniform(-300, 308))


def sometimes(random):
    return with_noise(random, **({"x": random.normal()} if random.random() < 0.5 else {}))


def mixed(random):
    return {"x": [3, "three", True, None, [1.0, 2.0], []][random.integers(6)]}


def pair(random):
    return with_noise(random, x=random.normal(), y=random.normal())


def embedded(random):
    topic = random.choice([-1, 1])
    return {"e": (topic * np.cos(np.arange(400)) + random.normal(size=400)).tolist()}


PROBLEMS = {
    "numbers of any size": (huge, lambda c: c["x"] > 1),
    "a timestamp": (lambda r: {"x": 1.7e18 + r.uniform(0, 1e6)}, lambda c: c["x"] > 1.7e18 + 3e5),
    "a missing feature": (sometimes, lambda c: "x" in c),
    "values of every kind": (mixed, lambda c: c["x"] in (3, True, [1.0, 2.0])),
    "an interaction alone": (pair, lambda c: c["x"] * c["y"] > 0),
    "a ring": (pair, lambda c: c["x"] ** 2 + c["y"] ** 2 > 1.4),
    "an embedding": (embedded, lambda c: np.cos(np.arange(400)) @ c["e"] > 0),
}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_it_learns(problem):
    draw, second_is_best = PROBLEMS[problem]
    random = np.random.default_rng(0)
    contexts = [draw(random) for _ in range(1_000)]
    bandit = trained_on(contexts[200:], lambda c, arm: arm == second_is_best(c), model=CLICKS)
    assert share_right(bandit, contexts[:200], lambda c: int(second_is_best(c))) > 0.9


def test_it_learns_each_of_a_thousand_categories():
    random = np.random.default_rng(0)
    best = {f"town {at}": at * 7919 % 1009 % 2 for at in range(1_000)}
    contexts = [{"town": str(town)} for town in random.choice(list(best), 8_000)]
    bandit = trained_on(contexts, lambda c, arm: arm == best[c["town"]], model=CLICKS)
    assert share_right(bandit, [{"town": town} for town in best], lambda c: best[c["town"]]) > 0.9
    assert b"town 1" not in orjson.dumps(bandit.statistic(Models).dump(MODEL))


def test_noise_earns_nothing_and_changes_no_choice():
    random = np.random.default_rng(0)
    contexts = [with_noise(random) for _ in range(3_000)]
    bandit = trained_on(contexts, lambda c, arm: random.random() < [0.1, 0.2][arm], model=CLICKS)
    assert min(chances(bandit, context)[1] for context in contexts[:200]) > 0.95
    assert not bandit.statistic(Models).summary["varies"]


def test_one_huge_order_does_not_steer_the_model():
    random = np.random.default_rng(0)
    contexts = [{"new": bool(at % 2), "at": at} for at in range(3_000)]

    def order(context, arm):
        if context["at"] < 8 and arm != context["new"]:
            return 1e7
        return (random.random() < (0.3 if arm == context["new"] else 0.1)) * random.lognormal(3, 1)

    bandit = trained_on(contexts, order, model=Model(None, amounts=True))
    assert share_right(bandit, contexts[100:300], lambda c: int(c["new"])) > 0.85


def test_forgetting_follows_a_reversal():
    contexts = [{"new": bool(at % 2), "at": str(at)} for at in range(1_000)]

    def click(context, arm):
        return (arm == context["new"]) == (int(context["at"]) < 700)

    assert chances(trained_on(contexts, click, model=CLICKS), {"new": True})[1] > 0.9
    assert chances(trained_on(contexts, click, model=CLICKS, half_life=60), {"new": True})[0] > 0.9


@pytest.mark.parametrize("value", [0.0, 1.0, 1e15])
def test_equal_rewards_favour_no_arm_for_long(value):
    bandit = trained_on([{"x": at} for at in range(300)], lambda c, arm: value, arms=3)
    shares, plays = chances(bandit, {"x": 5}), [arm.usage.plays for arm in bandit.arms]
    assert min(shares) > 0.15
    assert np.argmax(shares) == np.argmin(plays)


def test_a_stored_model_predicts_one_context_as_it_does_many():
    random = np.random.default_rng(0)
    contexts = [
        sometimes(random) | {"kind": mixed(random)["x"], "town": str(random.integers(80))}
        for _ in range(1_500)
    ]

    def value(context, arm):
        return arm * ((context["noise0"] > 1) * 3 + int(context["town"]) % 2) + random.normal() / 9

    models = trained_on(contexts, value).statistic(Models)
    stored = Predictor.load(orjson.loads(orjson.dumps(models.dump(MODEL)))["predictor"])
    assert stored.forest
    assert stored.lookups
    from_numpy = {"x": np.nan, "town": np.str_("7"), "kind": np.True_, "noise0": np.int8(2)}
    asked = [
        *contexts[:50],
        {},
        from_numpy,
        {"x": 1e308, "town": 4, "kind": [1e300] * 9, "other": "new"},
    ]
    one_by_one = [stored.one(context)[0] for context in asked]
    assert stored.means(Columns.of(asked)) == pytest.approx(np.array(one_by_one), abs=1e-3)


def test_an_endless_log_is_read_only_as_far_as_there_is_room():
    page = Sample.of([Play(1, {"e": [0.0] * 2_000}, 0, 0.0, 1.0)] * 300)
    assert len(Sample.newest(iter(lambda: page, None))) == MOST_CELLS // 2_000
