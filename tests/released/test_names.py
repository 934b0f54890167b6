"""Every released route, field, flag and setting is still there, and every documented name."""

import pytest

from tests.released import surface
from tests.released.compare import differences, recorded
from tests.support.experiments import answer
from tests.support.servers import Server


def test_routes_and_their_fields(server):
    current = surface.routes(answer(server.http.get("/openapi.json")))
    assert list(differences(recorded("routes.json.gz"), current)) == []


@pytest.mark.parametrize("path", ["/", "/docs", "/metrics", "/healthz", "/readyz"])
def test_pages(server, path):
    assert server.http.get(path).status_code == 200


def test_commands_and_their_flags():
    assert list(differences(recorded("commands.json"), surface.commands())) == []


def test_python_names_and_signatures():
    assert list(differences(recorded("python.json"), surface.python_names())) == []


def test_settings(tmp_path):
    roles = ("admin", "client", "read")
    settings = {f"BANDIT_{role.upper()}_KEYS": f"spare-{role},{role}-key" for role in roles}
    settings |= {"BANDIT_CACHE_MB": "0", "BANDIT_LOG_LEVEL": "ERROR"}
    with Server(f"sqlite:///{tmp_path}/named.db", settings) as server:
        for role, statuses in zip(roles, ([200, 404], [403, 404], [200, 403]), strict=True):
            server.http.headers["Authorization"] = f"Bearer {role}-key"
            read = server.http.get("/v1/experiments")
            decide = server.http.post("/v1/experiments/absent/decisions")
            assert [read.status_code, decide.status_code] == statuses
        assert (tmp_path / "named.db").exists()
        assert server.log() == ""


def test_the_comparison_allows_additions_only():
    released = {"kept": [{"a": 1.0}], "changed": 1, "removed": None}
    current = {"kept": [{"a": 1.0, "added": 2}], "changed": 2}
    assert list(differences(released, current)) == ["/changed was 1 and is 2", "/removed is gone"]
