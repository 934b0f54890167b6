import asyncio
import multiprocessing
import os

import pytest
from markov_bandit_client import AsyncClient, Client

BERNOULLI = {"family": "bernoulli"}
FORK = multiprocessing.get_context("fork")
WORKERS = 3

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def in_forked_workers(work):
    workers = [FORK.Process(target=work, args=(number,)) for number in range(WORKERS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(120)
    assert [worker.exitcode for worker in workers] == [0] * WORKERS


def test_workers_forked_from_a_used_client_get_their_own_answers(server, key):
    arms = [f"arm-{number}" for number in range(WORKERS)]
    with Client(server.url, verify=False, timeout=60) as client:
        experiment = client.experiment(key)
        experiment.create(arms, BERNOULLI)

        def work(number):
            for _ in range(20):
                assert experiment.decide(exclude=set(arms) - {arms[number]}).arm == arms[number]
            client.close()

        in_forked_workers(work)
        assert experiment.decide().round == 20 * WORKERS + 1


def test_a_forked_worker_may_use_an_async_client_in_a_loop_of_its_own(server, key):
    client = AsyncClient(server.url, verify=False)
    experiment = client.experiment(key)
    with asyncio.Runner() as runner:
        runner.run(experiment.create(["a", "b"], BERNOULLI))
        in_forked_workers(lambda number: asyncio.run(experiment.decide()))
        assert runner.run(experiment.decide()).round == WORKERS + 1
        runner.run(client.aclose())


def test_a_proxy_in_the_environment_never_sees_a_request_to_loopback(
    server, proxy, connect, monkeypatch
):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    connect(server.url).create(["a", "b"], BERNOULLI)
    assert connect(f"http://localhost:{server.port}").decide().round == 1
    assert proxy.arrivals == []
