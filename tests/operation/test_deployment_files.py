"""The Compose files and the alert rules."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from service.api.config import Config

ROOT = Path(__file__).parents[2]


def services(name):
    return yaml.safe_load((ROOT / name).read_text())["services"]


def test_compose_passes_every_setting_to_the_replicas():
    environment = services("docker-compose.yml")["bandit"]["environment"]
    for field in Config.model_fields.keys() - {"database_url"}:
        name = f"BANDIT_{field.upper()}"
        assert environment[name].startswith(f"${{{name}:")


@pytest.mark.parametrize("name", ["docker-compose.yml", "docker-compose.citus.yml"])
def test_every_container_rotates_its_log(name):
    for service in services(name).values():
        if "extends" not in service:
            assert service["logging"]["options"].keys() == {"max-size", "max-file"}


def test_each_alert_fires_when_it_should_and_only_then(needs):
    needs("promtool")
    subprocess.run(["promtool", "check", "rules", ROOT / "deploy/alerts.yml"], check=True)
    cases = Path(__file__).with_name("alerts_test.yml")
    subprocess.run(["promtool", "test", "rules", cases], check=True)


def test_the_alerts_read_metrics_that_the_server_has(server):
    used = set(re.findall(r"bandit_\w+", (ROOT / "deploy/alerts.yml").read_text()))
    served = server.http.get("/metrics").text
    assert used
    assert [name for name in used if not re.search(rf"\b{name}\b", served)] == []
