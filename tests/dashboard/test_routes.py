import pytest


@pytest.mark.parametrize("path", ["/", "/ui/any", "/keys", "/record", "/assets/api.js"])
def test_everything_is_served_under_the_strict_policy(server, path):
    response = server.http.get(path).raise_for_status()
    policy = response.headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'"} <= set(policy.split("; "))
    assert "unsafe" not in policy


def test_an_unchanged_asset_is_not_sent_again(server):
    first = server.http.get("/assets/charts/chart.js")
    assert first.headers["Content-Encoding"] == "gzip"
    again = server.http.get(
        "/assets/charts/chart.js", headers={"If-None-Match": first.headers["ETag"]}
    )
    assert again.status_code == 304


@pytest.mark.parametrize(
    "path", ["missing.js", "%2e%2e/routes.py", "charts/%2e%2e/%2e%2e/__init__.py"]
)
def test_only_assets_are_served(server, path):
    assert server.http.get(f"/assets/{path}").status_code == 404
