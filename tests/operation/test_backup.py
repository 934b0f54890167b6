import re
import subprocess
from pathlib import Path

import pytest
from sqlalchemy import make_url

from service.store import connecting, queries
from tests.support.experiments import Trial

pytestmark = pytest.mark.slow

GUIDE = Path(__file__).parents[2] / "docs/deployment.md"


def test_the_documented_sqlite_backup_replaces_the_last_one(server, tmp_path, needs):
    needs("sqlite3")
    (command,) = re.findall(r"^.*sqlite3 markov-bandit\.db.*$", GUIDE.read_text(), re.MULTILINE)
    (tmp_path / "markov-bandit.db").symlink_to(make_url(server.database_url).database)
    for _ in range(2):
        experiment = Trial(server.http)
        subprocess.run(command, shell=True, cwd=tmp_path, check=True)
        with connecting.open_database(f"sqlite:///{tmp_path}/backup.db") as backup:
            assert experiment.key in queries.keys(backup)
