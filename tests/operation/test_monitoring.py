"""Verdicts and checks in the list, the metrics and the webhook."""

import base64
import re
import sqlite3
import threading
import time
from contextlib import closing
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from standardwebhooks import Webhook

from service.api.webhook import retry_after
from service.store import outbox
from tests.support.experiments import BERNOULLI, Trial, answer, reward
from tests.support.servers import Server, run_command, wait_until

pytestmark = pytest.mark.slow

NEXT_SECRET = "whsec_" + base64.b64encode(bytes(range(1, 33))).decode()
SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


class Receiver(ThreadingHTTPServer):
    """Verifies each message with the specification's own library, and answers with `status`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.retry_after, self.attempts = 200, "0", []
        url = f"http://127.0.0.1:{self.server_port}/hook?token=private"
        self.settings = {
            "BANDIT_WEBHOOK_URL": url,
            "BANDIT_WEBHOOK_SECRET": f"{SECRET},{NEXT_SECRET}",
        }

    def delivered(self):
        return [data for _, data, status in self.attempts if status == 200]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        message = Webhook(SECRET).verify(body, dict(self.headers))
        Webhook(NEXT_SECRET).verify(body, dict(self.headers))
        self.server.attempts.append((self.headers["webhook-id"], message["data"], status))
        self.send_response(status)
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def with_a_winner(http):
    experiment = Trial(http, arms=["a", "b"], model=BERNOULLI, min_share=0.5)
    values = iter([1, 0, 0, 1, 1, 1, 0, 1, 0, 0] * 30)
    experiment.play(300, lambda arm: next(values) if arm == "b" else 0, at_once=100)
    return experiment


def listed(http, **query):
    return answer(http.get("/v1/experiments", params=query))


def test_the_list_is_searched_filtered_and_sorted(each_server):
    http, tag = each_server.http, "listed-"
    first = Trial(http, key=f"{tag}b", description="100% Organic")
    second, third = Trial(http, key=f"{tag}C"), Trial(http, key=f"{tag}a_")
    third.batch(5)
    first.batch(2)
    second.change(status="paused")

    def found(**query):
        page = listed(http, **{"search": tag.upper()} | query)
        return [item["key"].removeprefix(tag) for item in page["items"]]

    assert found() == ["b", "C", "a_"]
    assert found(order="desc") == ["a_", "C", "b"]
    assert found(sort="key") == ["a_", "b", "C"]
    assert found(sort="round", order="desc") == ["a_", "b", "C"]
    assert found(sort="last_traffic", order="desc") == ["b", "a_", "C"]
    assert found(status="paused") == ["C"]
    assert (found(search="0% organ"), found(search=f"{tag}_"), found(verdict="clear")) == (
        ["b"],
        [],
        [],
    )
    page = listed(http, search=tag, sort="key", limit=2)
    assert (page["total"], found(sort="key", cursor=page["next_cursor"])) == (3, ["C"])


def test_a_search_finds_words_in_any_case_and_with_any_accents(each_server):
    http = each_server.http
    Trial(http, key="pricing-page-layout", description="Soldes d'ÉTÉ, Straße")
    for search in ("pricing layout", "layout  Pricing", "été", "ete", "e\u0301te\u0301 strasse"):
        assert "pricing-page-layout" in [
            item["key"] for item in listed(http, search=search)["items"]
        ]
    assert listed(http, search="pricing hiver")["total"] == 0


def test_attention_is_for_a_verdict_to_act_on_or_an_undermining_check(each_server):
    http = each_server.http
    winner, silent, young = with_a_winner(http), Trial(http, model=BERNOULLI), Trial(http)
    silent.play(100, lambda _: 1, at_once=100)
    silent.batch(1000)
    young.decide()

    def wanting():
        return {item["key"] for item in listed(http, attention=True)["items"] if item["attention"]}

    wait_until(lambda: {winner.key, silent.key} <= wanting())
    wait_until(lambda: listed(http, search=young.key)["items"][0]["verdict"])
    assert listed(http, search=winner.key)["items"][0]["leaders"] == ["b"]
    winner.change(status="shipped")
    assert not wanting() & {winner.key, young.key}


def test_one_damaged_experiment_stops_neither_the_list_nor_the_others(tmp_path):
    by_subject = {"model": BERNOULLI, "unit": "subject", "bulk_evaluation": True}
    by_subject["reward_window"] = {"seconds": 3600, "value": 0}
    with Server(f"sqlite:///{tmp_path}/bandit.db") as server:
        bad, good = Trial(server.http, **by_subject), Trial(server.http, **by_subject)
        bad.decide(subject="u")
        server.stop()
        with closing(sqlite3.connect(tmp_path / "bandit.db")) as database, database:
            database.execute("UPDATE settings SET definition = '{}' WHERE experiment_id = 1")
            database.execute("DELETE FROM summaries")
        http = server.start().http
        visitor = {"context": {"targetingKey": "u"}}
        failed, served = answer(http.post("/ofrep/v1/evaluate/flags", json=visitor))["flags"]
        assert (failed["errorCode"], served["reason"]) == ("GENERAL", "SPLIT")
        page = listed(http, limit=1)
        assert (page["items"], page["unreadable"]) == ([], [bad.key])
        assert listed(http, cursor=page["next_cursor"])["items"][0]["key"] == good.key
        wait_until(lambda: listed(http)["items"][0]["verdict"])
        assert "background work failed" in server.log()
        assert http.delete(bad.path).status_code == 204


def test_verdicts_and_checks_reach_the_list_and_the_metrics(each_server):
    http = each_server.http
    winner, silent = with_a_winner(http), Trial(http, model=BERNOULLI)
    silent.batch(500)
    wait_until(lambda: listed(http, search=winner.key, verdict="clear")["total"])
    checks = wait_until(lambda: listed(http, search=silent.key)["items"][0]["checks"])
    assert checks == silent.report()["checks"]
    metrics = wait_until(
        lambda: (
            f'bandit_checks{{check="{checks[0]["name"]}"}}' in (text := http.get("/metrics").text)
            and 'bandit_verdicts{state="clear"} 0' not in text
            and text
        )
    )
    assert silent.key not in metrics


def test_messages_are_signed_and_retried_in_order_through_a_restart(database_url, receiver):
    receiver.status = 503
    with Server(database_url, receiver.settings) as server:
        experiment = with_a_winner(server.http)
        wait_until(lambda: listed(server.http, verdict="clear")["total"])
        answer(experiment.post("arms", {"names": ["new"]}))
        wait_until(lambda: listed(server.http, verdict="open")["total"])
        wait_until(lambda: len(receiver.attempts) > 1 and "webhook failed" in server.log())
        server.kill()
        assert len({id_ for id_, _, _ in receiver.attempts}) == 1
        receiver.status = 200
        server.start()
        wait_until(
            lambda: (
                len(receiver.delivered()) > 1
                and receiver.delivered()[-1]["verdict"]["state"] == "open"
            )
        )
        assert "private" not in server.log()
    *_, won, reopened = receiver.delivered()
    assert (won["key"], won["verdict"]["state"], won["leaders"]) == (experiment.key, "clear", ["b"])
    assert reopened["before"]["verdict"] == "clear"


def test_each_breach_of_a_guardrail_is_told(tmp_path, receiver):
    metrics = {"errors": {"family": "bernoulli", "goal": "minimize", "guardrail": 0.2}}
    with Server(f"sqlite:///{tmp_path}/bandit.db", receiver.settings) as server:
        fixed = {"name": "fixed"}
        experiment = Trial(server.http, model=BERNOULLI, policy=fixed, metrics=metrics)

        def told_of_breaking(arm, *earlier):
            def errors(decision):
                return {"errors": int(decision["arms"] == [arm] or decision["round"] % 10 == 0)}

            made = experiment.batch(1000)
            experiment.tell(*(reward(d, d["round"] % 2) | {"metrics": errors(d)} for d in made))
            expected = sorted([*earlier, arm])
            return wait_until(
                lambda: [data for data in receiver.delivered() if data["retired"] == expected]
            )[0]

        assert told_of_breaking("b")["breaches"] == {"b": ["errors"]}
        assert told_of_breaking("c", "b")["breaches"]["c"] == ["errors"]


def test_a_receiver_is_left_alone_for_as_long_as_it_asks(tmp_path, receiver):
    receiver.status, receiver.retry_after = 429, "600"
    with Server(f"sqlite:///{tmp_path}/bandit.db", receiver.settings) as server:
        with_a_winner(server.http)
        wait_until(lambda: "webhook failed" in server.log())
    with closing(sqlite3.connect(tmp_path / "bandit.db")) as database:
        query = "SELECT max(due_at - created_at) / 1e6 FROM notifications"
        assert 600 <= database.execute(query).fetchone()[0] < 900


def test_retry_after_may_be_a_date_and_pauses_are_spread_and_bounded():
    def asked(text):
        return retry_after(httpx.Response(503, headers={"Retry-After": text}))

    assert asked(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(600, abs=30)
    assert asked("soon") == asked("-1") == asked("nan") == 0
    pauses = {outbox.pause(3, 0) for _ in range(20)}
    assert len(pauses) == 20
    assert all(8 <= pause <= 10 for pause in pauses)
    assert outbox.pause(0, asked("9" * 400)) <= 4500


class SocksHandler(Handler):
    """Plays a SOCKS 5 proxy (RFC 1928), and then the receiver behind it."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        name_length = self.rfile.read(5)[4]
        assert self.rfile.read(name_length + 2)[:-2] == b"receiver.invalid"
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        super().handle()


@pytest.mark.parametrize("scheme", ["socks5", "socks4"])
def test_a_socks_proxy_is_used_or_its_failure_is_told(tmp_path, receiver, scheme):
    receiver.RequestHandlerClass = SocksHandler
    settings = receiver.settings | dict.fromkeys(["http_proxy", "https_proxy", "no_proxy"], "")
    settings["all_proxy"] = f"{scheme}://127.0.0.1:{receiver.server_port}"
    settings["BANDIT_WEBHOOK_URL"] = "http://receiver.invalid/hook"
    with Server(f"sqlite:///{tmp_path}/bandit.db", settings) as server:
        if scheme == "socks5":
            key = with_a_winner(server.http).key
            assert wait_until(receiver.delivered)[0]["key"] == key
        else:
            wait_until(lambda: server.log().count("background work failed") > 1)
            metrics = server.http.get("/metrics").text
            assert re.search(r'bandit_background_failures_total{task="webhook"} [1-9]', metrics)


def test_two_replicas_tell_of_a_change_once(postgres, receiver):
    url = postgres.new_database()
    with Server(url, receiver.settings) as one, Server(url, receiver.settings):
        keys = [with_a_winner(one.http).key for _ in range(5)]

        def won():
            found = receiver.delivered()
            return [data["key"] for data in found if data["verdict"]["state"] == "clear"]

        wait_until(lambda: set(won()) == set(keys))
        last = with_a_winner(one.http).key
        wait_until(lambda: last in won())
        assert sorted(won()) == sorted([*keys, last])


@pytest.mark.parametrize("secret", ["", "whsec_c2hvcnQ="])
def test_a_webhook_needs_a_good_secret(tmp_path, secret):
    result = run_command(
        "migrate",
        BANDIT_DATABASE_URL=f"sqlite:///{tmp_path}/bandit.db",
        BANDIT_WEBHOOK_URL="http://127.0.0.1:9/hook",
        BANDIT_WEBHOOK_SECRET=secret,
    )
    assert result.returncode
    assert "BANDIT_WEBHOOK_SECRET" in result.stderr
