import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def user_environment(tmp_path):
    """A shell's variables once the project and its client are installed."""
    (tmp_path / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
    inherited = {name: value for name, value in os.environ.items() if "BANDIT_" not in name}
    return inherited | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "clients/python/src"),
        "CURL_HOME": str(tmp_path),
        "NO_PROXY": "127.0.0.1",
    }
