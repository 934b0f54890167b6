import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.experiments import Trial
from tests.support.servers import Server

pytestmark = pytest.mark.slow

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]

# Random keys would only ever meet 404s.
CONFIG = 'parameters = { "path.key" = "live" }'


def schemathesis(server, folder, *selection):
    (folder / "schemathesis.toml").write_text(CONFIG)
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
        *("--checks", ",".join(CHECKS), "--seed", "1", "--max-examples", "10"),
        *("--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all", *selection),
    ]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(database_url, tmp_path):
    with Server(database_url) as server:
        arms = ["ch1", "ch6", "ch11", "0"]
        experiment = Trial(server.http, key="live", arms=arms, holdout={"share": 0.3})
        experiment.play(40, lambda arm: "good" if arm == "ch1" else "bad", at_once=4)
        schemathesis(server, tmp_path, "--exclude-method", "DELETE")
        assert experiment.report()["round"] > 40
        schemathesis(server, tmp_path, "--include-method", "DELETE")
        assert server.http.get(experiment.path).status_code == 404
