"""Fuzzing what reads rows and statistics back: sound ones return whole, damaged ones do no harm."""

from random import Random
from typing import get_type_hints

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import update

from service.experiments.commands.deciding import Decide
from service.experiments.commands.unit_of_work import LOG_TABLES
from service.experiments.records import pack_arms, unpack_arms
from service.experiments.schemas.requests import DecisionRequest
from service.store import connecting, tables
from service.store.rows import LAYOUTS, to_json
from service.store.writes.cache import ExperimentCache
from service.store.writes.transaction import Transactions
from tests.support.experiments import BERNOULLI, LEARNED, reward

PLAIN = {
    int: st.integers(0, 2**15 - 1),
    float: st.floats(allow_nan=False, allow_infinity=False),
    str: st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=8),
}
PLAIN[object] = st.one_of(*PLAIN.values(), st.none())


def values_of(hint):
    """Any value of that type that JSON and both databases can hold."""
    origin, arguments = getattr(hint, "__origin__", None), getattr(hint, "__args__", ())
    if hint in PLAIN or getattr(hint, "__name__", "") == "Any":
        return PLAIN.get(hint, PLAIN[object])
    if origin in (list, dict):
        return (st.lists if origin is list else st.dictionaries)(
            *map(values_of, arguments), max_size=3
        )
    if type(None) in arguments:
        return st.one_of(*map(values_of, arguments))
    if getattr(hint, "__module__", "").startswith("service"):
        return st.builds(hint, *map(values_of, get_type_hints(hint).values()))
    return st.from_type(hint)


@pytest.fixture(scope="module")
def id_(store):
    return store.create().id


@pytest.mark.parametrize("table", LOG_TABLES, ids=lambda table: table.name)
@settings(max_examples=20)
@given(data=st.data())
def test_any_record_comes_back_as_it_was_stored(store, id_, table, data):
    record, layout = data.draw(values_of(table.record)), LAYOUTS[table.name]
    key = [getattr(record, name) for name in table.key]
    with store.database.writing() as bulk:
        bulk.write([(layout.replace, layout.rows(id_, [record]))])
        assert list(map(layout.record, bulk.read(layout.by_key, [(id_, *key)]))) == [record]


@given(st.frozensets(st.integers(0, 9_999), min_size=1))
def test_any_exclusions_come_back_as_they_were_packed(arms):
    assert unpack_arms(pack_arms(arms)) == arms


KINDS = [
    {"model": LEARNED, "policy": {"name": "restless"}, "half_life_rounds": 50},
    {"model": BERNOULLI, "policy": {"name": "thompson"}, "plays": 2, "slots": "learn"},
    {"model": {"family": "amount"}, "metrics": {"cost": {}}, "segments": ["country"]}
    | {"reward_window": {"seconds": 5, "value": 0}, "sticky_seconds": 9, "max_pending": 1000},
]
JUNK = [None, -1, 0, 1e308, 2**62, "x", "", [], {}, [[]], {"x": 1}, True]


def played(store, fields, random):
    trial = store.create(**fields)
    for _ in range(4):
        context = {"country": random.choice(["NO", "SE"])}
        made = trial.decide(
            requests=[{"subject": f"u{n % 9}", "context": context} for n in range(20)]
        )
        outcomes = ["bad", "good"] if fields["model"] is LEARNED else [0, 1]
        trial.tell(*(reward(each, random.choice(outcomes)) for each in random.sample(made, 15)))
        trial.wait(3)
    return trial


def damaged(value, random):
    if not isinstance(value, list | dict) or not value or random.random() < 0.1:
        return random.choice(JUNK)
    place = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.2:
        del value[place]
    else:
        value[place] = damaged(value[place], random)
    return value


@pytest.mark.parametrize("fields", KINDS)
def test_every_statistic_is_stored_again_as_it_was_read(store, fields):
    trial = played(store, fields, Random(0))
    loaded = {each.name: each for each in trial.load().bandit.statistics.values()}
    stored = [row for row in trial.rows(tables.statistics) if row.data is not None]
    assert len({row.name for row in stored}) > 3
    for row in stored:
        assert orjson.loads(to_json(loaded[row.name].dump(row.part))) == orjson.loads(row.data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fields", KINDS)
def test_a_damaged_statistic_stops_neither_other_experiments_nor_a_start(sqlite, fields):
    random, table = Random(1), tables.statistics
    trial, sound = played(sqlite, fields, random), sqlite.create()
    stored, failures = [row for row in trial.rows(table) if row.data is not None], 0

    def put(row, data):
        where = (column == getattr(row, column.name) for column in table.primary_key)
        with sqlite.database.writing() as bulk:
            bulk.connection.execute(update(table).where(*where).values(data=data))

    for round_ in range(1, 31):
        row = random.choice(stored)
        put(row, to_json(damaged(orjson.loads(row.data), random)))
        work = {each.key: [Decide(DecisionRequest())] for each in (trial, sound)}
        answers = Transactions(sqlite.database, ExperimentCache(10)).run(work, solo=True).answers
        assert orjson.loads(answers[sound.key][0])["round"] == round_
        failures += isinstance(answers[trial.key][0], Exception)
        put(row, row.data)
    assert failures

    put(stored[0], "{")
    with sqlite.database.writing() as bulk:
        bulk.connection.execute(update(tables.settings).values(statistics_digest="older"))
    connecting.migrate(sqlite.database)
    assert sound.rows(tables.settings)[0].statistics_digest != "older"
