"""Whether a budget holds when a client decides from polled weights, on a simulated clock.

It runs the server's own commands and the Python client's own draw, without the HTTP between them.
"""

import json
import statistics
from random import Random
from typing import Annotated

import typer
from markov_bandit_client.local.allocation import Allocation

from service.experiments.commands.allocating import ReadAllocation
from service.experiments.commands.assigning import TakeAssignments
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.in_memory import InMemory
from service.experiments.records import SECOND
from service.experiments.schemas.assignments import AssignmentsRequest
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.requests import RewardsRequest

QUALITY = {"small": 0.5, "medium": 0.7, "large": 0.85}
MEAN_COST = {"small": 1.0, "medium": 4.0, "large": 20.0}
BUDGET = 8.0
BEST_REWARD = 0.75 * QUALITY["medium"] + 0.25 * QUALITY["large"]  # That mix costs the budget.
STRETCH = 1_000


def budget(
    runs: int = 10,
    rounds: int = 10_000,
    rate: Annotated[list[int] | None, typer.Option(help="Decisions a second")] = None,
) -> None:
    """Means over the runs, with a poll every second. Spending is a share of the budget."""
    print(
        "| Decisions a second | Spending | In the dearest 1,000 after the first | Reward ÷ best |"
    )
    print("|--:|--:|--:|--:|")
    for per_poll in rate or [10, 100, 1000]:
        results = zip(*(budget_run(rounds, per_poll, seed) for seed in range(runs)), strict=True)
        figures = " | ".join(f"{statistics.mean(each):.3f}" for each in results)
        print(f"| {per_poll:,} | {figures} |", flush=True)


def budget_run(rounds: int, per_poll: int, seed: int) -> tuple[float, float, float]:
    fields = {
        "key": "budget",
        "arms": list(QUALITY),
        "model": {"family": "bernoulli"},
        "policy": {"name": "thompson"},
        "metrics": {"cost": {"goal": "minimize", "budget": BUDGET}},
    }
    memory, random = InMemory(Definition.model_validate(fields), seed), Random(seed)
    played: list[str] = []
    for second in range(rounds // per_poll):
        now = second * SECOND
        allocation = Allocation(json.loads(memory.run(ReadAllocation(), now).document))
        assignments, rewards = [], []
        for number in range(per_poll):
            id_, ((arm,), _, _) = f"{second}-{number}", allocation.draw(random.getrandbits(32), ())
            value = float(random.random() < QUALITY[arm])
            cost = {"cost": MEAN_COST[arm] * random.lognormvariate(-0.125, 0.5)}
            assignments.append({"id": id_, "version": allocation.version, "arms": [arm]})
            rewards.append({"decision_id": id_, "arm": arm, "value": value, "metrics": cost})
            played.append(arm)
        uploaded = AssignmentsRequest.model_validate({"assignments": assignments})
        memory.run(TakeAssignments(uploaded), now)
        memory.run(TakeRewards(RewardsRequest.model_validate({"rewards": rewards})), now)
    spent = [MEAN_COST[arm] / BUDGET for arm in played]
    starts = range(STRETCH, len(spent) - STRETCH + 1, STRETCH // 10)
    dearest = max(statistics.fmean(spent[start : start + STRETCH]) for start in starts)
    reward = statistics.fmean(QUALITY[arm] for arm in played)
    return statistics.fmean(spent), dearest, reward / BEST_REWARD
