"""What the policies rely on, for every family."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from tests.support.chains import two_states

FAMILIES = {
    "bernoulli": Bernoulli(),
    "gaussian": Gaussian(0.3),
    "poisson": Poisson(),
    "exponential": Exponential(),
    "sticky": MarkovFamily(two_states(0.01, 0.02), [0, 1]),
    "narrow": MarkovFamily([[0.5, 0.5], [1, 0]], [-1, 3]),
}
every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def by_integration(one, other):
    def integrand(value):
        return one.pdf(value) * (one.logpdf(value) - other.logpdf(value))

    return integrate.quad(integrand, one.ppf(1e-13), one.isf(1e-13))[0]


@pytest.mark.parametrize(("x", "y"), [(0.2, 0.7), (0.9, 0.1), (0.5, 0.51)])
def test_closed_forms_match_scipy(x, y):
    counts = np.arange(60)
    expected = {
        "bernoulli": stats.entropy([x, 1 - x], [y, 1 - y]),
        "poisson": stats.entropy(stats.poisson.pmf(counts, x), stats.poisson.pmf(counts, y)),
        "gaussian": by_integration(stats.norm(x, 0.3), stats.norm(y, 0.3)),
        "exponential": by_integration(stats.expon(scale=x), stats.expon(scale=y)),
    }
    assert {name: FAMILIES[name].divergence(x, y) for name in expected} == pytest.approx(expected)


@every_family
def test_bounds_lie_at_the_radius(family):
    radii = np.outer([-1, 1], np.geomspace(1e-10, 0.3, 12)).ravel()
    bounds = family.bounds(np.full(len(radii), 0.4), radii)
    assert (np.sign(bounds - 0.4) == np.sign(radii)).all()
    assert [family.divergence(0.4, y) for y in bounds] == pytest.approx(np.abs(radii), rel=1e-5)
    assert [family.upper_bound(0.4, 2, 2 * r) for r in radii[12:]] == pytest.approx(bounds[12:])


@every_family
def test_radii_of_zero_and_infinity(family):
    radii = np.array([0, math.inf, -math.inf])
    expected = [0.4, family.highest, family.lowest]
    assert family.bounds(np.full(3, 0.4), radii).tolist() == pytest.approx(expected)
    assert family.rough_bounds(np.full(3, 0.4), radii).tolist() == pytest.approx(expected)
    assert family.upper_bound(0.4, 0, 1) == family.highest


@every_family
def test_the_divergence_passes_the_radius_at_the_bound(family):
    bound = family.upper_bound(0.4, 1000, 9)
    assert family.divergence(0.4, bound - 1e-9) < 0.009 <= family.divergence(0.4, bound + 1e-9)
    assert family.divergence(0.4, 0.4) == 0


@every_family
def test_close_means_diverge_by_their_variance(family):
    variance = family.variances(np.array([0.4]))[0]
    assert family.divergence(0.4, 0.40001) == pytest.approx(1e-10 / (2 * variance), rel=1e-3)


@every_family
def test_rough_bounds_are_within_a_few_percent_of_the_distance(family):
    random = np.random.default_rng(0)
    means = 10 ** random.uniform(-5, -0.01, 2000)
    radii = 10 ** random.uniform(-10, 1, 2000) * random.choice([-1, 1], 2000)
    exact, rough = family.bounds(means, radii), family.rough_bounds(means, radii)
    assert rough - means == pytest.approx(exact - means, rel=0.08)


def test_bounds_from_a_mean_of_zero():
    assert Bernoulli().upper_bound(0, 1e9, 20) == pytest.approx(-math.expm1(-2e-8), rel=1e-6)
    assert Poisson().upper_bound(0, 2, 5) == 2.5
    assert Poisson().bounds(np.zeros(1), -np.ones(1))[0] == 0


@pytest.mark.parametrize("sigma", [0, -1, math.inf, math.nan])
def test_sigma_must_be_positive(sigma):
    with pytest.raises(InvalidModel, match="sigma"):
        Gaussian(sigma)
