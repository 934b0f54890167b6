"""Figures that were computed elsewhere, in high precision or in closed form."""

import json
import math
from pathlib import Path

import mpmath
import numpy as np
import pytest

from service.core.errors import InvalidModel
from service.core.families.base import lower_bound_constant
from service.core.families.iid import Bernoulli, Gaussian
from service.core.families.markov import MarkovFamily
from tests.support.chains import two_states

REFERENCE = json.loads(Path(__file__).with_name("divergence.json").read_text())
PAPER_THETAS = [
    *(-0.68281207, -0.50568881, -0.48874249, -0.17545481, -0.08324363),
    *(0.03935635, 0.07911951, 0.41975352, 0.55380751, 0.64728201),
]


@pytest.mark.parametrize("case", REFERENCE.values(), ids=REFERENCE)
def test_divergences_and_bounds_match_the_reference(case):
    family = MarkovFamily(case["transitions"], case["rewards"])
    tolerance = 1e-6 * np.ptp(case["rewards"])
    assert family.stationary_mean == pytest.approx(case["stationary_mean"], abs=1e-6 * tolerance)
    for row in case["divergence"]:
        expected = pytest.approx(row["value"], rel=1e-6, abs=1e-14)
        assert family.divergence(row["x"], row["y"]) == expected
    for row in case["upper_bound"]:
        budget = math.log(row["t"]) + 3 * math.log(max(1, math.log(row["t"])))
        expected = pytest.approx(row["value"], abs=tolerance)
        assert family.upper_bound(row["mean"], row["n"], budget) == expected
        assert family.bounds(np.array([row["mean"]]), np.array([budget / row["n"]]))[0] == expected


def test_the_papers_instance():
    family = MarkovFamily([[0.51, 0.49], [0.55, 0.45]], [-1, 1])
    means = [family.mean(theta) for theta in PAPER_THETAS]
    assert sum(means[-3:]) == pytest.approx(1.2414776, abs=1e-7)
    assert lower_bound_constant(family, means, 3) == pytest.approx(24.579319, abs=1e-6)


def test_lower_bound_constants_of_independent_arms():
    published = lower_bound_constant(Bernoulli(), [0.7, 0.6, 0.5, 0.4, 0.3], 3)
    assert published == pytest.approx(7.40, abs=0.005)
    assert lower_bound_constant(Gaussian(1), [1, 1, 0, -1], 1) == pytest.approx(2 / 1 + 2 / 2)
    assert lower_bound_constant(Bernoulli(), [1, 0.5], 1) == 0
    with pytest.raises(InvalidModel, match="plays"):
        lower_bound_constant(Bernoulli(), [0.1, 0.2], 3)


@pytest.mark.parametrize("switch", [1e-3, 1e-6, 1e-8, 1 - 1e-6])
def test_extreme_stickiness_keeps_six_digits(switch):
    """Against the closed form of a 2×2 Perron root, in 60 digits."""
    family = MarkovFamily(two_states(switch, switch), [0, 1])
    with mpmath.workdps(60):
        leave, stay = mpmath.mpf(switch), 1 - mpmath.mpf(switch)

        def log_root(theta):
            tilt = mpmath.exp(theta)
            spread = mpmath.sqrt((stay * (1 - tilt)) ** 2 + 4 * leave**2 * tilt)
            return mpmath.log((stay * (1 + tilt) + spread) / 2)

        scale = 1 + 2 * math.log(switch / (1 - switch)) if switch > 0.5 else switch
        thetas = [mpmath.mpf(scale * step) for step in (-1.1, -1, 0, 0.001, 0.9)]
        means = [mpmath.diff(log_root, theta) for theta in thetas]
        for theta, x in zip(thetas, means, strict=True):
            for other, y in zip(thetas, means, strict=True):
                exact = float((theta - other) * x - log_root(theta) + log_root(other))
                found = family.divergence(float(x), float(y))
                assert found == pytest.approx(exact, rel=1e-6, abs=1e-14)
