import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.experiments import Trial
from tests.support.servers import Server

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_serves_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    installed = tmp_path / "installed"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed)
    # Running the package by its path proves which copy serves, and it has no checkout beside it.
    command = [sys.executable, "-P", str(installed / "service" / "__main__.py"), "serve"]
    with Server(
        f"sqlite:///{tmp_path}/bandit.db", {"PYTHONPATH": str(installed)}, command
    ) as server:
        assert Trial(server.http).decide()["round"] == 1
        assert server.http.get("/").is_success
