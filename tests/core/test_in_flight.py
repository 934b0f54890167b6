import json
import random

import numpy as np
import pytest

from service.core.bandit import Bandit
from service.core.decision import Slate
from service.core.model import Model
from service.core.observation import Arrival
from service.core.policies.thompson.policy import Thompson
from service.core.statistics.in_flight import InFlight

SECOND = 1_000_000


class Traffic:
    def __init__(self, arms=3):
        self.bandit = Bandit(Model(None, (0.0, 1.0)), Thompson(), arms)
        self.flights = self.bandit.statistic(InFlight)

    def serve(self, arm, now=0, deadline=None):
        return self.bandit.record(Slate([arm]), now=now, deadline=deadline)

    def answer(self, decision, now=0, kind="reported"):
        arrival = Arrival(decision.round, decision.play_numbers[0], kind, decision.at, now, None)
        self.bandit.arrived(decision.arms[0], arrival)

    def pass_rounds(self, rounds, arm=2):
        for _ in range(rounds):
            self.answer(self.serve(arm))

    def copy_changes_to(self, other):
        other.bandit.round = self.bandit.round
        for part in self.flights.changed:
            other.flights.load(part, json.loads(json.dumps(self.flights.dump(part))))
            other.bandit.arms[part].usage.plays = self.bandit.arms[part].usage.plays
        self.flights.changed.clear()


def test_counts_are_exact_in_any_order_of_answers_on_two_replicas():
    chance, here, there, unanswered = random.Random(0), Traffic(), Traffic(), []
    for step in range(3000):
        if chance.random() < (0.7 if step < 1000 else 0.4) or not unanswered:
            unanswered.append(here.serve(chance.randrange(3), deadline=SECOND))
        else:
            decision = unanswered.pop(chance.randrange(len(unanswered)))
            here.answer(decision, kind=chance.choice(["reported", "skipped", "defaulted"]))
        if chance.random() < 0.2:
            here.copy_changes_to(there)
            here, there = there, here
        for arm in range(3):
            assert here.flights.count(arm, 0) == sum(each.arms == [arm] for each in unanswered)


def test_a_batch_of_thousands_is_counted_whole_and_stored_small():
    traffic = Traffic()
    batch = [traffic.serve(0, now=1_800_000_000 * SECOND) for _ in range(10_000)]
    assert traffic.flights.count(0, batch[0].at) == 10_000
    assert len(json.dumps(traffic.flights.dump(0))) < 3000
    for answered, decision in enumerate(batch, 1):
        traffic.answer(decision, decision.at)
        assert traffic.flights.count(0, decision.at) == 10_000 - answered


def test_a_play_knows_the_load_that_it_met():
    traffic = Traffic()
    decisions = [traffic.serve(0) for _ in range(1000)]
    for load in (999, 995, 900, 500):
        traffic.answer(decisions[load])
        assert traffic.flights.load_met == pytest.approx(load, abs=(1000 - load) // 6)


def test_a_late_answer_does_not_end_another_play():
    traffic = Traffic()
    traffic.serve(0, deadline=9 * SECOND)
    timed_out = traffic.serve(0, deadline=SECOND)
    traffic.answer(timed_out, SECOND, "defaulted")
    traffic.answer(timed_out, 2 * SECOND, "late")
    assert traffic.flights.count(0, 2 * SECOND) == 1


def test_a_dead_clients_plays_end_with_time_though_no_decision_is_made():
    traffic = Traffic()
    for arm in range(3):
        traffic.serve(arm, now=5 * SECOND)
    assert traffic.flights.full(1, 64 * SECOND) == [0, 1, 2]
    assert traffic.flights.frees_at([0, 1, 2]) == 65 * SECOND
    assert traffic.flights.full(1, 66 * SECOND) == []


def test_a_dead_clients_plays_end_with_rounds_though_no_time_passes():
    traffic = Traffic()
    lost = traffic.serve(0)
    traffic.pass_rounds(990)
    assert traffic.flights.count(0, 0) == 1
    traffic.pass_rounds(20)
    assert traffic.flights.loads[0] == 0
    traffic.serve(0)
    traffic.answer(lost)
    assert (traffic.flights.count(0, 0), traffic.flights.load_met) == (1, None)


def test_a_steady_loss_of_answers_does_not_pile_up():
    traffic = Traffic()
    for step in range(12_000):
        decision = traffic.serve(0)
        if step % 10:
            traffic.answer(decision)
    assert 100 <= traffic.flights.count(0, 0) < 160


def test_a_window_alone_decides_how_long_a_play_counts():
    traffic = Traffic()
    traffic.serve(0, deadline=600 * SECOND)
    traffic.pass_rounds(1500)
    assert [traffic.flights.count(0, at * SECOND) for at in (599, 601)] == [1, 0]


def test_patience_grows_with_the_waits_that_answers_take():
    traffic = Traffic()
    traffic.answer(traffic.serve(0), now=100 * SECOND)
    traffic.serve(0, now=100 * SECOND)
    assert [traffic.flights.count(0, at * SECOND) for at in (290, 310)] == [1, 0]


def test_each_arm_may_have_its_own_limit_also_one_added_later():
    traffic = Traffic()
    traffic.bandit.add_arms(1)
    for arm in (0, 1, 1, 2, 3):
        traffic.serve(arm)
    assert traffic.flights.full(np.array([2, 2, np.inf, 1]), 0) == [1, 3]
