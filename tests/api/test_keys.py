"""Named keys: their scope on every route, the public role, and the record of who did what."""

import asyncio
import uuid
from contextlib import ExitStack

import httpx
import pytest

from service.api.keyring import Keyring
from service.experiments.principal import Principal
from service.experiments.refusals import Cause, Refusal
from service.store.access_keys import AccessKey
from tests.conftest import DATABASES, new_database
from tests.support.experiments import BERNOULLI, Trial, answer, definition, problem, reward
from tests.support.servers import Server, wait_until

FLAGS = "/ofrep/v1/evaluate/flags"
BY_SUBJECT = {
    "model": BERNOULLI,
    "policy": {"name": "fixed"},
    "unit": "subject",
    "reward_window": {"seconds": 3600, "value": 0},
    "bulk_evaluation": True,
}


@pytest.fixture(scope="module", params=DATABASES)
def guarded(request, tmp_path_factory):
    url = new_database(request, tmp_path_factory, request.param)
    with Server(url, {"BANDIT_ADMIN_KEYS": "root"}) as server:
        server.http.headers["X-API-Key"] = "root"
        yield server


@pytest.fixture
def team():
    """A prefix of experiment keys that no other test uses."""
    return f"t{uuid.uuid4().hex[:8]}"


@pytest.fixture
def key_for(guarded, team):
    """Makes a key that reaches the team's experiments, and returns a client that sends it."""
    with ExitStack() as stack:

        def make(role, **fields):
            body = {"name": f"{team}-{role}", "role": role, "experiments": [f"{team}-*"]} | fields
            headers = {"X-API-Key": answer(guarded.http.post("/v1/keys", json=body), 201)["secret"]}
            client = httpx.Client(
                base_url=guarded.url, headers=headers, trust_env=False, timeout=60
            )
            return stack.enter_context(client)

        yield make


def operations(server):
    """Every documented operation that needs a key."""
    document = answer(server.http.get("/openapi.json"))
    for path, methods in document["paths"].items():
        for method in methods:
            if path not in ("/healthz", "/readyz", "/metrics"):
                yield method.upper(), path


@pytest.mark.parametrize("role", ["admin", "reader", "client", "public"])
def test_a_scope_holds_on_every_documented_route(guarded, team, key_for, role):
    own = Trial(guarded.http, key=f"{team}-own", **BY_SUBJECT)
    # Near misses: another case, the pattern in the middle, and no dash.
    names = (f"{team.upper()}-x", f"x-{team}-x", f"{team}x")
    others = [Trial(guarded.http, key=name, **BY_SUBJECT) for name in names]
    http = key_for(role)
    # A route without an experiment in its path must be added here, with a request that would leak.
    bodies = {
        ("GET", "/v1/access"): None,
        ("GET", "/v1/changes"): None,
        ("GET", "/v1/experiments"): None,
        ("POST", FLAGS): {"context": {"targetingKey": "u"}},
        ("POST", "/v1/plan"): {"rate": 0.1, "lift": 0.5},
        ("POST", "/v1/review"): definition(),
    }
    seen = ""
    for method, path in operations(guarded):
        if "{key}" in path:
            for key in (*names, "absent"):
                problem(http.request(method, path.format(key=key, id="1")), 403, "forbidden")
        elif path.startswith("/v1/keys") or (method, path) == ("POST", "/v1/experiments"):
            body = definition(key=f"{team}x2")
            problem(http.request(method, path.format(name=f"{team}-{role}"), json=body), 403)
        else:
            response = http.request(method, path, json=bodies[method, path])
            assert response.status_code in (200, 403), response.text
            seen += response.text
    assert own.key in seen
    assert not any(name in seen for name in (*names, "key_created"))
    assert [other.report()["round"] for other in others] == [0, 0, 0]


def test_a_scoped_key_does_its_work_and_the_record_names_it(guarded, team, key_for):
    admin, by = key_for("admin"), f"{team}-admin"
    experiment = Trial(admin, key=f"{team}-a")
    experiment.decide()
    experiment.change(status="paused")
    answer(guarded.http.patch(experiment.path, json={"description": "new"}))
    assert answer(admin.get("/v1/experiments"))["total"] == 1
    assert admin.get(f"{experiment.path}/export").is_success
    assert admin.delete(experiment.path).status_code == 204
    Trial(admin, key=experiment.key)

    record = answer(admin.get("/v1/changes"))["items"]
    assert [(each["kind"], each["by"]) for each in record] == [
        ("created", by),
        ("status", by),
        ("description", "BANDIT_ADMIN_KEYS[1]"),
        ("deleted", by),
        ("created", by),
    ]
    assert (record[1]["round"], record[1]["after"]) == (1, "paused")
    for order, expected in (("asc", record), ("desc", record[::-1])):
        query, pages = {"experiment": experiment.key, "limit": 2, "order": order}, []
        while query.get("cursor", "") is not None:
            page = answer(guarded.http.get("/v1/changes", params=query))
            pages, query["cursor"] = pages + page["items"], page["next_cursor"]
        assert pages == expected
    assert f'"key":"{by}"' in guarded.log()


def test_a_key_is_shown_once_recorded_and_revoked(guarded, team, key_for):
    reader, name = key_for("reader", experiments=None), f"{team}-reader"
    secret = reader.headers["X-API-Key"]
    assert answer(reader.get("/v1/access")) == {"name": name, "role": "reader", "experiments": None}
    assert "key_created" not in reader.get("/v1/changes", params={"order": "desc"}).text
    problem(guarded.http.post("/v1/keys", json={"name": name, "role": "admin"}), 409, "key-exists")
    listed = guarded.http.get("/v1/keys")
    assert name in [key["name"] for key in answer(listed)["items"]]

    assert guarded.http.delete(f"/v1/keys/{name}").status_code == 204
    problem(reader.get("/v1/access"), 401)
    problem(guarded.http.delete(f"/v1/keys/{name}"), 404, "key-not-found")
    record = guarded.http.get("/v1/changes", params={"order": "desc", "limit": 2})
    revoked, created = answer(record)["items"]
    assert (revoked["kind"], created["kind"]) == ("key_revoked", "key_created")
    assert revoked["before"]["name"] == created["after"]["name"] == name
    assert secret[4:] not in listed.text + record.text + guarded.log()


@pytest.mark.parametrize(
    "fields",
    [
        {"role": "public"},
        {"experiments": []},
        {"experiments": ["shop-?"]},
        {"experiments": ["*a*a*a*b"]},
        {"rate_limit": 5},
        {"name": "markov-bandit"},
    ],
)
def test_a_key_that_makes_no_sense_is_refused(server, fields):
    problem(server.http.post("/v1/keys", json={"name": "k", "role": "client"} | fields), 422)


def test_a_named_key_keeps_its_limits_on_a_server_that_needs_no_key(server, team):
    body = {"name": team, "role": "reader"}
    headers = {"X-API-Key": answer(server.http.post("/v1/keys", json=body), 201)["secret"]}
    problem(server.http.post("/v1/experiments", json=definition(), headers=headers), 403)


def test_a_public_key_reaches_single_decisions_rewards_and_events_only(guarded, team, key_for):
    page = key_for("public")
    allowed = {
        (method, path.removeprefix("/v1/experiments/{key}"))
        for method, path in operations(guarded)
        if page.request(method, path.format(key=f"{team}-a", id=1, name="a")).status_code != 403
    }
    paths = ("/decisions", "/rewards", "/events", FLAGS, f"{FLAGS}/{{key}}")
    assert allowed == {("POST", path) for path in paths}


def test_a_public_key_runs_the_loop(guarded, team, key_for):
    experiment, page = Trial(guarded.http, key=f"{team}-a"), key_for("public")
    decision = answer(page.post(f"{experiment.path}/decisions"), 201)
    answer(page.post(f"{experiment.path}/rewards", json={"rewards": [reward(decision, "good")]}))
    assert experiment.total("observations") == 1


def test_a_public_key_cannot_tell_whether_or_when_a_subject_came(guarded, team, key_for):
    audience = {"audience": {"bot": [None]}, "payloads": {"a": 1, "b": 2, "c": 3}}
    experiment = Trial(guarded.http, key=f"{team}-a", **BY_SUBJECT, **audience)
    page, path = key_for("public"), experiment.path
    first = experiment.decide(subject="known")
    answer(experiment.post("events", {"events": [{"id": "known", "subject": "known"}]}))

    def learned_of(subject):
        """All that the page is told, but for the arm, which it has to be."""
        told, body = [], {"subject": subject}
        for extra in ({"context": {"bot": True}}, {}, {}):
            headers = {"Idempotency-Key": f"{subject}{len(extra)}"}
            response = page.post(f"{path}/decisions", json=body | extra, headers=headers)
            decision = response.json()
            assert decision.pop("created_at") > first["created_at"]
            hidden = {"arms": None, "payloads": None} if decision["enrolled"] else {}
            told.append((response.status_code, decision | hidden))
        flag = answer(
            page.post(f"{FLAGS}/{experiment.key}", json={"context": {"targetingKey": subject}})
        )
        event = {"id": subject, "subject": subject}
        return [
            *told,
            flag["metadata"],
            answer(page.post(f"{path}/events", json={"events": [event]})),
        ]

    assert learned_of("known") == learned_of("new")
    assert (
        answer(page.post(f"{path}/decisions", json={"subject": "known"}))["arms"] == first["arms"]
    )


def test_a_public_key_cannot_harm_the_backend(guarded, team, key_for):
    page = key_for("public")
    sticky = Trial(guarded.http, key=f"{team}-sticky", sticky_seconds=3600)
    pinning = {"subject": "victim", "exclude": ["a", "b"]}
    problem(page.post(f"{sticky.path}/decisions", json=pinning), 403)

    taken = answer(page.post(f"{sticky.path}/decisions", headers={"Idempotency-Key": "r1"}), 201)
    assert answer(sticky.post("decisions", {"subject": "u"}, key="r1"), 201)["id"] != taken["id"]

    limited = Trial(guarded.http, key=f"{team}-limited", max_pending=1)
    problem(page.post(f"{limited.path}/decisions"), 403)
    problem(page.post(f"{FLAGS}/{limited.key}", json={"context": {"targetingKey": "u"}}), 403)
    assert limited.report()["round"] == 0

    for content in (b"{}".ljust(70_000), iter([b"{}".ljust(70_000)])):
        problem(page.post(f"{sticky.path}/decisions", content=content), 413)


def test_a_public_keys_rate_limit_counts_items_and_spares_other_keys(guarded, team, key_for):
    experiment = Trial(guarded.http, key=f"{team}-a", **BY_SUBJECT)
    page = key_for("public", rate_limit=1)
    events = {"events": [{"id": str(n), "subject": "u"} for n in range(500)]}
    answer(page.post(f"{experiment.path}/events", json=events))
    for path in (f"{experiment.path}/decisions", FLAGS):
        refused = page.post(path, json={"subject": "u"})
        problem(refused, 429, "rate-limited")
        assert refused.headers["Retry-After"]
    experiment.decide(subject="u")


def test_checking_a_key_reads_nothing_and_a_cut_off_replica_stops_trusting_it(monkeypatch):
    class Store:
        reads = 0

        async def read_keys(self, _):
            self.reads += 1
            if self.reads > 1:
                raise Refusal(Cause.DATABASE_UNAVAILABLE, "")
            return 1, [AccessKey("hash", Principal("k", "client"), None, 0)]

    async def story():
        store = Store()
        keyring = Keyring(store)
        polling = asyncio.create_task(keyring.run())
        assert {(await keyring.find("hash")).name for _ in range(100)} == {"k"}
        assert store.reads == 1
        await asyncio.gather(polling, return_exceptions=True)
        monkeypatch.setattr("service.api.keyring._TRUSTED_SECONDS", 0.5)
        monkeypatch.setattr("service.api.keyring._WAITING_SECONDS", 0.01)
        with pytest.raises(Refusal, match="cannot be checked"):
            await keyring.find("hash")

    asyncio.run(story())


def test_a_log_line_carries_the_callers_trace(guarded):
    trace = f"00-{uuid.uuid4().hex}-00f067aa0ba902b7-01"
    guarded.http.get("/v1/access", headers={"traceparent": "not a trace"})
    guarded.http.get("/v1/access", headers={"traceparent": trace})
    wait_until(lambda: f'"traceparent":"{trace}"' in guarded.log())
    assert "not a trace" not in guarded.log()
