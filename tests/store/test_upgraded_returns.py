"""Schema 0002 counted each return after the window as a play. The upgrade counts people once."""

from service.core.statistics.lateness import Lateness
from service.store import connecting, exporting, queries, recounting
from tests.released.databases import restore_sqlite


def test_stored_returns_are_set_aside_and_what_they_earned_is_late(tmp_path):
    """All 24 visitors came and every third ordered 12.5. Then the first 12 did so again."""
    with connecting.open_database(restore_sqlite("0002", tmp_path)) as database:
        connecting.migrate(database)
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
