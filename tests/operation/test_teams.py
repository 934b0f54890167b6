"""Several teams on two replicas, and the retention that those replicas share."""

import json
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from service.store import connecting, retention
from tests.support.experiments import BERNOULLI, Trial, answer, problem
from tests.support.proxies import documented_nginx
from tests.support.servers import Server, run_command, wait_until

pytestmark = pytest.mark.slow

DEFINITION = """
key: {key}
arms: [on, no]
model: {{family: amount}}
unit: subject
reward_window: {{seconds: 3600, value: 0}}
"""


def as_key(secret):
    return {"Authorization": f"Bearer {secret}"}


def test_two_teams_and_a_web_page_share_two_replicas(postgres, tmp_path):
    url, settings = postgres.new_database(), {"BANDIT_ADMIN_KEYS": "root"}
    with Server(url, settings) as one, Server(url, settings) as two:

        def new_key(name, role, pattern):
            body = {"name": name, "role": role, "experiments": [pattern]}
            return answer(one.http.post("/v1/keys", json=body, headers=as_key("root")), 201)[
                "secret"
            ]

        def apply(key, secret, server):
            (file := tmp_path / f"{key}.yaml").write_text(DEFINITION.format(key=key))
            result = run_command("apply", file, "--url", server.url, BANDIT_KEY=secret)
            return result.returncode, result.stdout.strip()

        shop, search = new_key("shop", "admin", "shop-*"), new_key("search", "admin", "search-*")
        page = new_key("page", "public", "shop-*")
        answer(two.http.get("/v1/access", headers=as_key(new_key("at-once", "reader", "*"))))
        assert apply("shop-cart", shop, one) == (0, "shop-cart: created")
        assert apply("shop-cart", shop, two) == (0, "shop-cart: unchanged")
        assert apply("search-rank", search, two) == (0, "search-rank: created")
        assert apply("shop-cart", search, two) == (2, "")

        cart, rank = "/v1/experiments/shop-cart", "/v1/experiments/search-rank"
        visitor = {"json": {"subject": "u1"}, "headers": as_key(page)}
        for http in (one.http, two.http):
            for secret, own, other in ((shop, cart, rank), (search, rank, cart)):
                name, headers = own.rpartition("/")[2], as_key(secret)
                listed = answer(http.get("/v1/experiments", headers=headers))["items"]
                record = answer(http.get("/v1/changes", headers=headers))["items"]
                assert [each["key"] for each in listed] == [name]
                assert [(each["experiment"], each["by"]) for each in record] == [
                    (name, name.partition("-")[0])
                ]
                problem(http.delete(other, headers=headers), 403)
                problem(http.get(f"{other}/export", headers=headers), 403)
            answer(http.post(f"{cart}/decisions", **visitor))
            problem(http.post(f"{rank}/decisions", **visitor), 403)
            problem(http.get(f"{cart}/report", headers=as_key(page)), 403)

        # The page sends the order's id first, and the backend's order still counts.
        order = {"id": "order-1", "subject": "u1"}
        for secret, value in ((page, 0), (shop, 50)):
            body = {"events": [order | {"value": value}]}
            receipt = answer(two.http.post(f"{cart}/events", json=body, headers=as_key(secret)))
            assert receipt["accepted"] == 1
        (decision,) = answer(one.http.get(f"{cart}/decisions", headers=as_key(shop)))["items"]
        assert [play["value"] for play in decision["rewards"]] == [50]

        assert one.http.delete("/v1/keys/page", headers=as_key("root")).status_code == 204
        problem(one.http.post(f"{cart}/decisions", **visitor), 401)
        # However slow the machine, a request that is sent 5 s later must not be served.
        time.sleep(5)
        problem(two.http.post(f"{cart}/decisions", **visitor), 401)


class SignIn(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(202 if self.headers["Cookie"] == "signed=in" else 401)
        self.end_headers()


def test_the_documented_authenticating_proxy_adds_a_key_for_those_signed_in(tmp_path, needs):
    needs("nginx")
    with ExitStack() as stack:
        url = f"sqlite:///{tmp_path}/bandit.db"
        server = stack.enter_context(Server(url, {"BANDIT_ADMIN_KEYS": "TEAM_KEY"}))
        provider = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), SignIn))
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        stack.callback(provider.shutdown)
        ports = {":8000": f":{server.port}", ":4180": f":{provider.server_port}"}
        server.http.base_url = stack.enter_context(documented_nginx("keys.md", ports))
        assert server.http.get("/v1/access").status_code == 401
        server.http.headers.update({"Cookie": "signed=in", "Origin": "https://bandit.example"})
        path = f"{Trial(server.http).path}/decisions"
        assert (
            server.http.post(path, headers={"Origin": "https://other.example"}).status_code == 403
        )


def test_the_server_prunes_by_itself_and_keeps_what_it_learned(database_url):
    with ExitStack() as stack:
        replicas = 1 if database_url.startswith("sqlite") else 2
        settings = {"BANDIT_RETENTION": "1s"}
        servers = [stack.enter_context(Server(database_url, settings)) for _ in range(replicas)]
        experiment = Trial(servers[0].http, model=BERNOULLI)
        for _ in range(2):
            experiment.remember(a=[1] * 10)
            experiment.batch(50)
            wait_until(lambda: not experiment.get("decisions")["items"])

        def pruned():
            lines = [json.loads(line) for each in servers for line in each.log().splitlines()]
            return sum(line.get("decisions", 0) for line in lines if line["event"] == "pruned")

        wait_until(lambda: pruned() == 100)
        assert (experiment.total("plays"), experiment.total("observations")) == (120, 20)
        assert run_command("verify", BANDIT_DATABASE_URL=database_url).returncode == 0


def test_one_replica_gets_a_pass_of_pruning(database_url):
    with connecting.open_database(database_url) as database:
        database.claim()
        connecting.migrate(database)
        seen_by_both = retention._due(database)
        held = retention._move(database, seen_by_both, 60)
        assert held is not None
        assert retention._move(database, seen_by_both, 60) is retention._due(database) is None
        retention._move(database, held, 0)
        assert retention._due(database) is not None


def test_a_retention_that_is_no_age_stops_the_start(tmp_path):
    url = f"sqlite:///{tmp_path}/bandit.db"
    result = run_command("migrate", BANDIT_DATABASE_URL=url, BANDIT_RETENTION="90")
    assert "BANDIT_RETENTION: '90' is not an age" in result.stderr
