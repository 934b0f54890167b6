import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from markov_bandit_client import AsyncClient, Client, Fallback

from tests.support.servers import Server

pytestmark = pytest.mark.slow

WORKERS = 3  # Of each kind.
ROUNDS_BEFORE_THE_KILL = 60
ROUNDS_AFTER_THE_RESTART = 10


class Traffic:
    """Threads and tasks that decide and reward without a pause, and note what they were told."""

    def __init__(self):
        self.rounds = []
        self.under_way = threading.Event()
        self.restarted = threading.Event()

    def turns(self):
        while not self.restarted.is_set():
            yield
        yield from range(ROUNDS_AFTER_THE_RESTART)

    def note(self, decision):
        self.rounds.append(decision.round)
        if len(self.rounds) >= ROUNDS_BEFORE_THE_KILL:
            self.under_way.set()

    def run_thread(self, experiment):
        for _ in self.turns():
            decision = experiment.decide()
            experiment.reward(decision, value=1)
            self.note(decision)

    async def run_task(self, experiment):
        for _ in self.turns():
            decision = await experiment.decide()
            await experiment.reward(decision, value=1)
            self.note(decision)

    async def run_tasks(self, url, key):
        async with AsyncClient(url, deadline=120) as client:
            await asyncio.gather(*(self.run_task(client.experiment(key)) for _ in range(WORKERS)))


def test_a_kill_in_mid_run_loses_and_doubles_nothing(tmp_path, key):
    traffic = Traffic()
    with (
        Server(f"sqlite:///{tmp_path}/bandit.db") as server,
        Client(server.url, deadline=120) as client,
        ThreadPoolExecutor(WORKERS + 1) as pool,
    ):
        experiment = client.experiment(key)
        experiment.create(["a", "b", "c"], {"family": "bernoulli"})
        workers = [pool.submit(traffic.run_thread, experiment) for _ in range(WORKERS)]
        workers.append(pool.submit(asyncio.run, traffic.run_tasks(server.url, key)))
        try:
            assert traffic.under_way.wait(60)
            server.kill()
            during_the_outage = client.experiment(key, fallback=Fallback(["c"], after=0.1)).decide()
            server.start()
        finally:
            traffic.restarted.set()
        for worker in workers:
            worker.result()
        report = experiment.report()

    assert (during_the_outage.fallback, during_the_outage.arm) == (True, "c")
    assert sorted(traffic.rounds) == list(range(1, report["round"] + 1))
    assert (report["total_reward"], report["pending"]) == (len(traffic.rounds), 0)
