"""The store in this process, on a real database and a clock that the test sets."""

from contextlib import contextmanager
from dataclasses import replace

import orjson
from sqlalchemy import select

from service.experiments.commands.closing import CloseWindows
from service.experiments.commands.deciding import DecideBatch
from service.experiments.commands.events import TakeEvents
from service.experiments.commands.managing import ChangeExperiment
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.experiment import Experiment, Settings
from service.experiments.principal import SERVICE
from service.experiments.records import SECOND, timestamp
from service.experiments.schemas.definition import Definition, ExperimentChanges
from service.experiments.schemas.events import EventsRequest
from service.experiments.schemas.requests import BatchRequest, RewardsRequest
from service.store import (
    connecting,
    exporting,
    lifecycle,
    loading,
    pruning,
    queries,
    recounting,
)
from service.store.writes.cache import ExperimentCache
from service.store.writes.transaction import Transactions
from tests.support.experiments import definition

DAY = 86_400
SHOP = {"model": {"family": "amount"}, "unit": "subject", "policy": {"name": "fixed"}}


class ClockedStore:
    def __init__(self, database):
        self.database, self.now = database, 2_000_000_000 * SECOND
        self.transactions = Transactions(database, ExperimentCache(10))
        lock = database.lock
        database.lock = lambda *given, **named: replace(lock(*given, **named), now=self.now)
        database.now = lambda bulk: self.now

    def create(self, **fields):
        return Stored(self, definition(**fields))

    def shop(self, seconds=100, **fields):
        return self.create(**SHOP | {"reward_window": {"seconds": seconds, "value": 0}} | fields)


@contextmanager
def clocked_store(url):
    with connecting.open_database(url) as database:
        connecting.migrate(database)
        yield ClockedStore(database)


class Stored:
    """One experiment of a `ClockedStore`."""

    def __init__(self, store, fields):
        self.store, self.database, self.key = store, store.database, fields["key"]
        settings = Settings.new(Definition.model_validate(fields))
        settings.secret = "5e" * 16
        lifecycle.create(self.database, Experiment.new(settings))
        with self.database.reading() as bulk:
            self.id = loading.find(bulk, self.key).id

    def run(self, command, caller=SERVICE):
        command.caller = caller
        [answer] = self.store.transactions.run({self.key: [command]}, solo=True).answers[self.key]
        if isinstance(answer, Exception):
            raise answer
        return answer

    def decide(self, *subjects, **batch):
        batch = batch or {"requests": [{"subject": name} for name in subjects]}
        return orjson.loads(bytes(self.run(DecideBatch(BatchRequest(**batch)))))["items"]

    def send(self, *events, caller=SERVICE):
        return self.run(TakeEvents(EventsRequest(events=list(events))), caller)

    def tell(self, *rewards, caller=SERVICE):
        return self.run(TakeRewards(RewardsRequest(rewards=list(rewards))), caller)

    def change(self, **changes):
        self.run(ChangeExperiment(ExperimentChanges(**changes)))

    def wait(self, seconds):
        """Lets time pass, and closes the windows that are then due."""
        self.store.now += round(seconds * SECOND)
        while self.run(CloseWindows(1000)):
            pass

    def ago(self, seconds):
        return timestamp(self.store.now - round(seconds * SECOND))

    def prune(self, older_than=0):
        total = (piece := pruning.prune_piece(self.database, self.key, older_than)).pruned
        while not piece.done:
            total += (piece := pruning.prune_piece(self.database, self.key, older_than)).pruned
        return total

    def load(self):
        return queries.load_experiment(self.database, self.key, segments=True)

    def learned(self):
        """The number of rewards that have been learned, and their sum."""
        sums = [arm.evidence.lifetime for arm in self.load().bandit.arms]
        return sum(each.count for each in sums), sum(each.total for each in sums)

    def exported(self):
        return [
            row for page in exporting.export_log(self.database, self.key, 0).pages for row in page
        ]

    def rows(self, table):
        with self.database.reading() as bulk:
            query = select(table).where(table.c.experiment_id == self.id)
            return bulk.connection.execute(query).all()

    def differences(self):
        return recounting.verify(self.database, self.key)
