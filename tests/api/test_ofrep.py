import json
import os
import shutil
import subprocess
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.any_json import JSON_VALUES, NAMES
from tests.support.dashboard import chromium
from tests.support.experiments import BERNOULLI, Trial, answer
from tests.support.servers import Server, wait_until

FLAGS = "/ofrep/v1/evaluate/flags"
VISITOR = {"context": {"targetingKey": "visitor"}}
NESTED = {"n": 3, "roles": ["editor"], "team": {"size": 4}}
IN_BULK = {
    "model": BERNOULLI,
    "unit": "subject",
    "reward_window": {"seconds": 3600, "value": 0},
    "bulk_evaluation": True,
}
BAD_BODIES = [
    ("{", "PARSE_ERROR"),
    ("{}", "TARGETING_KEY_MISSING"),
    ('{"context": {"plan": "pro"}}', "TARGETING_KEY_MISSING"),
    ('{"context": []}', "INVALID_CONTEXT"),
    ('{"context": {"targetingKey": true}}', "INVALID_CONTEXT"),
    (
        '{"context": {"targetingKey": "u", "address": {"city": "Lyon"}, "address.city": 1}}',
        "INVALID_CONTEXT",
    ),
]


def as_evaluation(context):
    return {"context": {"targetingKey": "u"} | context}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A server of its own, since the bulk route reaches every experiment."""
    keys = {"BANDIT_ADMIN_KEYS": "admin", "BANDIT_CLIENT_KEYS": "client"}
    with Server(f"sqlite:///{tmp_path_factory.mktemp('ofrep')}/bandit.db", keys) as server:
        server.http.headers.update({"X-API-Key": "admin", "Content-Type": "application/json"})
        yield server


@pytest.fixture
def sdk(service):
    provider = OFREPProvider(
        service.url, headers_factory=lambda: {"Authorization": "Bearer client"}, timeout=60
    )
    provider.session.trust_env = False
    openfeature.set_provider_and_wait(provider)
    yield openfeature.get_client()
    openfeature.clear_providers()


def test_the_python_provider_gets_a_decision_that_can_be_rewarded(service, sdk):
    experiment = Trial(service.http)
    details = sdk.get_string_details(experiment.key, "fallback", EvaluationContext("u1", NESTED))
    decision_id = details.flag_metadata["decision_id"]
    logged = experiment.get(f"decisions/{decision_id}")
    assert (details.reason, [details.value], [details.variant]) == ("SPLIT", *[logged["arms"]] * 2)
    assert logged["context"] == {"n": 3, "roles.editor": True, "team.size": 4}
    reward = {"decision_id": decision_id, "arm": details.value, "state": "good"}
    assert experiment.tell(reward) == (1, 0, 0)


def test_several_plays_are_an_object(service, sdk):
    experiment = Trial(service.http, plays=2)
    value = sdk.get_object_value(experiment.key, {}, EvaluationContext("u1"))
    assert value == {"arms": experiment.get("decisions")["items"][0]["arms"]}


def test_the_python_provider_serves_its_default_and_knows_why(service, sdk):
    running, paused = Trial(service.http), Trial(service.http)
    paused.change(status="paused")
    for key, context, why in [
        (paused.key, EvaluationContext("u1"), "DISABLED"),
        ("absent", EvaluationContext("u1"), "FLAG_NOT_FOUND"),
        (running.key, EvaluationContext(), "TARGETING_KEY_MISSING"),
        (running.key, EvaluationContext("u1", {"tags": [0] * 3000}), "INVALID_CONTEXT"),
    ]:
        details = sdk.get_string_details(key, "fallback", context)
        assert (details.value, (details.error_code or details.reason).value) == ("fallback", why)
    assert running.report()["round"] == 0


@pytest.mark.parametrize(("content", "code"), BAD_BODIES)
def test_a_bad_body_is_a_400_in_the_protocols_words(service, content, code):
    for path in (FLAGS, f"{FLAGS}/{Trial(service.http).key}"):
        failure = answer(service.http.post(path, content=content), 400)
        assert failure["errorCode"] == code
        assert "Lyon" not in failure["errorDetails"]


def test_the_bulk_route_enrols_once_and_only_where_asked(trial):
    asked, other = trial(**IN_BULK), trial(**IN_BULK | {"bulk_evaluation": False})
    first = asked.http.post(FLAGS, json=VISITOR)
    flags = {flag["key"]: flag for flag in answer(first)["flags"]}
    assert flags[asked.key] == answer(asked.http.post(f"{FLAGS}/{asked.key}", json=VISITOR))
    assert other.key not in flags
    known = {"If-None-Match": first.headers["ETag"]}
    assert asked.http.post(FLAGS, json=VISITOR, headers=known).status_code == 304
    assert (asked.report()["round"], other.report()["round"]) == (1, 0)
    asked.change(status="paused")
    flags = answer(asked.http.post(FLAGS, json=VISITOR, headers=known))["flags"]
    assert {"key": asked.key, "reason": "DISABLED", "variant": "default"} in flags
    asked.http.delete(asked.path)
    assert asked.key not in asked.http.post(FLAGS, json=VISITOR).text


def test_the_value_is_the_arms_payload(service, sdk):
    visitor, payloads = EvaluationContext("u1"), {"a": {"size": 2}, "b": False}
    experiment = Trial(service.http, payloads=payloads)
    for arm, evaluate, default, value in [
        ("a", sdk.get_object_details, {}, {"size": 2}),
        ("b", sdk.get_boolean_details, True, False),
        ("c", sdk.get_string_details, "fallback", "c"),
    ]:
        experiment.change(overrides={"u1": arm})
        details = evaluate(experiment.key, default, visitor)
        assert (details.value, details.variant, details.reason) == (value, arm, "TARGETING_MATCH")
    ranked = Trial(service.http, arms=["a", "b"], plays=2, payloads=payloads)
    value = sdk.get_object_value(ranked.key, {}, visitor)
    assert dict(zip(value["arms"], value["payloads"], strict=True)) == payloads


def test_whoever_is_not_enrolled_gets_an_arm_and_is_not_counted(service, sdk):
    experiment = Trial(service.http, **IN_BULK, control="b", audience={"roles.editor": [True]})

    def told(name, **context):
        details = sdk.get_string_details(
            experiment.key, "fallback", EvaluationContext(name, context)
        )
        return details.value, details.reason, details.flag_metadata.get("reason")

    assert told("u1", roles=["guest"]) == ("b", "STATIC", "audience")
    assert told("u2", roles=["editor"])[1:] == ("SPLIT", None)
    experiment.change(traffic=0)
    assert told("u3", roles=["editor"]) == ("b", "STATIC", "traffic")
    experiment.change(status="shipped", winners=["c"])
    assert told("u2") == ("c", "STATIC", "shipped")
    assert experiment.report()["round"] == 1


@settings(max_examples=150)
@given(body=JSON_VALUES | st.dictionaries(NAMES, JSON_VALUES).map(as_evaluation) | st.binary())
def test_any_body_gets_an_arm_or_a_400(service, fuzzed, body):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = service.http.post(f"{FLAGS}/{fuzzed.key}", content=content)
    assert response.status_code in (200, 400), response.text
    if response.is_success:
        logged = fuzzed.get(f"decisions/{response.json()['metadata']['decision_id']}")["context"]
        assert not any(isinstance(value, dict) for value in (logged or {}).values())


@pytest.fixture(scope="module")
def fuzzed(service):
    return Trial(service.http)


@pytest.fixture(scope="module")
def node_folder(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("node")
    if shutil.which("npm") is None and not os.environ.get("CI"):
        pytest.skip("npm is not installed")
    shutil.copytree(Path(__file__).with_name("openfeature_node"), tmp_path, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit"], cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"sticky_seconds": 1}], ids=["for-good", "sticky"])
def test_a_browser_shows_the_credited_arm_when_it_returns_after_the_window(
    node_folder, tmp_path, options
):
    """The web provider, with its defaults, first serves what it has in `localStorage`."""
    window = {"reward_window": {"seconds": 1, "value": 0}, "policy": {"name": "fixed"}}
    env = {"BANDIT_ADMIN_KEYS": "admin", "BANDIT_CORS_ORIGINS": "*"}
    with Server(f"sqlite:///{tmp_path}/bandit.db", env) as server, ExitStack() as stack:
        server.http.headers["X-API-Key"] = "admin"
        experiment = Trial(server.http, **IN_BULK | window | options)
        key = {"name": "page", "role": "public", "experiments": ["*"]}
        secret = answer(server.http.post("/v1/keys", json=key), 201)["secret"]
        files = partial(SimpleHTTPRequestHandler, directory=node_folder)
        site = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), files))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        stack.callback(site.shutdown)
        page = stack.enter_context(chromium()).new_page()

        def visit(name):
            page.goto(f"http://127.0.0.1:{site.server_port}/page.html")
            with page.expect_response(lambda each: each.request.method == "POST"):
                return page.evaluate(
                    "(given) => show(...given)", [server.url, secret, experiment.key, name]
                )

        visitors = [f"visitor-{number}" for number in range(12)]
        first = [visit(name) for name in visitors]
        wait_until(lambda: experiment.total("pending") == 0)
        assert [visit(name) for name in visitors] == first
        assert page.evaluate("localStorage.length") == len(visitors)
        assert [each["arms"][0] for each in experiment.get("decisions")["items"]] == first


@pytest.mark.slow
def test_the_npm_providers_for_servers_and_browsers(service, node_folder):
    running, paused = Trial(service.http, **IN_BULK), Trial(service.http, **IN_BULK)
    paused.change(status="paused")
    command = ["node", "evaluate.js", service.url, "client", running.key, paused.key, "absent"]
    seen = json.loads(subprocess.check_output(command, cwd=node_folder, timeout=120))
    (decision,) = running.get("decisions")["items"]
    for served, disabled, absent in (seen["web"], seen["server"]):
        assert [served["value"]] == decision["arms"]
        assert served["flagMetadata"]["decision_id"] == decision["id"]
        assert disabled["value"] == absent["value"] == "fallback"
        assert absent["errorCode"] == "FLAG_NOT_FOUND"


def test_answers_fit_the_protocols_own_schema(service):
    if not os.environ.get("OFREP_SCHEMA"):
        pytest.skip("set OFREP_SCHEMA to service/openapi.yaml of github.com/open-feature/protocol")
    protocol = yaml.safe_load(Path(os.environ["OFREP_SCHEMA"]).read_text(encoding="utf-8"))
    # Its text says that this one has no value. Without that rule, its `oneOf` refuses every value.
    protocol["components"]["schemas"]["codeDefaultFlag"]["not"] = {"required": ["value"]}
    single, ranked, paused = (Trial(service.http, **IN_BULK, plays=plays) for plays in (1, 2, 1))
    paused.change(status="paused")
    seen = set()
    for key in ("", single.key, ranked.key, paused.key, "absent"):
        route = f"{FLAGS}/{{key}}" if key else FLAGS
        for content in (json.dumps(VISITOR), *dict(BAD_BODIES)):
            response = service.http.post(route.format(key=key), content=content)
            documented = protocol["paths"][route]["post"]["responses"][str(response.status_code)]
            schema = documented["content"]["application/json"]["schema"]
            jsonschema_rs.validate(schema | {"components": protocol["components"]}, response.json())
            seen.add(response.status_code)
    assert seen == {200, 400, 404}
