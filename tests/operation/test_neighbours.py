"""Slow work on one experiment holds up no other, even under SQLite's single write lock."""

import asyncio
import threading

import orjson
import pytest

from service.experiments.commands.deciding import Decide, DecideBatch
from service.experiments.refusals import Cause, Refusal
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.requests import BatchRequest, DecisionRequest
from service.store import connecting, lifecycle, pruning, recounting
from service.store.store import Store
from service.store.writes.cache import ExperimentCache
from tests.support.experiments import definition

pytestmark = pytest.mark.slow


class SlowBatch(DecideBatch):
    """Computes until the test lets it go on."""

    def __init__(self, count):
        super().__init__(BatchRequest(count=count))
        self.started, self.go_on = threading.Event(), threading.Event()

    def apply(self, experiment, unit):
        answer = super().apply(experiment, unit)
        self.started.set()
        assert self.go_on.wait(30)
        return answer


def decide(store, key):
    return store.writer.submit(key, Decide(DecisionRequest()))


def during_slow_batch(url, meanwhile, arms=3, count=1000):
    """The rounds of a batch on "slow", during which `meanwhile` runs. It must leave no damage."""

    async def run(database):
        store, batch = Store(database), SlowBatch(count)
        async with store.running():
            for key, names in (("slow", list(range(arms))), ("other", [0, 1])):
                await store.create(Definition.model_validate(definition(key=key, arms=names)), None)
            await decide(store, "slow")
            answer = store.writer.submit("slow", batch)
            try:
                await asyncio.to_thread(batch.started.wait, 30)
                await meanwhile(store)
            finally:
                batch.go_on.set()
            return [each["round"] for each in orjson.loads(await answer)["items"]]

    with connecting.open_database(url) as database:
        connecting.migrate(database)
        rounds = asyncio.run(run(database))
        assert recounting.verify(database, "slow") == []
    return rounds


@pytest.mark.parametrize(("arms", "count"), [(3, 1000), (2000, 150)])
def test_others_are_served_while_a_large_or_wide_request_computes(database_url, arms, count):
    async def meanwhile(store):
        assert orjson.loads(await decide(store, "other"))["round"] == 1
        await store.create(Definition.model_validate(definition()), None)

    rounds = during_slow_batch(database_url, meanwhile, arms, count)
    assert rounds == list(range(2, 2 + count))


def test_work_that_a_prune_overtakes_is_done_again(tmp_path):
    async def meanwhile(store):
        assert (await store.write(pruning.prune_piece, "slow", 0)).pruned["decisions"] == 1

    rounds = during_slow_batch(f"sqlite:///{tmp_path}/bandit.db", meanwhile)
    assert rounds == list(range(2, 1002))


def test_work_that_a_deletion_overtakes_is_refused(tmp_path):
    async def meanwhile(store):
        await store.write(lifecycle.remove, "slow")

    with pytest.raises(Refusal) as refused:
        during_slow_batch(f"sqlite:///{tmp_path}/bandit.db", meanwhile)
    assert refused.value.cause == Cause.EXPERIMENT_NOT_FOUND


def test_an_experiment_is_served_again_after_a_transaction_thread_fails(tmp_path, monkeypatch):
    async def run(database):
        store = Store(database)
        async with store.running(), asyncio.timeout(30):
            await store.create(Definition.model_validate(definition(key="one")), None)
            with monkeypatch.context() as patch:
                patch.setattr(ExperimentCache, "put", lambda *_: 1 / 0)
                with pytest.raises(Refusal, match="Retry"):
                    await decide(store, "one")
            return orjson.loads(await decide(store, "one"))["round"]

    with connecting.open_database(f"sqlite:///{tmp_path}/bandit.db") as database:
        connecting.migrate(database)
        assert asyncio.run(run(database)) in (1, 2)  # The first may have been committed.
