import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from markdown_it import MarkdownIt

from tests.support.servers import Server, free_port, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(server, user_environment):
    def run(name, *arguments):
        command = [sys.executable, EXAMPLES / name, "--url", server.url, *arguments]
        return subprocess.check_output(command, env=user_environment, text=True, timeout=300)

    return run


@pytest.mark.slow
def test_the_bandit_fails_fewer_requests_than_upstreams_taken_in_turn(run_example):
    output = run_example("upstream_servers.py", "--requests", "400", "--rate", "40")
    with_the_bandit, in_turn = map(float, re.findall(r"([\d.]+)%", output))
    assert with_the_bandit < in_turn


def test_clicks_alone_teach_the_service(server, run_example):
    assert "Leader: Free delivery" in run_example("clicks.py", "--visitors", "400")
    report = server.http.get("/v1/experiments/headlines/report").json()
    assert report["defaulted"] + report["total_reward"] == report["round"] > 0


def shop_blocks(language):
    tokens = MarkdownIt().parse((EXAMPLES.parent / "docs/shop.md").read_text(encoding="utf-8"))
    return "\n".join(token.content for token in tokens if token.info == f"{language} shop")


def status_of(url):
    try:
        return httpx.get(url, timeout=60, trust_env=False).status_code
    except httpx.ConnectError:
        return None


@pytest.mark.slow
@pytest.mark.parametrize("local", ["0", "1"])
def test_the_shop_tutorial_runs_from_a_plan_to_a_shipped_winner(tmp_path, user_environment, local):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    address = f"127.0.0.1:{free_port()}"
    gunicorn = shlex.split(shop_blocks("bash").replace("127.0.0.1:8080", address))
    with Server(f"sqlite:///{tmp_path}/shop.db") as server:
        settings = {"BANDIT_URL": server.url, "SHOP_URL": f"http://{address}", "SHOP_LOCAL": local}
        options = {"cwd": tmp_path, "env": user_environment | settings | {"HOME": str(tmp_path)}}
        script = shop_blocks("python").replace("http://127.0.0.1:8000", server.url)
        with subprocess.Popen(gunicorn, **options) as shop:
            try:
                assert wait_until(lambda: status_of(f"http://{address}/checkout")) == 200
                command = [sys.executable, "-c", script]
                output = subprocess.check_output(command, text=True, timeout=1500, **options)
                print(output)
                server.kill()
                assert status_of(f"http://{address}/checkout") == 200
            finally:
                shop.terminate()
    assert "“wallet” did more harm" in output
    assert "phone" in output
    gain, low, high = map(float, re.findall(r"(-?\d+)%", output.splitlines()[-1]))
    assert 0 < low < gain < high
