import pytest

from tests.support.experiments import Trial, answer, definition, problem, reward
from tests.support.servers import COMMAND, Server, run_command

KEYS = {
    "BANDIT_ADMIN_KEYS": "admin-one, admin-two",
    "BANDIT_CLIENT_KEYS": "client-one",
    "BANDIT_READ_KEYS": "reader-one",
}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('guarded')}/bandit.db", KEYS) as server:
        server.http.headers.update(bearer("admin-two"))
        yield server


def every_operation(server):
    paths = answer(server.http.get("/openapi.json"))["paths"]
    found = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    return [(method, path) for method, path in found if path.startswith("/v1")]


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer admin-on", "Basic admin-one", "admin-one"]
)
def test_every_route_needs_a_valid_key(guarded, header):
    for method, path in every_operation(guarded):
        response = guarded.http.request(method, path, headers={"Authorization": header})
        problem(response, 401, "unauthorized")
        assert response.headers["WWW-Authenticate"] == "Bearer"


def test_each_role_reaches_its_own_routes_only(guarded):
    operations = every_operation(guarded)

    def allowed(key):
        sent = {each: guarded.http.request(*each, headers=bearer(key)) for each in operations}
        return {each for each, response in sent.items() if response.status_code not in (401, 403)}

    assert allowed("admin-one") == set(operations)
    assert allowed("reader-one") == {each for each in operations if each[0] == "GET"}
    routes = ("decisions", "decisions/batch", "rewards")
    assert allowed("client-one") == {("POST", f"/v1/experiments/{{key}}/{r}") for r in routes}


def test_a_client_key_runs_the_loop_and_no_key_is_logged(guarded):
    path = Trial(guarded.http).path
    client = bearer("client-one")
    decision = answer(guarded.http.post(f"{path}/decisions", headers=client), 201)
    body = {"rewards": [reward(decision, "good")]}
    answer(guarded.http.post(f"{path}/rewards", json=body, headers=client))
    assert answer(guarded.http.get("/v1/access")) == {"role": "admin"}
    assert "/decisions" in guarded.log()
    assert "-one" not in guarded.log()
    assert "-two" not in guarded.log()


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/docs", "/openapi.json", "/"])
def test_routes_without_experiment_data_need_no_key(guarded, path):
    headers = {"Authorization": "", "Host": "bandit.example"}
    assert guarded.http.get(path, headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "localhost.other.example"},
        {"Host": "127.0.0.1.other.example:8000"},
    ],
)
def test_without_keys_another_site_cannot_drive_the_server(server, headers):
    experiment = Trial(server.http)
    problem(
        server.http.post(f"{experiment.path}/decisions", headers=headers), 403, "foreign-origin"
    )
    problem(server.http.get(experiment.path, headers=headers), 403, "foreign-origin")
    assert experiment.report()["round"] == 0


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_without_keys_the_servers_own_pages_work(server, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    answer(server.http.post("/v1/experiments", json=definition(), headers=headers), 201)


def test_a_public_address_needs_keys_or_consent(tmp_path):
    url = f"sqlite:///{tmp_path}/bandit.db"
    refused = run_command("serve", "--host", "0.0.0.0", BANDIT_DATABASE_URL=url)
    assert refused.returncode == 1
    assert "BANDIT_ADMIN_KEYS" in refused.stderr
    with Server(url, command=(*COMMAND, "serve", "--no-auth")) as server:
        answer(server.http.get("/v1/experiments", headers={"Host": "bandit.internal"}))
