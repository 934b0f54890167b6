import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "clients/python/src"
THE_SERVERS = {"fastapi", "numpy", "pydantic", "scipy", "service", "sqlalchemy", "tenacity"}


def test_the_client_imports_nothing_of_the_servers():
    script = "import sys, markov_bandit_client; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], cwd=SOURCE, text=True)
    assert "markov_bandit_client.client" in imported.split()
    assert not THE_SERVERS & set(imported.split())
