import json
import random
from collections import Counter

import pytest
from markov_bandit_client.local.allocation import Allocation

from tests.support.draws import VECTORS, server_draw

each_case = pytest.mark.parametrize(
    "case", json.loads(VECTORS.read_text()), ids=lambda case: case["name"]
)


@each_case
def test_the_server_and_the_client_make_the_draws_on_file(case):
    allocation = Allocation(case["allocation"])
    for draw in case["draws"]:
        subject, exclude = draw["subject"], draw["exclude"]
        assert server_draw(case["allocation"], subject, exclude) == draw
        arms, holdout, propensities = allocation.draw(subject, tuple(exclude), random.random)
        assert (list(arms), holdout) == (draw["arms"], draw["holdout"])
        assert list(propensities) == draw["propensities"]


@each_case
@pytest.mark.parametrize("with_subjects", [False, True])
def test_each_arm_is_in_each_slot_as_often_as_its_propensity_says(case, with_subjects):
    allocation, generator, draws = Allocation(case["allocation"]), random.Random(0), 4_000
    counts, stated = Counter(), {}
    for number in range(draws):
        subject = f"user-{number}" if with_subjects else None
        arms, _, propensities = allocation.draw(subject, ("d",), generator.random)
        counts.update(enumerate(arms))
        stated.update(zip(enumerate(arms), propensities, strict=True))
    for place, chance in stated.items():
        spread = abs(draws * chance * (1 - chance)) ** 0.5
        assert counts[place] == pytest.approx(draws * chance, abs=4 * spread + 1)
