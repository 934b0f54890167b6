import os
import re
import subprocess
from pathlib import Path

import pytest
from sqlalchemy import make_url

from service.store import connecting, queries
from tests.support.experiments import Trial
from tests.support.postgres import find_binaries
from tests.support.servers import Server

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


@pytest.mark.parametrize("query", ["", "?schema=bandit", "?sslmode=disable&schema=bandit"])
def test_the_documented_pg_dump_restores(postgres, tmp_path, query):
    plain, with_schema = re.findall(r"^pg_dump .*$", GUIDE.read_text(), re.MULTILINE)
    original, empty = postgres.new_database(), postgres.new_database()
    with Server(original + query) as server:
        experiment = Trial(server.http)
        path = f"{find_binaries()}{os.pathsep}{os.environ['PATH']}"
        script = f"{with_schema if query else plain} && pg_restore -d {empty} bandit.dump"
        settings = {"PATH": path, "BANDIT_DATABASE_URL": original + query}
        subprocess.run(["bash", "-c", script], cwd=tmp_path, env=settings, check=True)
    with connecting.open_database(empty + query) as restored:
        assert queries.keys(restored) == [experiment.key]
