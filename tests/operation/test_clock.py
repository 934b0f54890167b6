"""A server whose clock is wrong for a while."""

import os
from pathlib import Path

import pytest

from tests.support.experiments import BERNOULLI, Trial
from tests.support.servers import Server, wait_until


@pytest.mark.slow
def test_windows_close_again_once_a_clock_that_was_ahead_is_corrected(tmp_path):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None and not os.environ.get("CI"):
        pytest.skip("libfaketime is not installed")
    url = f"sqlite:///{tmp_path}/bandit.db"
    ahead = {"LD_PRELOAD": str(library), "FAKETIME": "+1d", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    with Server(url, ahead) as server:
        experiment = Trial(server.http, model=BERNOULLI, reward_window={"seconds": 1, "value": 0})
        early = experiment.decide()
    with Server(url) as server:
        experiment.http = server.http
        assert experiment.batch(5)[0]["created_at"] < early["created_at"]
        wait_until(lambda: experiment.total("observations") == 6)
        assert "the clock was set back" in server.log()
