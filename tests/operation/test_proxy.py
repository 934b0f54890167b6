"""deploy/nginx.conf in a real nginx, before two replicas."""

import signal
from contextlib import ExitStack

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.experiments import Trial, problem
from tests.support.proxies import nginx
from tests.support.servers import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def replicas(postgres, needs):
    needs("nginx")
    url = postgres.new_database()
    with ExitStack() as stack:
        servers = [stack.push(Server(url).launch()) for _ in range(2)]
        yield [server.ready() for server in servers]


@pytest.fixture
def proxy(replicas):
    with (
        nginx([each.port for each in replicas]) as url,
        httpx.Client(base_url=url, timeout=30, trust_env=False) as http,
    ):
        yield http


def requests_seen(replica):
    families = text_string_to_metric_families(replica.http.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(
        sample.value
        for sample in samples
        if sample.name == "bandit_requests_total" and sample.labels["method"] == "POST"
    )


def replicas_reached(replicas, proxy, paths):
    before = [requests_seen(each) for each in replicas]
    for path in paths:
        proxy.post(path, json={})
    return tuple(n for n, each in enumerate(replicas) if requests_seen(each) > before[n])


def test_all_traffic_of_an_experiment_goes_to_one_replica(replicas, proxy):
    homes = set()
    for number in range(12):
        experiment = Trial(proxy, key=f"routed-{number}")
        routes = ("decisions", "decisions", "rewards", "decisions/batch")
        paths = [f"{experiment.path}/{route}" for route in routes]
        paths += [f"/ofrep/v1/evaluate/flags/{experiment.key}"] * 2
        homes.add(replicas_reached(replicas, proxy, paths))
    assert homes == {(0,), (1,)}


def test_a_replica_that_hangs_loses_its_traffic(replicas, proxy):
    experiment = Trial(proxy)
    (home,) = replicas_reached(replicas, proxy, [f"{experiment.path}/decisions"])
    replicas[home].process.send_signal(signal.SIGSTOP)
    try:
        problem(experiment.post("decisions", key="k"), 503, "replica-unavailable")
        assert experiment.post("decisions", key="k").json()["round"] == 2
        assert [experiment.decide()["round"] for _ in range(5)] == [3, 4, 5, 6, 7]
    finally:
        replicas[home].process.send_signal(signal.SIGCONT)
    assert experiment.decide()["round"] == 8  # The request that it held was a repeat by then.
