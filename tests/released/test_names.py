"""Every released route, field, flag, setting and Python name is still there."""

from operator import attrgetter

import pytest

import markov_bandit as mb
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
    assert list(differences(recorded("python.json.gz"), surface.python_names())) == []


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


def test_what_an_own_policy_reads():
    seen = []

    class FirstArm:
        def choose(self, bandit, challenger, excluded):
            seen.append(set(bandit.changed))
            return [0], None

    bandit = mb.Bandit(mb.Model(mb.Bernoulli(), (0.0, 1.0)), FirstArm(), 2, half_life=1)
    for state in (1, 0, 0, 1):
        decision = bandit.decide()
        observation = mb.Observation(decision.round, decision.play_numbers[0], state, float(state))
        bandit.observe(decision.arms[0], observation)

    assert seen == [{0, 1}, {0}]
    assert attrgetter("round", "turns", "plays", "half_life")(bandit) == (4, 4, 1, 1)
    assert bandit.active_arms == 2
    arm = bandit.arms[0]
    assert attrgetter("active", "plays", "missed")(arm.usage) == (True, 3, 0)
    assert (arm.pending, arm.evidence.skipped, arm.evidence.latest.round) == (0, 0, 4)
    # Its rewards were 1, 0 and 1, in rounds 1, 3 and 4.
    sums = attrgetter("count", "total", "mean")
    assert sums(arm.evidence.lifetime) == pytest.approx((3, 2, 2 / 3))
    assert sums(arm.evidence.weighted) == pytest.approx((13 / 8, 9 / 8, 9 / 13))
    assert list(arm.evidence.lifetime.state_counts) == [1, 2]
    assert list(arm.evidence.lifetime.transitions) == [0, 1, 1, 0]
    assert bandit.has_share(arm.usage, 0.5)
    assert not bandit.has_share(bandit.arms[1].usage, 0.5)


def test_the_comparison_allows_additions_only():
    released = {"kept": [{"a": 1.0}], "changed": 1, "removed": None}
    current = {"kept": [{"a": 1.0, "added": 2}], "changed": 2}
    assert list(differences(released, current)) == ["/changed was 1 and is 2", "/removed is gone"]
