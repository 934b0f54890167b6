import pytest

from tests.support.experiments import Trial, answer, problem
from tests.support.servers import Server, run_command

pytestmark = pytest.mark.slow

SHOP, OTHER = "https://shop.example", "https://other.example"
ALLOWED = "Access-Control-Allow-Origin"


def preflight(server, origin):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type,idempotency-key",
    }
    return server.http.options("/v1/experiments/any/decisions", headers=headers)


def test_no_origin_is_allowed_by_default(server):
    assert ALLOWED not in preflight(server, SHOP).headers


def test_an_allowed_origin_still_needs_a_key_and_can_read_the_refusal(tmp_path):
    settings = {"BANDIT_CORS_ORIGINS": f"http://a.example, {SHOP}/", "BANDIT_ADMIN_KEYS": "key"}
    with Server(f"sqlite:///{tmp_path}/bandit.db", settings) as server:
        assert preflight(server, SHOP).raise_for_status().headers[ALLOWED] == SHOP
        assert ALLOWED not in preflight(server, OTHER).headers
        refused = server.http.get("/v1/experiments", headers={"Origin": SHOP})
        problem(refused, 401)
        assert refused.headers[ALLOWED] == SHOP
        assert "Retry-After" in refused.headers["Access-Control-Expose-Headers"]


def test_without_keys_only_the_allowed_origins_pass(tmp_path):
    with Server(f"sqlite:///{tmp_path}/bandit.db", {"BANDIT_CORS_ORIGINS": SHOP}) as server:
        path = f"{Trial(server.http).path}/decisions"
        answer(server.http.post(path, headers={"Origin": SHOP}), 201)
        problem(server.http.post(path, headers={"Origin": OTHER}), 403, "foreign-origin")


@pytest.mark.parametrize(
    ("origins", "cause"), [("shop.example", "is not an origin"), ("*", "any web page")]
)
def test_an_unusable_setting_stops_the_start(tmp_path, origins, cause):
    url = f"sqlite:///{tmp_path}/bandit.db"
    refused = run_command(
        "serve", "--port", 0, BANDIT_DATABASE_URL=url, BANDIT_CORS_ORIGINS=origins
    )
    assert refused.returncode == 1
    assert cause in refused.stderr
