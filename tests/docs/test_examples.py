import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(server, user_environment):
    def run(name, *arguments):
        command = [sys.executable, EXAMPLES / name, "--url", server.url, *arguments]
        return subprocess.check_output(command, env=user_environment, text=True, timeout=300)

    return run


@pytest.mark.slow
def test_the_bandit_fails_fewer_requests_than_upstreams_taken_in_turn(run_example):
    output = run_example("upstream_servers.py", "--requests", "400", "--rate", "40")
    with_the_bandit, in_turn = map(float, re.findall(r"([\d.]+)%", output))
    assert with_the_bandit < in_turn


def test_clicks_alone_teach_the_service(server, run_example):
    assert "Leader: Free delivery" in run_example("clicks.py", "--visitors", "400")
    report = server.http.get("/v1/experiments/headlines/report").json()
    assert report["defaulted"] + report["total_reward"] == report["round"] > 0
