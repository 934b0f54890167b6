"""The architecture page's policy, metric and check, added to a copy of the source."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.experiments import Trial, answer
from tests.support.servers import PLAIN_COMMAND, Server, run_command

ROOT = Path(__file__).parents[2]


def refunded_shares(server):
    """Of two visitors who both pay, one gets some of it back."""
    shop = Trial(
        server.http,
        model={"family": "amount"},
        unit="subject",
        reward_window={"seconds": 600, "value": 0},
        metrics={"returned": {"family": "refunded", "from": "reward"}},
    )
    for name in ("ann", "bob"):
        shop.decide(subject=name, exclude=["b", "c"])
    events = [("1", "ann", 30), ("2", "bob", 20), ("3", "bob", -5)]
    fields = ("id", "subject", "value")
    answer(shop.post("events", {"events": [dict(zip(fields, e, strict=True)) for e in events]}))
    return [arm["mean"] for arm in shop.report()["metrics"][1]["arms"] if arm["observations"]]


@pytest.mark.slow
def test_the_additions_serve_through_a_restart_and_verify(tmp_path, monkeypatch):
    for folder in ("service", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    page = (ROOT / "docs/architecture.md").read_text()
    for name, place, code in re.findall(r"```python\n# ([^,\s]+)(.*?)\n(.*?)```", page, re.S):
        file = tmp_path / name
        if place == ", above SPECS":
            code = file.read_text().replace("\nSPECS: ", f"{code}\nSPECS: ")
        elif place == ", at the end":
            code = file.read_text() + code
        file.write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    url = f"sqlite:///{tmp_path}/bandit.db"
    values = {"a": iter([1, 90]), "b": iter([5] * 9), "c": iter([2] * 9)}
    with Server(url, command=(*PLAIN_COMMAND, "serve")) as server:
        experiment = Trial(server.http, model={"family": "amount"}, policy={"name": "safest"})
        assert "unplayed" in [check["name"] for check in experiment.report()["checks"]]
        experiment.play(6, lambda arm: next(values[arm]), at_once=6)
        server.kill()
        server.start()
        assert experiment.decide()["arms"] == ["b"]
        assert experiment.decide(exclude=["b"])["arms"] == ["c"]
        assert refunded_shares(server) == [0.5]
    assert run_command("verify", BANDIT_DATABASE_URL=url).returncode == 0

    with closing(sqlite3.connect(tmp_path / "bandit.db")) as database, database:
        database.execute("UPDATE statistics SET data = '45.5' WHERE name = 'worst' AND part = 0")
    assert "'a': worst reward: stored 45.5" in run_command("verify", BANDIT_DATABASE_URL=url).stdout
