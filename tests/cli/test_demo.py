import signal
import subprocess
import time

import httpx
import pytest

from tests.support.servers import COMMAND, environment, run_command, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def demo(request, tmp_path):
    """The process and a caller for its first experiment, amid a real deployment's settings."""
    settings = environment(
        TMPDIR=str(tmp_path),
        BANDIT_DATABASE_URL=f"sqlite:///{tmp_path}/real.db",
        BANDIT_ADMIN_KEYS="real-key",
    )
    command = [*COMMAND, "demo", "--port", "0", *getattr(request, "param", ())]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=settings, cwd=tmp_path, **pipes) as process:
        try:
            page = process.stdout.readline().decode().split()[0]
            with httpx.Client(trust_env=False) as http:
                path = page.replace("/ui/", "/v1/experiments/")

                def call(method, suffix="", **body):
                    response = http.request(method, path + suffix, json=body or None)
                    return response.raise_for_status().json()

                yield process, call
        finally:
            process.kill()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_demo_follows_its_visitor_and_leaves_nothing_behind(demo, tmp_path, ending):
    process, call = demo
    call("PATCH", status="paused")
    assert b"paused" in process.stderr.readline()
    call("POST", "/arms", names=["mine"])
    call("PATCH", status="running")
    wait_until(lambda: call("GET", "/report")["arms"][-1]["observations"])
    assert [path.name for path in tmp_path.glob("**/*.db")] == ["demo.db"]

    process.send_signal(ending)
    _, complaints = process.communicate(timeout=60)
    assert (process.returncode, complaints) == (0, b"")
    assert list(tmp_path.iterdir()) == []


def test_the_shop_loses_an_arm_to_its_guardrail_and_finds_a_winner_to_ship(demo):
    process, call = demo

    def has_winner():
        time.sleep(1)
        return call("GET", "/report")["verdict"]["state"] != "open" and call("GET")["retired_arms"]

    assert wait_until(has_winner, 180) == ["express"]
    assert call("PATCH", status="shipped")["winners"] == ["steps"]
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1] == b""


@pytest.mark.parametrize("demo", [["--context", "--rate", "500"]], indirect=True)
def test_the_router_finds_that_the_task_matters_and_keeps_its_budget(demo, tmp_path):
    process, call = demo

    def features():
        return call("GET", "/report")["context"]["features"]

    assert wait_until(features, 180)[0]["name"] == "task"
    assert call("GET", "/report")["trade_off"]["mean"] < 0.005 * 1.25
    process.send_signal(signal.SIGINT)
    _, complaints = process.communicate(timeout=60)
    assert (process.returncode, complaints) == (0, b"")
    assert list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_named(server):
    done = run_command("demo", "--port", server.port)
    assert done.returncode == 1
    assert f"Cannot listen on port {server.port}" in done.stderr
