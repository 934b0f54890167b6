import json
import random
from collections import Counter

import pytest
from markov_bandit_client.local.allocation import Allocation

from tests.support.draws import LAUNCHES, VECTORS, launched, server_answer, server_draw

CASES = {case["name"]: case for case in json.loads(VECTORS.read_text())}
REQUEST_FIELDS = ("subject", "exclude", "context", "enrolment")


def draws_of(name):
    for draw in CASES[name]["draws"]:
        request = {field: draw[field] for field in REQUEST_FIELDS if field in draw}
        yield request, {field: draw[field] for field in draw.keys() - request.keys()}


def client_answer(allocation, subject, exclude, context=None, enrolment=0):
    seed, exclude = allocation.seed(subject), tuple(exclude)
    if reason := allocation.imposed(subject) or allocation.left_out(seed, context):
        arms = allocation.unenrolled_arms(subject, exclude)
        return {"reason": reason, "arms": arms, "payloads": allocation.payloads_of(arms)}
    arms, holdout, propensities = allocation.draw(seed, exclude, enrolment)
    return {"arms": arms, "holdout": holdout, "propensities": propensities}


@pytest.mark.parametrize("name", CASES)
def test_the_client_makes_the_draws_on_file(name):
    allocation = Allocation(CASES[name]["allocation"])
    for request, expected in draws_of(name):
        assert json.loads(json.dumps(client_answer(allocation, **request))) == expected


@pytest.mark.parametrize("name", CASES)
def test_the_server_makes_the_draws_on_file(name):
    allocation = CASES[name]["allocation"]
    for request, expected in draws_of(name):
        if name in LAUNCHES:
            assert server_answer(*launched(name), request) == expected
        else:
            assert server_draw(allocation, **request) == expected


@pytest.mark.parametrize("name", [name for name in CASES if name not in LAUNCHES])
@pytest.mark.parametrize("with_subjects", [False, True])
def test_each_arm_is_in_each_slot_as_often_as_its_propensity_says(name, with_subjects):
    allocation, generator, draws = Allocation(CASES[name]["allocation"]), random.Random(0), 4_000
    counts, stated = Counter(), {}
    for number in range(draws):
        seed = allocation.seed(f"user-{number}") if with_subjects else generator.getrandbits(32)
        arms, _, propensities = allocation.draw(seed, ("d",))
        counts.update(enumerate(arms))
        stated.update(zip(enumerate(arms), propensities, strict=True))
    for place, chance in stated.items():
        spread = abs(draws * chance * (1 - chance)) ** 0.5
        assert counts[place] == pytest.approx(draws * chance, abs=4 * spread + 1)


def test_traffic_and_each_enrolments_arm_are_independent():
    even = {"arms": ["a", "b"], "raw_weights": [1, 1], "order": [0, 1], "traffic": 0.5}
    allocation, counts = Allocation(CASES["one play"]["allocation"] | even), Counter()
    for seed in map(allocation.seed, (f"user-{number}" for number in range(16_000))):
        arms = [allocation.draw(seed, (), enrolment)[0] for enrolment in range(3)]
        counts[allocation.left_out(seed, None), *arms] += 1
    assert list(counts.values()) == pytest.approx([1000] * 16, abs=4 * 1000**0.5)
