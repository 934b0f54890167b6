import os

import pytest

from tests.support.proxies import find_program


@pytest.fixture(scope="session")
def needs():
    """Skips a test for want of a program, except in CI, where the test then fails."""

    def check(program):
        if find_program(program) is None and not os.environ.get("CI"):
            pytest.skip(f"{program} is not installed")

    return check
