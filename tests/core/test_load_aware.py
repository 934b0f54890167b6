import json
import math
import random
from collections import Counter
from heapq import heappop, heappush

import pytest

from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.model import Model
from service.core.observation import NO_STATE, Arrival
from service.core.policies.load_aware.costs import Costs
from service.core.policies.load_aware.curve import Curve
from service.core.policies.load_aware.policy import LoadAware
from service.core.policies.restless.policy import Restless
from service.core.statistics.in_flight import InFlight

AMOUNTS = Model(None, amounts=True).minimizing()
FAILURE = 10.0
ROUNDS_A_SECOND = 40


class Upstreams:
    """Each answers after median × noise × (1 + in flight / capacity) seconds, unless `broken`."""

    def __init__(self, medians, capacity=20, unit=1.0, failure_cost=FAILURE, **options):
        self.medians, self.capacity, self.unit = list(medians), capacity, unit
        policy = LoadAware(failure_cost and failure_cost * unit)
        self.bandit = Bandit(AMOUNTS, policy, len(medians), **options)
        self.broken, self.in_flight, self.endings = {}, Counter(), []
        self.chance, self.chosen = random.Random(0), []

    def run(self, rounds, excluded=frozenset()):
        """The plays of each arm in those rounds."""
        start = len(self.chosen)
        for _ in range(rounds):
            while self.endings and self.endings[0][0] <= self.bandit.round:
                self.answer(*heappop(self.endings)[2:])
            decision = self.bandit.decide(excluded)
            for arm in decision.arms:
                seconds, cost = self.outcome(arm)
                self.in_flight[arm] += seconds < math.inf
                due = decision.round + seconds * ROUNDS_A_SECOND
                heappush(self.endings, (due, len(self.chosen), decision, arm, cost))
                self.chosen.append(arm)
        return Counter(self.chosen[start:])

    def outcome(self, arm):
        noise = self.chance.lognormvariate(0, 0.5)
        seconds = self.medians[arm] * noise * (1 + self.in_flight[arm] / self.capacity)
        flaky = (0.02, FAILURE) if self.chance.random() < 0.1 else (seconds, seconds)
        return {
            None: (seconds, seconds),
            "refuses": (0.02, FAILURE),
            "hangs": (FAILURE, FAILURE),
            "never answers": (math.inf, None),
            "skips": (0.02, None),
            "flaky": flaky,
            "takes three": (seconds, seconds) if self.in_flight[arm] < 3 else (0.02, FAILURE),
        }[self.broken.get(arm)]

    def answer(self, decision, arm, cost):
        self.in_flight[arm] -= 1
        if cost is None:
            play = decision.play_numbers[decision.arms.index(arm)]
            self.bandit.arrived(arm, Arrival(decision.round, play, "skipped", 0, 0, None))
        else:
            self.bandit.reward(decision, arm, cost * self.unit)

    def current_costs(self):
        means = self.bandit.current_means(0)
        return [None if mean is None else -mean for mean in means]


def test_it_splits_traffic_near_the_optimum():
    # By Little's law an arm with mean time m holds r·m / (1 − r·m/c) plays at rate r, and the
    # mean cost is the sum of those over the total rate.
    def mean_cost(share):
        busy = [40 * share * 0.2 * math.exp(0.125), 40 * (1 - share) * 0.4 * math.exp(0.125)]
        return sum(each / (1 - each / 20) for each in busy) / 40

    plays = Upstreams([0.2, 0.4]).run(3000)
    best = min(mean_cost(share / 100) for share in range(101))
    assert mean_cost(plays[0] / 3000) < 1.02 * best < 0.97 * min(mean_cost(1), mean_cost(0.5))


def test_the_curve_is_found_from_noisy_costs():
    curve, chance = Curve(), random.Random(1)
    for round_ in range(3000):
        load = chance.randrange(40)
        curve.learn(chance.expovariate(1) * 3 * (1 + load / 25), load, load, round_, 1.0)
    assert [curve.cost(0), curve.cost(25)] == pytest.approx([3, 6], rel=0.2)
    assert curve.noise == pytest.approx(1, rel=0.35)


@pytest.mark.parametrize(("fault", "most"), [("refuses", 12), ("hangs", 25), ("never answers", 25)])
def test_it_leaves_an_arm_that_is_down_and_comes_back(fault, most):
    world = Upstreams([0.2, 0.4, 0.4])
    assert world.run(500)[0] > 250
    world.broken[0] = fault
    assert world.run(1200)[0] <= most
    assert world.current_costs()[0] > 9
    assert world.bandit.down_arms() == [0]
    world.broken.clear()
    world.run(1200)
    assert world.run(500)[0] > 250


@pytest.mark.parametrize("sound_rounds", [0, 500])
def test_an_arm_that_refuses_beyond_some_load_is_kept_just_below_it(sound_rounds):
    world = Upstreams([0.1, 1.0], capacity=100)
    world.run(sound_rounds)
    world.broken[0] = "takes three"
    world.run(1000)
    before = world.bandit.arms[0].evidence.lifetime.total
    plays = world.run(1500)[0]
    assert plays > 600
    assert (before - world.bandit.arms[0].evidence.lifetime.total) / plays < 0.2
    world.broken.clear()
    world.run(700)
    assert world.run(300)[0] > 270


def test_without_a_failure_cost_it_still_notices_a_hang():
    world = Upstreams([0.2, 0.4], capacity=200, failure_cost=None)
    world.run(500)
    world.broken[0] = "never answers"
    assert world.run(500)[0] < 30


@pytest.mark.parametrize("fault", ["refuses", "hangs", "never answers", "skips", "flaky"])
def test_an_arm_that_is_bad_from_the_start_gets_few_plays(fault):
    world = Upstreams([0.2, 0.3, 0.3])
    world.broken[0] = fault
    assert world.run(2000)[0] < 120


def test_an_arm_that_was_down_from_the_start_is_found_when_it_comes_up():
    world = Upstreams([0.1, 0.4])
    world.broken[0] = "refuses"
    world.run(500)
    world.broken.clear()
    world.run(700)
    assert world.run(300)[0] > 200


@pytest.mark.parametrize("half_life", [None, 300])
def test_it_follows_an_arm_that_slows_down_and_recovers(half_life):
    world = Upstreams([0.1, 0.25], capacity=100, half_life=half_life)
    world.run(500)
    world.medians[0] = 1.0
    world.run(400)
    assert world.run(600)[0] < 40
    world.medians[0] = 0.1
    world.run(2000)
    assert world.run(300)[0] > 250


def test_forgetting_finds_sooner_that_a_slow_arm_has_become_the_fastest():
    def late_plays(half_life):
        world = Upstreams([0.2, 1.0], capacity=100, half_life=half_life)
        world.run(500)
        world.medians[1] = 0.05
        return world.run(1500)[1]

    assert late_plays(100) > 700 > late_plays(None)


def test_decisions_do_not_depend_on_the_unit_of_cost():
    worlds = [Upstreams([0.2, 0.3, 0.5], unit=unit) for unit in (1.0, 1024.0)]
    for world in worlds:
        world.run(400)
        world.broken[0] = "hangs"
        world.run(600)
    assert worlds[0].chosen == worlds[1].chosen


def test_a_batch_is_spread_over_the_arms():
    bandit = Bandit(AMOUNTS, LoadAware(FAILURE), 3)
    assert Counter(bandit.decide().arms[0] for _ in range(30)) == {0: 10, 1: 10, 2: 10}
    world = Upstreams([0.02, 0.02, 0.02])
    world.run(300)
    assert min(Counter(world.bandit.decide().arms[0] for _ in range(900)).values()) > 150
    assert world.bandit.down_arms() == []


def test_several_plays_exclusions_and_added_and_retired_arms():
    world = Upstreams([0.1, 0.1, 0.9, 0.2], capacity=100, plays=2)
    plays = world.run(400, excluded={1})
    assert plays[1] == 0 and min(plays[0], plays[3]) > 350
    world.bandit.add_arms(1)
    world.medians.append(0.05)
    world.bandit.set_active([0], active=False)
    plays = world.run(400)
    assert plays[0] == 0 and min(plays[1], plays[4]) > 300


def test_imported_history_ranks_the_arms():
    bandit = Bandit(AMOUNTS, LoadAware(FAILURE), 2)
    for _ in range(30):
        for arm, cost in enumerate((0.9, 0.2)):
            bandit.remember(arm, NO_STATE, -cost, NO_STATE)
    assert [bandit.decide().arms for _ in range(3)] == [[1]] * 3


@pytest.mark.parametrize("half_life", [None, 50])
def test_choices_follow_from_the_stored_state_alone(half_life):
    world = Upstreams([0.2, 0.3, 0.3, 0.5], plays=2, half_life=half_life)
    restarted = Upstreams([0.2, 0.3, 0.3, 0.5], plays=2, half_life=half_life)
    for step in range(60):
        for each in (world, restarted):
            each.broken = {0: "hangs", 1: "flaky"} if 20 < step < 40 else {}
            each.run(15)
        bandit = restarted.bandit
        stored = {kind: bandit.statistics[kind] for kind in (InFlight, Costs)}
        for kind, old in stored.items():
            parts = json.loads(json.dumps([old.dump(arm) for arm in range(4)], allow_nan=False))
            kind.__init__(old, bandit)
            for arm, part in enumerate(parts):
                old.load(arm, part)
        bandit.set_policy(LoadAware(FAILURE))
        assert restarted.current_costs() == world.current_costs()
    assert restarted.chosen == world.chosen


@pytest.mark.parametrize(
    ("model", "failure_cost", "cheap", "dear"),
    [
        (Model(None, amounts=True), None, [0], [1]),
        (Model(None, amounts=True), None, [0] * 9 + [5], [0, 0, 9]),
        (Model(None, amounts=True), None, [1e-12, 1e-300], [1e12, 1e-12]),
        (Model(Bernoulli(), (0.0, 1.0)), 1, [0] * 30 + [1], [0, 0, 1]),
        (Model(Bernoulli(), (0.0, 1.0)), None, [0] * 9 + [1], [0, 1]),
        (Model(Gaussian(1.0)), None, [-1, 2], [5, 3]),
        (Model(Poisson()), 50, [0, 1, 2], [3, 5, 2]),
        (Model(Exponential()), 1e12, [1e9], [1e10]),
        (Model(None, (1.0, 3.0, 20.0)), 20, [1, 1, 3], [3, 3, 1, 20]),
    ],
)
def test_any_family_of_costs_leads_to_the_cheaper_arm(model, failure_cost, cheap, dear):
    bandit, chance = Bandit(model.minimizing(), LoadAware(failure_cost), 2), random.Random(0)
    for _ in range(600):
        decision = bandit.decide()
        bandit.reward(decision, value=chance.choice([dear, cheap][decision.arms[0]]))
    assert bandit.arms[1].usage.plays > 420


def test_current_costs_allow_for_the_load_and_are_unknown_before_any_answer():
    world = Upstreams([0.2, 0.4])
    assert world.current_costs() == [None, None]
    world.run(2000)
    truth = [m * math.exp(0.125) * (1 + world.in_flight[n] / 20) for n, m in enumerate([0.2, 0.4])]
    assert world.current_costs() == pytest.approx(truth, rel=0.2)


def test_it_refuses_rewards_and_a_failure_cost_of_nothing():
    with pytest.raises(InvalidModel, match="minimize"):
        Bandit(Model(None, amounts=True), LoadAware(), 2)
    with pytest.raises(InvalidModel, match="above 0"):
        LoadAware(0)


def test_it_learns_that_some_answers_are_lost_while_the_arm_is_up():
    bandit, chance, chosen = Bandit(AMOUNTS, LoadAware(FAILURE), 2), random.Random(0), []
    for _ in range(4000):
        decision = bandit.decide()
        chosen += decision.arms
        if chance.random() > 0.1:
            bandit.reward(decision, value=[0.2, 0.5][decision.arms[0]])
    assert chosen[2000:].count(0) > 1900


def test_it_can_take_over_while_plays_are_pending():
    bandit = Bandit(AMOUNTS, Restless(), 2)
    earlier = bandit.decide()
    bandit.set_policy(LoadAware(FAILURE))
    bandit.reward(earlier, value=0.5)
    assert bandit.current_means(0) == [pytest.approx(-0.5, abs=0.01), None]


def test_no_current_cost_is_below_every_cost_that_was_seen():
    bandit = Bandit(AMOUNTS, LoadAware(FAILURE), 2)
    for decision in [bandit.serve([0]) for _ in range(40)][20:]:
        bandit.reward(decision, value=0.5)
    assert -bandit.current_means(now=10**9)[0] >= 0.5
