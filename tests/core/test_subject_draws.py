import numpy as np
import pytest
from scipy.stats import chisquare

from service.core.subject_draws import ARMS, HOLDOUT, SubjectDraws

ONE, OTHER = SubjectDraws("0123456789abcdef"), SubjectDraws("0123456889abcdef")


def assert_independent_and_uniform(first, second):
    cells, _, _ = np.histogram2d(first, second, bins=10, range=[(0, 1), (0, 1)])
    assert chisquare(cells.ravel()).pvalue > 1e-4


@pytest.mark.parametrize("pattern", ["{}", "user-{:08}", "é{:x}@example.com"])
def test_streams_experiments_and_neighbouring_subjects_are_independent(pattern):
    subjects = [pattern.format(number) for number in range(10_000)]
    arms = [ONE.uniform(subject, ARMS) for subject in subjects]
    assert_independent_and_uniform(arms, [ONE.uniform(subject, HOLDOUT) for subject in subjects])
    assert_independent_and_uniform(arms, [OTHER.uniform(subject, ARMS) for subject in subjects])
    assert_independent_and_uniform(arms[::2], arms[1::2])
