import json
import os
import shutil
import subprocess
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.experiments import BERNOULLI, Trial, answer
from tests.support.servers import Server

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


@pytest.mark.slow
def test_the_npm_providers_for_servers_and_browsers(service, tmp_path):
    if shutil.which("npm") is None and not os.environ.get("CI"):
        pytest.skip("npm is not installed")
    shutil.copytree(Path(__file__).with_name("openfeature_node"), tmp_path, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit"], cwd=tmp_path, check=True)
    running, paused = Trial(service.http, **IN_BULK), Trial(service.http, **IN_BULK)
    paused.change(status="paused")
    command = ["node", "evaluate.js", service.url, "client", running.key, paused.key, "absent"]
    seen = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=120))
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
