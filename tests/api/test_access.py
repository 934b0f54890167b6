import re
from contextlib import ExitStack

import pytest

from service.api.config import checked_root_path
from tests.support.experiments import Trial, answer, definition, problem, reward
from tests.support.prefix_proxy import under_prefix
from tests.support.servers import COMMAND, Server, run_command

KEYS = {
    "BANDIT_ADMIN_KEYS": "admin-one, admin-two",
    "BANDIT_CLIENT_KEYS": "client-one",
    "BANDIT_READ_KEYS": "reader-one",
}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module", params=["", "/bandit"], ids=["plain", "behind-nginx"])
def guarded(request, tmp_path_factory):
    """A server with keys, called directly or through a proxy that strips a prefix."""
    url, prefix = f"sqlite:///{tmp_path_factory.mktemp('guarded')}/bandit.db", request.param
    with ExitStack() as stack:
        server = stack.enter_context(Server(url, KEYS, (*COMMAND, "serve", "--root-path", prefix)))
        if prefix:
            server.http.base_url = server.url = stack.enter_context(
                under_prefix(server.url, prefix)
            )
        server.http.headers.update(bearer("admin-two"))
        yield server


def every_operation(server):
    paths = answer(server.http.get("/openapi.json"))["paths"]
    found = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    return [(method, path) for method, path in found if path.startswith(("/v1", "/ofrep"))]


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
    questions = {("POST", "/v1/plan"), ("POST", "/v1/review")}
    reads = {each for each in operations if each[0] == "GET"} - {("GET", "/v1/keys")}
    assert allowed("reader-one") == reads | questions
    routes = ("decisions", "decisions/batch", "rewards", "events", "assignments")
    for_clients = {("POST", f"/v1/experiments/{{key}}/{route}") for route in routes}
    for_clients |= {("GET", "/v1/experiments/{key}/allocation")}
    for_clients |= {("POST", f"/ofrep/v1/evaluate/flags{rest}") for rest in ("", "/{key}")}
    assert allowed("client-one") == for_clients & set(operations)


@pytest.mark.parametrize(
    "request_line", ["GET /v2/experiments", "GET /ui/a/b", "GET /metrics/a", "GET //v1/experiments"]
)
def test_what_is_not_listed_as_open_needs_a_key(guarded, request_line):
    method, path = request_line.split()
    problem(guarded.http.request(method, guarded.url + path, headers={"Authorization": ""}), 401)


def test_a_key_may_come_in_x_api_key(guarded):
    def ask(key):
        return guarded.http.get("/v1/access", headers={"Authorization": "", "X-API-Key": key})

    assert answer(ask("reader-one")) == {
        "name": "BANDIT_READ_KEYS[1]",
        "role": "reader",
        "experiments": None,
    }
    problem(ask("reader-on"), 401)


def test_a_client_key_runs_the_loop_and_no_key_is_logged(guarded):
    path = Trial(guarded.http).path
    client = bearer("client-one")
    decision = answer(guarded.http.post(f"{path}/decisions", headers=client), 201)
    body = {"rewards": [reward(decision, "good")]}
    answer(guarded.http.post(f"{path}/rewards", json=body, headers=client))
    assert answer(guarded.http.get("/v1/access"))["role"] == "admin"
    assert "/decisions" in guarded.log()
    assert "-one" not in guarded.log()
    assert "-two" not in guarded.log()


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/docs", "/openapi.json", "/"])
def test_routes_without_experiment_data_need_no_key(guarded, path):
    headers = {"Authorization": "", "Host": "bandit.example"}
    assert guarded.http.get(path, headers=headers).status_code == 200


@pytest.mark.parametrize("path", ["/", "/ui/any", "/docs"])
def test_a_pages_links_lead_to_this_server_and_need_no_key(guarded, path):
    page = guarded.http.get(path)
    links = set(re.findall(r"""(?:src="|href="|url: ')([^"'#]+)""", page.text))
    assert len(links) >= 4
    for link in links:
        assert guarded.http.get(page.url.join(link), headers={"Authorization": ""}).is_success, link


def test_location_and_the_openapi_document_lead_to_this_server(guarded):
    created = guarded.http.post("/v1/experiments", json=definition())
    assert answer(guarded.http.get(created.url.join(created.headers["Location"]))) == created.json()
    servers = answer(guarded.http.get("/openapi.json")).get("servers", [{"url": "/"}])
    assert str(created.url.join(servers[0]["url"])).rstrip("/") == guarded.url


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/v1/experiments", "GET, POST"),
        ("/v1/experiments/any", "DELETE, GET, PATCH, PUT"),
        ("/v1/experiments/any/decisions", "GET, POST"),
        ("/healthz", "GET, HEAD"),
        ("/assets/api.js", "GET, HEAD"),
    ],
)
def test_a_405_names_every_method_of_the_path(guarded, path, allowed):
    response = guarded.http.request("PURGE", path)
    problem(response, 405)
    assert response.headers["Allow"] == allowed


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_a_probe_may_use_head(guarded, path):
    assert guarded.http.head(path, headers={"Authorization": ""}).status_code == 200


@pytest.mark.parametrize("prefix", ["bandit", "//other.example", "/a/../b", '/a"b'])
def test_a_bad_root_path_is_refused(prefix):
    with pytest.raises(ValueError, match="is not a root path"):
        checked_root_path(prefix)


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


@pytest.mark.slow
def test_a_public_address_needs_keys_or_consent(tmp_path):
    url = f"sqlite:///{tmp_path}/bandit.db"
    refused = run_command("serve", "--host", "0.0.0.0", BANDIT_DATABASE_URL=url)
    assert refused.returncode == 1
    assert "BANDIT_ADMIN_KEYS" in refused.stderr
    with Server(url, command=(*COMMAND, "serve", "--no-auth")) as server:
        answer(server.http.get("/v1/experiments", headers={"Host": "bandit.internal"}))
