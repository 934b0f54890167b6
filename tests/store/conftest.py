import pytest

from tests.conftest import DATABASES, new_database
from tests.support.stores import clocked_store


@pytest.fixture(scope="package", params=DATABASES)
def store(request, tmp_path_factory):
    """Shared by tests, each with experiments of its own."""
    with clocked_store(new_database(request, tmp_path_factory, request.param)) as opened:
        yield opened


@pytest.fixture
def sqlite(tmp_path):
    with clocked_store(f"sqlite:///{tmp_path}/bandit.db") as opened:
        yield opened
