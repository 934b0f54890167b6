import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.experiments import Trial
from tests.support.servers import Server

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def copy_as_the_dockerfile_does(source):
    allowed = re.findall(r"^!(.*)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE)
    source.mkdir()
    for line in re.findall(
        r"^COPY (\w.*) \S+", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE
    ):
        for name in line.split():
            assert name in allowed
            copy = shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy
            copy(CHECKOUT / name, source / name)


def test_the_wheel_of_the_image_is_whole_and_serves_outside_the_checkout(tmp_path):
    copy_as_the_dockerfile_does(source := tmp_path / "source")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    installed = tmp_path / "installed"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed)
    # The tests' own environment would supply a package that is missing here.
    packages = {path.parent.name for path in installed.glob("*/__init__.py")}
    assert packages == {"service", "markov_bandit", "markov_bandit_client"}
    # Running the package by its path proves which copy serves, and it has no checkout beside it.
    command = [sys.executable, "-P", str(installed / "service" / "__main__.py"), "serve"]
    with Server(
        f"sqlite:///{tmp_path}/bandit.db", {"PYTHONPATH": str(installed)}, command
    ) as server:
        assert Trial(server.http).decide()["round"] == 1
        assert server.http.get("/").is_success
