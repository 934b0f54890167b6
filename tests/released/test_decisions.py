import pytest

from tests.released.compare import recorded
from tests.released.runs import RUNS, decisions


@pytest.mark.parametrize("run", RUNS)
def test_the_index_policies_decide_as_the_release_did(run):
    assert decisions(run).split() == recorded("decisions.json.gz")[run].split()
