import math
import pickle

import numpy as np
import pytest

from service.core.errors import InvalidModel
from service.core.families.chains import stationary_law, streak_factors
from service.core.families.markov import MarkovFamily
from tests.support.chains import two_states

EVEN = [[0.5, 0.5], [0.5, 0.5]]
STICKY = MarkovFamily(two_states(0.05, 0.05), [0, 1])


@pytest.mark.parametrize(
    ("transitions", "rewards", "cause"),
    [
        ([[1.0]], [1], "2 to 64 states"),
        (np.full((65, 65), 1 / 65), range(65), "2 to 64 states"),
        (EVEN, [0, 1, 2], "3 rows of 3"),
        ([[0.5, 0.5], [1]], [0, 1], "2 rows of 2"),
        ([], [0, 1], "2 rows of 2"),
        (EVEN, [0, "high"], "list of numbers"),
        (EVEN, [0, math.nan], "finite"),
        (EVEN, [3, 3], "constant"),
        ([[0.5, 0.5], [0.5, 0.47]], [0, 1], "row 2 of transitions sums to 0.97"),
        ([[1e308, 1e308], [0.5, 0.5]], [0, 1], "row 1 of transitions sums to inf"),
        ([[1.1, -0.1], [0.5, 0.5]], [0, 1], "row 1 .* negative"),
        ([[math.nan, 1], [0.5, 0.5]], [0, 1], "row 1 .* non-finite"),
        ([[1, 1e-300], [0.5, 0.5]], [0, 1], "write it as 0"),
        (
            [[0.5, 0.5], [0, 1]],
            [0, 1],
            "reducible: the state of row 2 never leads to that of row 1",
        ),
        ([[0, 1], [1, 0]], [0, 1], "every cycle"),
        ([[0, 0.5, 0.5], [0, 0, 1], [1, 0, 0]], [0.1, 0.15, 0.2], "every cycle"),
    ],
)
def test_unusable_generators_are_refused_by_cause(transitions, rewards, cause):
    with pytest.raises(InvalidModel, match=cause):
        MarkovFamily(transitions, rewards)


def test_rows_within_two_percent_are_normalised_without_touching_the_input():
    given = np.array([[0.33] * 3, [0.34] * 3, [0.49, 0.49, 0]])
    family = MarkovFamily(given, [0, 1, 2])
    assert family.transitions == pytest.approx(np.array([[1 / 3] * 3] * 2 + [[0.5, 0.5, 0]]))
    assert given[0, 0] == 0.33


def test_the_range_ends_at_the_best_cycle_and_sample_means_are_clamped_to_it():
    family = MarkovFamily([[0.5, 0.5], [1, 0]], [0, 1])
    assert (family.lowest, family.highest) == (0, 0.5)
    assert family.divergence(0.5, 1 / 3) == pytest.approx(math.log(2) / 2)
    assert family.divergence(1, 0.2) == family.divergence(0.5, 0.2)
    assert family.upper_bound(1, 10, 1) == 0.5
    ring = MarkovFamily([[0.5, 0.5, 0], [0, 0, 1], [1, 0, 0]], [0, 0, 1])
    assert ring.highest == 1 / 3


def test_an_end_is_infinitely_far_from_every_other_mean():
    assert STICKY.divergence(0.999, 1) == STICKY.divergence(1, 0) == math.inf
    assert STICKY.divergence(1, 1) == STICKY.divergence(0, 0) == STICKY.divergence(0.3, 0.3) == 0
    assert STICKY.divergence(0, 0.5) == pytest.approx(-math.log(0.95))


@pytest.mark.parametrize(
    ("transitions", "rewards", "warning"),
    [
        ([[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.1, 0.9]], [0, 1, 2], "lowest and the highest"),
        ([[0.5, 0.5], [1, 0]], [0, 1], "Doeblin condition at the highest"),
        ([[0.5, 0, 0.5], [0, 0.5, 0.5], [0.3, 0.3, 0.4]], [0, 0, 1], "at the lowest reward"),
        (two_states(1e-12, 1e-12), [0, 1], "fewer than six correct digits"),
    ],
)
def test_doubtful_generators_are_accepted_with_a_warning(transitions, rewards, warning):
    (only,) = MarkovFamily(transitions, rewards).warnings
    assert warning in only


def test_an_ordinary_generator_has_no_warning():
    assert STICKY.warnings == ()


def test_two_state_members_in_closed_form():
    """Tilting keeps the odds ratio, and the variance is m(1 − m)(1 + r)/(1 − r)."""
    (stay_low, up), (down, stay_high) = member = STICKY.member_with_mean(0.8)
    assert up / (up + down) == pytest.approx(0.8)
    assert stay_low * stay_high / (up * down) == pytest.approx(19**2)
    factor = (2 - up - down) / (up + down)
    assert STICKY.variances(np.array([0.8]))[0] == pytest.approx(0.16 * factor)
    assert STICKY.correlation_times(np.array([0.8]))[0] == pytest.approx(factor, rel=1e-3)
    assert streak_factors(member[None], STICKY.rewards)[0] == pytest.approx(factor)
    assert STICKY.nearest_members(np.array([0.8]))[0] == pytest.approx(member, rel=1e-3)


@pytest.mark.parametrize("mean", [0, 1, -1, math.nan])
def test_no_member_has_a_mean_on_or_beyond_an_end(mean):
    with pytest.raises(InvalidModel, match="strictly between 0 and 1"):
        STICKY.member_with_mean(mean)


def test_huge_tilts_do_not_overflow():
    assert (STICKY.mean(-1e300), STICKY.mean(1e300)) == pytest.approx((0, 1))
    assert STICKY.member(1e300)[:, 1] == pytest.approx([1, 1])


def test_stationary_laws_of_very_sticky_chains_are_exact():
    laws = stationary_law(np.array([two_states(1e-15, 3e-15), two_states(1, 1)]))
    assert laws == pytest.approx(np.array([[0.75, 0.25], [0.5, 0.5]]), rel=1e-14)


def test_a_pickled_family_is_small_and_gives_the_same_answers():
    means, radii = np.linspace(0, 1, 9), np.linspace(-0.1, 0.1, 9)
    rough = STICKY.rough_bounds(means, radii)
    stored = pickle.dumps(STICKY)
    copy = pickle.loads(stored)
    assert len(stored) < 1_000_000
    assert copy.divergence(0.2, 0.6) == STICKY.divergence(0.2, 0.6)
    assert copy.rough_bounds(means, radii).tolist() == rough.tolist()
