"""What schema 0002 counted wrongly is counted again, as far as its log allows."""

import orjson
import pytest

from service.core.statistics.lateness import Lateness
from service.core.statistics.periods import Periods
from service.store import connecting, exporting, queries, recounting
from tests.released.databases import restore_sqlite


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with connecting.open_database(restore_sqlite("0002", tmp_path_factory.mktemp("old"))) as opened:
        connecting.migrate(opened)
        yield opened


@pytest.mark.parametrize("key", ["slots-learned", "slots-weighted-pruned"])
def test_logged_plays_under_an_exclusion_are_kept_apart_and_pruned_ones_stay(database, key):
    bandit = queries.load_experiment(database, key).bandit
    logged = queries.list_decisions(database, key, 0, 1000)
    rewards = [
        play
        for decision in orjson.loads(orjson.dumps(logged))["items"]
        for play in decision["rewards"]
        if decision["exclude"] and play["value"] is not None
    ]
    cells = bandit.statistic(Periods).cells()
    assert cells.count[cells.allowed != 0].sum() == len(rewards) > 0
    assert cells.count.sum() == bandit.observations
    assert recounting.verify(database, key) == []


def test_stored_returns_are_set_aside_and_what_they_earned_is_late(database):
    """All 24 visitors came and every third ordered 12.5. Then the first 12 did so again."""
    experiment = queries.load_experiment(database, "shop-returns")
    [rows] = exporting.export_log(database, "shop-returns", 0).pages
    assert recounting.verify(database, "shop-returns") == []
    learned = [arm.evidence.lifetime for arm in experiment.bandit.arms]
    assert [sum(each.count for each in learned), sum(each.total for each in learned)] == [24, 100]
    assert sum(late.total for late in experiment.bandit.statistic(Lateness).arms.values()) == 50
    assert (experiment.progress.late, experiment.progress.defaulted) == (4, 16)
    assert [(row["status"], row["late_value"]) for row in rows[24:27]] == [
        ("skipped", 12.5),
        *[("skipped", None)] * 2,
    ]
