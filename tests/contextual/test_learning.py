"""What one training learns from features that nobody has prepared."""

import sys
from base64 import b64decode
from zlib import crc32

import numpy as np
import orjson
import pytest

from markov_bandit import Bandit, Contextual, Model, Thompson, Trainer
from service.core.policies.contextual.models import MODEL, Models
from service.core.policies.contextual.predictor import Predictor
from service.core.policies.contextual.residuals import why_no_trees
from service.core.policies.contextual.sample import MOST_CELLS, Columns, Play, Sample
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
    one_by_one = [stored.one(context, b"")[0] for context in asked]
    assert stored.means(Columns.of(asked)) == pytest.approx(np.array(one_by_one), abs=1e-3)


def test_an_endless_log_is_read_only_as_far_as_there_is_room():
    page = Sample.of([Play(1, {"e": [0.0] * 2_000}, 0, 0.0, 1.0)] * 300)
    assert len(Sample.newest(iter(lambda: page, None))) == MOST_CELLS // 2_000


@pytest.mark.parametrize("at", [0, 10_000, 20_000])
def test_one_wide_context_costs_no_other_rows(at):
    plays = [Play(round_, {"e": [0.5, 1.0], "x": round_}, 0, 0.0, 1.0) for round_ in range(20_001)]
    wide = {"e": [0.25] * 2_000} | {f"text{number}": "x" * 400 for number in range(199)}
    plays[at] = plays[at]._replace(context=wide)
    pages = (Sample.of(plays[start : start + 2_000]) for start in range(20_000, -1, -2_000))
    sample = Sample.newest(pages)
    assert len(sample) == 20_001
    assert sample.contexts.lists["e"].shape[1] + len(sample.contexts.categories) < 100
    assert sample.contexts.numbers["x"][5] == 5


def stored_numbers(document):
    """Every number in a stored model, whether it is in the JSON or in a packed array."""
    if isinstance(document, dict) and "base64" in document:
        return np.frombuffer(b64decode(document["base64"]), document["dtype"]).tolist()
    if isinstance(document, dict | list):
        parts = document.values() if isinstance(document, dict) else document
        return [number for part in parts for number in stored_numbers(part)]
    return [document] if isinstance(document, int | float) else []


SALARY = 987654.32
EARNERS = {
    "one outlier": lambda at: {"salary": SALARY if at == 7 else 30_000 + at},
    "two values": lambda at: {"salary": SALARY if at % 2 else 0},
    "in a list": lambda at: {"profile": [SALARY, at % 5]},
    "alone in a list": lambda at: {"profile": [at % 5, *[SALARY] * (at < 4)]},
}


@pytest.mark.parametrize("earner", EARNERS)
def test_a_stored_model_holds_no_exact_value(earner):
    bandit = trained_on([EARNERS[earner](at) for at in range(60)], lambda c, arm: arm)
    numbers = np.array(stored_numbers(bandit.statistic(Models).dump(MODEL)))
    assert np.abs(numbers - SALARY).min() > 100


def test_category_hashes_depend_on_the_experiments_secret():
    contexts = [{"town": f"town {at % 4}"} for at in range(100)]
    codes = [
        set(models.predictor().encoder.flag_codes)
        for secret in (b"one", b"another")
        for models in [trained_on(contexts, lambda c, arm: arm, secret=secret).statistic(Models)]
    ]
    assert len(codes[0] | codes[1] | {crc32(c["town"].encode(), 1) for c in contexts}) == 12


def test_a_model_with_plain_hashes_and_exact_values_is_converted(monkeypatch):
    contexts = [{"town": f"t{at % 99}", "salary": SALARY * (at % 2)} for at in range(1_500)]

    def best(context):
        return int(context["town"][1:]) % 2

    with monkeypatch.context() as patched:
        patched.setattr("service.core.policies.contextual.sample.keyed", lambda code, key: code)
        patched.setattr("service.core.policies.contextual.encoding.coarse_knots", lambda same: same)
        bandit = trained_on(contexts, lambda c, arm: arm == best(c), model=CLICKS)
    models = bandit.statistic(Models)
    parts = {part: orjson.loads(orjson.dumps(models.dump(part))) for part in range(3)}
    assert SALARY in stored_numbers(parts[MODEL])
    bandit.secret = b"secret"
    assert models.convert({Models.name: (1, parts)})
    assert SALARY not in stored_numbers(models.dump(MODEL))
    assert share_right(bandit, contexts[:99], best) > 0.95


def test_erasing_under_another_policy_drops_the_model():
    bandit = trained_on([{"town": f"town {at % 4}"} for at in range(100)], lambda c, arm: arm)
    bandit.set_policy(Thompson())
    bandit.erased()
    assert bandit.statistic(Models).dump(MODEL) is None


def test_it_trains_without_trees_where_xgboost_does_not_load(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    why_no_trees.cache_clear()
    contexts = [{"x": x} for x in np.random.default_rng(0).normal(size=500).tolist()]
    try:
        bandit = trained_on(contexts, lambda c, arm: arm == (c["x"] > 0), model=CLICKS)
    finally:
        why_no_trees.cache_clear()
    assert "xgboost" in bandit.statistic(Models).trained.why_no_trees
    assert share_right(bandit, contexts[:100], lambda c: int(c["x"] > 0)) > 0.9


def play(bandit, trainer, rounds, mean_of):
    random = np.random.default_rng(bandit.round)
    for phone, luck in random.random((rounds, 2)).tolist():
        context = {"phone": phone < 0.5}
        decision = bandit.decide(context=context)
        trainer.reward(decision, context, float(luck < mean_of(phone < 0.5, decision.arms[0])))


def test_arms_stand_by_what_they_would_earn_from_everyone():
    bandit = Bandit(CLICKS, Contextual(), arms=2)
    trainer = Trainer(bandit, with_summary=True)
    play(bandit, trainer, 1_000, lambda phone, arm: 0.8 * phone if arm else 0.55)
    assert bandit.arms[1].evidence.lifetime.mean > 0.7
    assert bandit.standing(0) == pytest.approx([0.55, 0.4], abs=0.07)


def test_the_gain_is_that_of_the_present_policy():
    def mean_of(phone, arm):
        return [0.1, 0.2, 0.9 if phone else 0.5, 0.5 if phone else 0.9][arm]

    bandit = Bandit(CLICKS, Contextual(), arms=2)
    trainer = Trainer(bandit, with_summary=True)
    play(bandit, trainer, 2_000, mean_of)
    bandit.add_arms(2)
    play(bandit, trainer, 700, mean_of)
    gain = bandit.statistic(Models).summary["gain"]
    assert gain["earned"] - gain["fixed"] == pytest.approx(0.2, abs=2 * gain["error"])
    assert gain["error"] < 0.07
