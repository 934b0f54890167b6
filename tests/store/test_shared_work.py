"""Requests that share a transaction, and rows that are kept in memory between transactions."""

from service.experiments.commands.allocating import ReadAllocation
from service.experiments.commands.assigning import TakeAssignments
from service.experiments.commands.forgetting_subjects import Forget
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.refusals import Cause
from service.experiments.schemas.assignments import AssignmentsRequest
from service.experiments.schemas.events import ForgetRequest
from service.experiments.schemas.requests import RewardsRequest
from service.store import tables
from service.store.writes.cache import ExperimentCache
from service.store.writes.transaction import Transactions
from tests.support.experiments import BERNOULLI, reward

FIXED = {"model": BERNOULLI, "policy": {"name": "fixed"}}


def upload(trial, *ids):
    """Uploads plays of arm a by the subject u."""
    version = trial.run(ReadAllocation()).version
    made = [{"id": id_, "version": version, "arms": ["a"], "subject": "u"} for id_ in ids]
    trial.run(TakeAssignments(AssignmentsRequest(assignments=made)))
    return made


def test_a_conflict_among_rewards_that_are_learned_together_refuses_that_request_alone(store):
    trial = store.create(**FIXED, metrics={"cost": {}})
    one, two, three = trial.decide(count=3)
    requests = [
        [reward(one, 1)],
        [reward(two, 1) | {"metrics": {"cost": 5}}, reward(one, 0)],
        [reward(one, 1), reward(three, 1)],
        [reward(two, 0) | {"metrics": {"cost": 7}}],
    ]
    work = {trial.key: [TakeRewards(RewardsRequest(rewards=each)) for each in requests]}
    first, refused, repeated, last = store.transactions.run(work, solo=True).answers[trial.key]

    assert refused.cause is Cause.REWARD_CONFLICT
    counts = [(each["accepted"], each["duplicates"]) for each in (first, repeated, last)]
    assert counts == [(1, 0), (1, 1), (1, 0)]
    assert trial.learned() == (3, 2)
    assert [row.reported for row in trial.rows(tables.metrics)] == ['{"cost":7.0}']
    assert not trial.differences()


def test_a_reward_behind_an_upload_does_not_bring_back_a_forgotten_subject(store):
    trial = store.create(**FIXED)
    [made] = upload(trial, "x")
    trial.run(Forget(ForgetRequest(subjects=["u"])))
    trial.tell(reward(made, 1))
    assert (trial.learned(), trial.rows(tables.subjects)) == ((1, 1), [])


def test_a_reward_behind_an_upload_builds_on_what_another_replica_wrote_between(store):
    trial, ours = store.create(**FIXED), store.transactions
    first, second = upload(trial, "x", "y")
    store.transactions = Transactions(store.database, ExperimentCache(10))
    trial.tell(reward(first, 1))
    store.transactions = ours
    trial.tell(reward(second, 1))
    [subject] = trial.rows(tables.subjects)
    assert '"plays":2' in subject.details


def test_what_a_prune_erased_of_an_uploaded_subject_stays_erased(store):
    shop = store.shop()
    upload(shop, "first")
    shop.wait(200)
    for returns in ("abcdefgh", "ijklmnop"):  # Eight are stored as one write.
        shop.prune()
        upload(shop, *returns)
    assert [row.details for row in shop.rows(tables.subjects)] == ['{"visits":8}']
