"""The architecture page's policy, added to a copy of the source as that page says."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.experiments import Trial
from tests.support.servers import PLAIN_COMMAND, Server, run_command

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_one_file_and_one_registration_serve_through_a_restart_and_verify(tmp_path, monkeypatch):
    for folder in ("service", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    page = (ROOT / "docs/architecture.md").read_text()
    (new, policy), (existing, registration) = re.findall(
        r"```python\n# (\S+)\n(.*?)```", page, re.S
    )
    (tmp_path / new).write_text(policy)
    specs = tmp_path / existing
    specs.write_text(specs.read_text().replace("\nSPECS: ", f"{registration}\nSPECS: "))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    url = f"sqlite:///{tmp_path}/bandit.db"
    values = {"a": iter([1, 90]), "b": iter([5] * 9), "c": iter([2] * 9)}
    with Server(url, command=(*PLAIN_COMMAND, "serve")) as server:
        experiment = Trial(server.http, model={"family": "amount"}, policy={"name": "safest"})
        experiment.play(6, lambda arm: next(values[arm]), at_once=6)
        server.kill()
        server.start()
        assert experiment.decide()["arms"] == ["b"]
        assert experiment.decide(exclude=["b"])["arms"] == ["c"]
    assert run_command("verify", BANDIT_DATABASE_URL=url).returncode == 0

    with closing(sqlite3.connect(tmp_path / "bandit.db")) as database, database:
        database.execute("UPDATE statistics SET data = '45.5' WHERE name = 'worst' AND part = 0")
    assert "'a': worst reward: stored 45.5" in run_command("verify", BANDIT_DATABASE_URL=url).stdout
