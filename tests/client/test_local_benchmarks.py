"""The short forms of `benchmarks.local_decisions`."""

import pytest

from benchmarks.local_decisions.budget import budget_run
from benchmarks.local_decisions.kills import kill_run
from benchmarks.local_decisions.regret import regret_of_run


@pytest.mark.slow
def test_no_assignment_is_lost_or_doubled_when_the_server_is_killed(database_url):
    assert kill_run(database_url, kills=2, assignments=8_000) == []


def test_polled_weights_lose_a_small_part_of_what_an_even_split_does():
    problem = {
        "arms": [{"mean": mean} for mean in (0.1, 0.5, 0.2, 0.6)],
        "plays": 2,
        "rounds": 2000,
    }
    even_split = 2000 * (1.1 - 0.7)
    assert regret_of_run(problem, per_poll=50, seed=0, is_local=True) < even_split / 10


def test_a_budget_holds_under_local_decisions():
    spending, dearest, reward = budget_run(rounds=4000, per_poll=100, seed=0)
    assert (spending < 1.03, dearest < 1.15, reward > 0.95) == (True, True, True)
