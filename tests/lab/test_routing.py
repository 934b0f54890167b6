import json
import math

import numpy as np
import pytest

from service.lab.errors import BadInput
from service.lab.routing.balancers import LeastCost, LeastRequests
from service.lab.routing.scenario import read_scenario
from service.lab.routing.simulate import simulate_routing
from service.lab.routing.world import play

UPSTREAMS = [{"median_seconds": 0.2, "capacity": 10}, {"median_seconds": 0.6, "capacity": 30}]
SMALL = {"kind": "routing", "upstreams": UPSTREAMS, "requests_per_second": 20, "seconds": 20}


class AlwaysFirst:
    def route(self, request, now):
        return 0

    def finish(self, request, upstream, cost, now):
        pass


def test_waits_follow_littles_law():
    # With a mean time m when alone, the mean wait w = m·(1 + rate·w / capacity).
    scenario = read_scenario(SMALL | {"seconds": 2000, "outages": None, "slow_share": 0})
    alone = 0.2 * math.exp(0.6**2 / 2)
    waits = play(scenario, AlwaysFirst(), 0, 0).seconds
    assert waits.mean() == pytest.approx(alone / (1 - 20 * alone / 10), rel=0.03)


def test_outages_take_their_share_of_time_and_half_of_them_hang():
    outages = {"mean_wait_seconds": 6, "shortest_seconds": 1, "longest_seconds": 3}
    scenario = read_scenario(SMALL | {"seconds": 2000, "outages": outages, "refuses_at": 1e6})
    run = play(scenario, AlwaysFirst(), 0, 0)
    failed = run.costs == 10
    assert failed.mean() == pytest.approx(2 / (6 + 2), abs=0.04)
    assert (run.seconds[failed] == 0.02).mean() == pytest.approx(0.5, abs=0.1)


def test_a_full_upstream_refuses():
    burst = {"requests_per_second": 1e6, "seconds": 1e-4, "outages": None, "sigma": 0}
    run = play(read_scenario(SMALL | burst | {"slow_share": 0}), AlwaysFirst(), 0, 0)
    assert run.costs[:40] == pytest.approx(0.2 * (1 + np.arange(40) / 10))
    assert (run.costs[40:] == 10).all()


def test_least_requests_ejects_for_thirty_seconds_after_five_failures():
    balancer = LeastRequests(read_scenario(SMALL), seed=0)

    def used(now):
        chosen = []
        for request in range(100):
            chosen.append(upstream := balancer.route(request, now))
            balancer.finish(request, upstream, 10 if upstream == 0 else 1, now)
        return chosen.count(0)

    assert [used(0), used(29), used(31)] == [5, 0, 5]


def test_least_cost_weighs_cost_by_load():
    balancer = LeastCost(read_scenario(SMALL), seed=0)
    for upstream, cost in zip([balancer.route(0, 0), balancer.route(1, 0)], (1, 3.5), strict=True):
        balancer.finish(upstream, upstream, cost, 0)
    assert [balancer.route(request, 0) for request in range(5)] == [0, 0, 0, 1, 0]


def test_load_aware_beats_the_balancers_through_outages():
    upstreams = [{"median_seconds": m, "capacity": 20} for m in (0.2, 0.3, 0.5, 0.9)]
    outages = {"mean_wait_seconds": 150}
    document = {"upstreams": upstreams, "requests_per_second": 30, "outages": outages}
    ours, *balancers = simulate_routing(document, runs=1, rounds=8000).results
    assert [each.label for each in balancers] == [
        "least_requests",
        "least_cost_of_two",
        "least_cost",
    ]
    assert ours.cost_mean < 0.9 * min(each.cost_mean for each in balancers)
    assert ours.seconds_p99 < balancers[0].seconds_p99
    assert 0 < ours.failure_share <= balancers[0].failure_share


def test_a_result_follows_from_the_seed_whatever_else_runs(tmp_path):
    alone = simulate_routing(SMALL, runs=2)
    among = simulate_routing(SMALL, ["uniform", "least_cost", "load_aware"], runs=2)
    assert among["load_aware"] == alone["load_aware"]
    assert alone["load_aware"] != simulate_routing(SMALL, runs=2, seed=1)["load_aware"]
    assert among["uniform"].shares == pytest.approx([0.5, 0.5], abs=0.06)
    assert len(json.loads(json.dumps(among.to_json(), allow_nan=False))["results"]) == 5
    among.plot(tmp_path / "routing.svg")
    assert "least_cost_of_two" in (tmp_path / "routing.svg").read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"upstreams": UPSTREAMS[:1]}, {}, "upstreams"),
        ({"upstreams": [*UPSTREAMS, {"median_seconds": 0, "capacity": 1}]}, {}, "median_seconds"),
        ({"rate": 3}, {}, "rate"),
        ({"outages": {"shortest_seconds": 100}}, {}, "must not exceed longest_seconds"),
        ({"outages": {"mean_wait_seconds": 1e-6, "shortest_seconds": 1e-6}}, {}, "rarer"),
        ({"seconds": 1e7}, {}, "10,000,000 requests"),
        ({}, {"rounds": 0}, "from 1 to"),
        ({}, {"runs": 0}, "runs must be at least 1"),
        ({}, {"seed": -1}, "seed"),
        ({}, {"policies": ["fastest"]}, "no policy has the name"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, options, message):
    with pytest.raises(BadInput, match=message):
        simulate_routing(SMALL | change, **options)
