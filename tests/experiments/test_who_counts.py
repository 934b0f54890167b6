"""Who is enrolled, and for how long, on a simulated clock."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from service.experiments.commands.allocating import ReadAllocation
from service.experiments.commands.assigning import TakeAssignments
from service.experiments.commands.deciding import Decide
from service.experiments.commands.events import TakeEvents
from service.experiments.commands.managing import ChangeArms, ChangeExperiment
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.in_memory import InMemory
from service.experiments.records import SECOND
from service.experiments.reporting.report import assess
from service.experiments.schemas.assignments import AssignmentsRequest
from service.experiments.schemas.definition import Definition, ExperimentChanges
from service.experiments.schemas.events import EventsRequest
from service.experiments.schemas.requests import ArmChanges, DecisionRequest, RewardsRequest
from tests.support.experiments import BERNOULLI, definition, reward

BY_SUBJECT = {"unit": "subject", "reward_window": {"seconds": 10, "value": 0}}
VISITORS = [f"visitor {number}" for number in range(200)]


class Shop:
    def __init__(self, **fields):
        fields = {"model": BERNOULLI, "policy": {"name": "fixed"}} | fields
        self.memory = InMemory(Definition.model_validate(definition(**fields)), seed=1)
        self.experiment, self.second = self.memory.experiment, 1000

    def run(self, command):
        self.memory.close_windows(self.second * SECOND)
        return self.memory.run(command, self.second * SECOND)

    def decide(self, subject, renew=True, **fields):
        return json.loads(self.run(Decide(DecisionRequest(subject=subject, **fields), renew)))

    def arms(self, **fields):
        return [self.decide(subject, **fields)["arms"][0] for subject in VISITORS]

    def allocation(self):
        return json.loads(self.run(ReadAllocation()).document)

    def upload(self, id_, arm, ago=0, **fields):
        at = datetime.fromtimestamp(self.second, UTC) - timedelta(seconds=ago)
        item = {"id": id_, "version": self.allocation()["version"], "arms": [arm], "at": at}
        body = {"assignments": [item | {"subject": "ann"} | fields]}
        return self.run(TakeAssignments(AssignmentsRequest.model_validate(body)))

    def order(self, id_):
        self.run(
            TakeEvents(EventsRequest.model_validate({"events": [{"id": id_, "subject": "ann"}]}))
        )

    def tell(self, *rewards):
        self.run(TakeRewards(RewardsRequest.model_validate({"rewards": list(rewards)})))

    def checks(self):
        return [finding.name for finding in assess(self.experiment).findings]

    def totals(self):
        self.second += 100
        self.memory.close_windows(self.second * SECOND)
        learned = [arm.evidence.lifetime for arm in self.experiment.bandit.arms]
        return [(each.count, each.total) for each in learned]


def test_a_subject_is_enrolled_once_and_for_good():
    shop = Shop(**BY_SUBJECT)
    first = [shop.decide(subject) for subject in VISITORS]
    shop.second += 10**6
    assert [shop.decide(subject) for subject in VISITORS] == first
    assert sum(count for count, _ in shop.totals()) == len(VISITORS)


@pytest.mark.parametrize(("sticky_seconds", "lasts"), [(1, 10), (30, 30)])
def test_with_stickiness_it_is_drawn_afresh_once_that_and_its_window_are_over(
    sticky_seconds, lasts
):
    shop = Shop(**BY_SUBJECT, sticky_seconds=sticky_seconds)
    first = shop.arms()
    shop.second += lasts - 1
    assert shop.arms() == first
    shop.second += 2
    assert shop.arms(renew=False) == first
    kept = sum(before == now for before, now in zip(first, shop.arms(), strict=True))
    assert 27 < kept < 107  # A third, within six standard deviations.
    assert shop.experiment.bandit.round == 2 * len(VISITORS)


def test_stickiness_that_is_set_later_applies_to_those_already_enrolled():
    shop = Shop(**BY_SUBJECT)
    shop.decide("ann")
    shop.second += 60
    shop.run(ChangeExperiment(ExperimentChanges(sticky_seconds=10)))
    assert shop.decide("ann")["round"] == 2


def test_a_stand_in_is_stable_and_the_subject_stays_counted_under_its_first_arm():
    shop = Shop(**BY_SUBJECT)
    first = shop.decide("ann")
    (own,) = first["arms"]
    stand_in = shop.decide("ann", exclude=[own])
    assert stand_in["arms"] != [own]
    assert (stand_in["id"], stand_in["propensities"]) == (first["id"], None)
    assert shop.decide("ann") == first
    shop.run(ChangeArms(ArmChanges(names=[own], status="retired")))
    (third,) = {"a", "b", "c"} - {own, *stand_in["arms"]}
    shop.experiment.bandit.remember("abc".index(third), 1, 1.0, -1)
    assert shop.decide("ann") == stand_in
    shop.order("1")
    assert shop.totals()["abc".index(own)] == (1, 1)


@pytest.mark.parametrize("name", ["undefined", None])
def test_a_name_that_many_share_is_noticed(name):
    shop = Shop(**BY_SUBJECT)
    for subject in VISITORS:
        shop.decide(subject)
        shop.decide(name or subject)
    assert ("shared-subject" in shop.checks()) == (name is not None)


@pytest.mark.parametrize("liked", ["a", "ab"])
def test_an_arm_that_brings_subjects_back_is_noticed(liked):
    shop, random = Shop(arms=["a", "b"], sticky_seconds=600), Random(0)
    for subject in map(str, range(600)):
        decisions = [shop.decide(subject)]
        if decisions[0]["arms"][0] in liked:
            decisions += [shop.decide(subject) for _ in range(random.randrange(4))]
        shop.tell(*(reward(decision, random.random() < 0.3) for decision in decisions))
    assert ("uneven-returns" in shop.checks()) == (liked == "a")


def test_the_first_upload_stands_and_the_others_are_told_of_it():
    shop = Shop(**BY_SUBJECT)
    assert shop.upload("1", "b", enrolment=0)["standing"] == []
    shop.second += 1000
    receipt = shop.upload("2", "c", enrolment=1)
    standing = {"id": "2", "arms": ["b"], "holdout": False, "enrolment": 0, "seconds": None}
    assert (receipt["duplicates"], receipt["standing"]) == (1, [standing])
    assert shop.decide("ann")["id"] == "1"


def test_a_draw_with_a_number_that_was_used_is_no_new_enrolment():
    shop = Shop(**BY_SUBJECT, sticky_seconds=10)
    shop.upload("1", "b", enrolment=0)
    shop.second += 11
    assert shop.upload("2", "b", enrolment=0)["standing"][0]["seconds"] == 0
    assert shop.upload("3", "c", enrolment=1)["accepted"] == 1


def test_client_and_server_agree_on_the_window_of_a_late_upload():
    shop = Shop(**BY_SUBJECT, sticky_seconds=10)
    shop.upload("1", "a", ago=4)
    shop.second += 5
    assert shop.upload("2", "b")["duplicates"] == 1
    shop.second += 2  # Over by the client's clock, with three seconds left from the upload.
    assert shop.upload("3", "b")["accepted"] == 1
    shop.second += 5
    shop.order("1")
    assert shop.totals() == [(1, 0), (1, 1), (0, 0)]


def test_a_promised_visit_needs_no_old_version():
    shop = Shop(sticky_seconds=30 * 86_400)
    shop.upload("1", "c")
    shop.run(ChangeExperiment(ExperimentChanges(status="frozen")))
    assert shop.upload("2", "c", promised=True)["accepted"] == 1
    decision = shop.memory.log.decisions[2]
    assert (decision.source, decision.propensities) == ("promise", [pytest.approx(1 / 3)])


def test_a_clear_verdict_outlasts_the_windows_that_shipping_drops():
    shop, random = Shop(arms=["a", "b"], reward_window={"seconds": 10, "value": 0}), Random(0)
    for _ in range(2):
        shop.second += 100
        made = [shop.decide(None) for _ in range(600)]
        shop.tell(*(reward(d, 1) for d in made if random.random() < 0.1 + 0.4 * ("b" in d["arms"])))
    before = assess(shop.experiment)
    assert before.verdict.state == "clear"
    assert shop.run(ChangeExperiment(ExperimentChanges(status="shipped")))["winners"] == ["b"]
    assert sum(count for count, _ in shop.totals()) == 600
    after = assess(shop.experiment, shop.second * SECOND)
    assert (after.verdict, after.findings) == (before.verdict, before.findings)


@pytest.mark.parametrize(
    "changes",
    [
        ({"audience": {"country": [None]}}, {"audience": None}),
        ({"traffic": 0.999}, {"traffic": 1}),
    ],
)
def test_changing_who_is_enrolled_makes_no_winner(changes):
    """The arms are identical. After every other change, keener people come and mostly get b."""
    shop, random = Shop(arms=["a", "b"]), Random(0)

    def run(decisions, rate):
        made = [shop.decide(None) for _ in range(decisions)]
        shop.tell(*(reward(decision, random.random() < rate) for decision in made))

    run(4_096, 0.02)
    for _ in range(20):
        for change, weight, rate in zip(changes, (0.1, 10), (0.02, 0.9), strict=True):
            policy = {"name": "fixed", "weights": {"a": 1, "b": weight}}
            shop.run(ChangeExperiment(ExperimentChanges(**change, policy=policy)))
            run(50, rate)
    a, b = (total / count for count, total in shop.totals())
    assert b > 3 * a
    assert assess(shop.experiment).verdict.state != "clear"


def test_uploads_are_ignored_once_it_is_shipped():
    shop = Shop()
    version = shop.allocation()["version"]
    shop.run(ChangeExperiment(ExperimentChanges(status="shipped", winners=["c"])))
    allocation = shop.allocation()
    assert (allocation["weights"], allocation["default_arms"]) == ([0, 0, 1], ["c", "a", "b"])
    assert shop.upload("1", "a", version=version)["ignored"] == 1
    assert shop.experiment.bandit.round == 0


@pytest.mark.parametrize("policy", ["thompson", "top_two"])
def test_versions_follow_the_evidence_and_not_the_polls(policy):
    shop, random = Shop(arms=list(map(str, range(100))), policy={"name": policy}), Random(0)

    def versions(polls, rewards):
        seen = {shop.allocation()["version"]}
        for _ in range(polls):
            shop.second += 1
            decision = shop.decide(None)
            shop.tell(*[reward(decision, random.random() < 0.3)] * rewards)
            seen.add(shop.allocation()["version"])
        return len(seen) - 1

    assert 1 <= versions(polls=200, rewards=1) <= 20
    versions(polls=1, rewards=0)
    assert versions(polls=50, rewards=0) == 0


def test_an_experiment_from_before_local_decisions_gives_a_subject_one_side():
    old, new = (Shop(holdout={"share": 0.5}, sticky_seconds=1) for _ in range(2))
    old.experiment.settings.public_holdout = False
    old.run(ChangeExperiment(ExperimentChanges.model_validate({"policy": {"name": "klucb"}})))

    def sides(shop, subjects):
        shop.second += 10
        return [shop.decide(subject)["holdout"] for subject in subjects]

    known, unknown = VISITORS[:100], VISITORS[100:]
    before = sides(old, known)
    old.run(ChangeExperiment(ExperimentChanges.model_validate({"policy": {"name": "fixed"}})))
    assert sides(old, known) == before != sides(new, known)
    assert sides(old, unknown) == sides(new, unknown)
    old.allocation()
    assert sides(old, known) == sides(new, known)
