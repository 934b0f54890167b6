import duckdb
import pytest
from sqlalchemy import event as sqlalchemy_event
from sqlalchemy import insert

from service.experiments.commands.allocating import ReadAllocation
from service.experiments.commands.assigning import TakeAssignments
from service.experiments.reporting.export_parquet import as_parquet
from service.experiments.schemas.assignments import AssignmentsRequest
from service.store import exporting, loading, log, pruning, tables
from tests.support.experiments import BERNOULLI, reward
from tests.support.stores import DAY


def test_an_event_counts_once_after_a_shortened_window_and_a_prune(store):
    shop = store.shop(10 * DAY)
    events = [{"id": name, "subject": name, "value": 5} for name in ("enrolled", "waiting")]
    shop.decide("enrolled")
    shop.send(*events)
    shop.change(reward_window={"seconds": 1})
    shop.wait(2 * DAY)
    shop.prune()
    assert shop.send(*events)["duplicates"] == 2
    shop.decide("waiting")
    shop.wait(10 * DAY)
    assert shop.prune()["idempotency_keys"] == 2


def test_a_retried_event_is_a_duplicate_whatever_the_age_of_the_prune(store):
    shop = store.shop(1)
    shop.decide("u")
    shop.send({"id": "order", "subject": "u"})
    shop.wait(3600)
    assert shop.prune()["decisions"] == 1
    assert shop.send({"id": "order", "subject": "u"})["duplicates"] == 1


def test_events_of_visitors_who_were_never_enrolled_go_under_a_holdout_too(store):
    shop = store.shop(holdout={"share": 0.1})
    shop.send(*({"id": str(n), "subject": f"u{n}"} for n in range(5000)))
    shop.wait(200)
    shop.prune()
    assert shop.rows(tables.events) == shop.rows(tables.subjects) == []
    assert shop.load().progress.unmatched_events == 5000


def test_a_subject_keeps_its_arm_and_round_and_nothing_that_it_did(store):
    shop = store.shop(holdout={"share": 0.5})
    [first] = shop.decide("u")
    shop.send({"id": "order", "subject": "u", "value": 987654.32})
    shop.wait(2 * DAY)
    shop.prune()
    [row] = shop.rows(tables.subjects)
    assert (row.round, row.details, row.reward) == (1, None, 0)
    [again] = shop.decide("u")
    assert [again[name] for name in ("id", "round", "arms")] == [first["id"], 1, first["arms"]]


def test_an_allocation_stays_for_as_long_as_a_returning_subject_can_name_it(store):
    trial = store.create(model=BERNOULLI, policy={"name": "thompson"}, sticky_seconds=30 * DAY)
    first = trial.run(ReadAllocation()).version
    trial.wait(1)
    trial.change(min_share=0.1)
    second = trial.run(ReadAllocation()).version
    trial.wait(8 * DAY)
    trial.prune(7 * DAY)
    visit = {"id": "return", "version": first, "arms": ["a"], "subject": "u"}
    assert trial.run(TakeAssignments(AssignmentsRequest(assignments=[visit])))["accepted"] == 1
    trial.wait(30 * DAY)
    trial.prune(7 * DAY)
    assert [row.version for row in trial.rows(tables.allocations)] == [second]


def test_prunes_of_different_ages_that_take_turns_each_do_all_their_work(store):
    shop = store.shop(1)
    shop.send(*({"id": str(n), "subject": "u"} for n in range(5000)))
    shop.wait(100)
    for _ in range(2):
        assert not pruning.prune_piece(store.database, shop.key, DAY).done
    assert shop.prune(0)["idempotency_keys"] == 5000


OLD_OR_NEW = {
    "events": lambda key, at: {"id": f"{key:07}", "created_at": at, "round": 0, "waits_until": 0},
    "subjects": lambda key, at: (
        {"hash": f"{key:07}", "needed_until": at, "arms": "[]"}
        | {"sticky_until": 0, "closed_plays": 0, "reward": 0}
    ),
    "allocations": lambda key, at: {
        "version": key,
        "created_at": 0,
        "document": "",
        "kept_for": at,
    },
}


@pytest.mark.parametrize("name", OLD_OR_NEW)
def test_ten_times_the_rows_is_about_ten_times_the_work(sqlite, name):
    """Work is counted in SQLite's own instructions. Every other row is too new to go."""
    thousands = []

    @sqlalchemy_event.listens_for(sqlite.database.writer, "checkout")
    def count(connection, *_):
        connection.set_progress_handler(lambda: thousands.append(1), 1000)

    def work(size):
        trial, table = sqlite.create(), tables.metadata.tables[name]
        with sqlite.database.writing() as bulk:
            ours = {"experiment_id": trial.id}
            rows = [ours | OLD_OR_NEW[name](key, key % 2 * sqlite.now) for key in range(size)]
            bulk.connection.execute(insert(table), rows)
        thousands.clear()
        trial.prune(DAY)
        done = len(thousands)
        assert len(trial.rows(table)) == size // 2
        return done

    assert work(60_000) < 11 * work(6_000)


def test_one_large_context_costs_only_its_own_size(store, tmp_path):
    trial = store.create(model=BERNOULLI)
    for _ in range(3):
        trial.decide(count=1000, context={"country": "NO"})
    trial.decide(count=1, context={f"note{n}": "x" * 800 for n in range(100)})
    assert len(list(exporting.export_log(store.database, trial.key, 0).pages)) == 2
    file = tmp_path / "log.parquet"
    file.write_bytes(b"".join(as_parquet(exporting.export_log(store.database, trial.key, 0))))
    groups = duckdb.sql(f"SELECT num_row_groups FROM parquet_file_metadata('{file}')")
    assert groups.fetchall() == [(1,)]


@pytest.mark.parametrize("from_end", [False, True])
def test_a_page_of_large_contexts_is_cut_short_at_either_end(store, from_end):
    trial = store.create(model=BERNOULLI)
    for _ in range(2):
        trial.decide(count=40, context={f"note{n}": "x" * 800 for n in range(100)})
    with store.database.reading() as bulk:
        page = log.read_page(bulk, loading.find(bulk, trial.key), 0, 80, from_end=from_end)
    assert page.rounds == (range(31, 81) if from_end else range(1, 51))
    assert [each.round for each in page.decisions] == sorted(page.contexts) == list(page.rounds)
    assert [row["round"] for row in trial.exported()] == list(range(1, 81))


def test_verify_allows_for_rewards_that_cancel(store):
    trial = store.create(model={"family": "gaussian"}, holdout={"share": 0.01})
    decisions = trial.decide(count=3)
    for index, value in ((0, 1e9), (2, 0.1), (1, -1e9)):
        trial.tell(reward(decisions[index], value))
    assert trial.differences() == []
    trial.prune()
    assert trial.differences() == []
