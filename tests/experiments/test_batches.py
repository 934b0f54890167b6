"""A batch is checked and counted as its items would be one at a time."""

from random import Random

import orjson
import pytest
from pydantic import ValidationError

from service.experiments.commands.deciding import DecideBatch
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.in_memory import InMemory
from service.experiments.recount import differences
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.events import EventsRequest
from service.experiments.schemas.requests import BatchRequest, RewardsRequest
from tests.support.experiments import BERNOULLI, definition


def served(options, requests, size):
    fields = definition(key="k", policy={"name": "fixed"}, **{"model": BERNOULLI} | options)
    service, made = InMemory(Definition.model_validate(fields), seed=1), []
    for start in range(0, len(requests), size):
        batch = BatchRequest(requests=requests[start : start + size])
        made += orjson.loads(bytes(service.run(DecideBatch(batch), 1)))["items"]
    return service, made


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"half_life_rounds": 20},
        {"plays": 2, "slots": "learn"},
        {"model": {"family": "gaussian"}, "holdout": {"share": 0.3}, "sticky_seconds": 60},
    ],
)
def test_decisions_and_rewards_count_alike_in_batches_and_one_by_one(options):
    random = Random(0)
    requests = [
        {"subject": f"u{random.randrange(150)}", "exclude": ["a"] * (random.random() < 0.2)}
        for _ in range(600)
    ]
    (whole, made), (apart, singles) = (served(options, requests, size) for size in (600, 1))
    assert made == singles
    rewards = [
        {"decision_id": each["id"], "arm": arm, "value": random.randrange(2)}
        for each in made
        for arm in each["arms"]
    ]
    stretches = [rewards[start : start + 25] for start in range(0, len(rewards), 25)]
    random.shuffle(stretches)
    rewards = [reward for stretch in stretches for reward in stretch]
    for start in range(0, len(rewards), 200):
        whole.run(TakeRewards(RewardsRequest(rewards=rewards[start : start + 200])), 2)
    for reward in rewards:
        apart.run(TakeRewards(RewardsRequest(rewards=[reward])), 2)
    assert whole.experiment.bandit.observations == len(rewards)
    assert list(differences(whole.experiment, apart.experiment, len(rewards))) == []


def test_a_field_that_some_items_lack_has_its_default_for_them():
    events = [{"id": 7, "subject": "ann"}, {"id": "b", "subject": "bob", "value": 2.5}]
    columns = EventsRequest(events=events).events
    assert list(columns.rows("id", "value", "name")) == [("7", 1.0, None), ("b", 2.5, None)]


@pytest.mark.parametrize(
    ("event", "field"),
    [
        ({"id": "b"}, "subject"),
        ({"id": "b", "subject": "bob", "valeu": 1}, "valeu"),
        ({"id": "b", "subject": "bob", "value": "1"}, "value"),
        ({"id": "b", "subject": "bob", "value": None}, "value"),
        ({"id": "b", "subject": "bob", "value": float("nan")}, "value"),
        ({"id": "b\n", "subject": "bob"}, "id"),
        ({"id": "b", "subject": "bob", "at": "2026-01-01T00:00:00"}, "at"),
    ],
)
def test_a_fault_in_one_item_is_refused_and_pointed_at(event, field):
    with pytest.raises(ValidationError) as refused:
        EventsRequest(events=[{"id": "a", "subject": "ann"}, event])
    assert {error["loc"][:3] for error in refused.value.errors()} == {("events", 1, field)}
