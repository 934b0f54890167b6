"""What deciding from a polled allocation costs in regret, on a simulated clock.

Both sides hear of a reward at the next whole second. The local side is the server's own
publishing and the Python client's own draw, without the HTTP between them.
"""

import json
import math
import statistics
from importlib.resources import files
from random import Random
from typing import Annotated, Any

import typer
from markov_bandit_client.local.allocation import Allocation

from service.core.decision import Decision
from service.experiments.commands.allocating import ReadAllocation
from service.experiments.in_memory import InMemory
from service.experiments.records import SECOND
from service.experiments.schemas.definition import Definition


def regret(
    runs: int = 40,
    rate: Annotated[list[int] | None, typer.Option(help="Decisions a second")] = None,
    scenario: Annotated[str, typer.Option(help="A built-in one, of Bernoulli arms")] = "komiyama-2",
) -> None:
    """Mean regret ± its standard error, with a poll every second."""
    problem = json.loads(
        (files("service.lab.simulation") / f"scenarios/{scenario}.json").read_text()
    )
    print("| Decisions a second | Server | Local | Ratio |\n|--:|--:|--:|--:|")
    for per_poll in rate or [100, 1000]:
        server, local = (
            [regret_of_run(problem, per_poll, seed, is_local) for seed in range(runs)]
            for is_local in (False, True)
        )
        ratio = statistics.mean(local) / statistics.mean(server)
        print(f"| {per_poll:,} | {_shown(server)} | {_shown(local)} | {ratio:.2f} |", flush=True)


def regret_of_run(problem: dict[str, Any], per_poll: int, seed: int, is_local: bool) -> float:
    means, plays = [arm["mean"] for arm in problem["arms"]], problem.get("plays", 1)
    memory, random = _new_experiment(len(means), plays, seed), Random(seed)
    bandit, best = memory.experiment.bandit, sum(sorted(means)[-plays:])
    lost = 0.0
    for second in range(problem["rounds"] // per_poll):
        decisions: list[Decision]
        if is_local:
            published = memory.run(ReadAllocation(), second * SECOND)
            allocation = Allocation(json.loads(published.document))
            slates = (allocation.draw(random.getrandbits(32), ())[0] for _ in range(per_poll))
            decisions = [bandit.serve([int(arm) for arm in slate]) for slate in slates]
        else:
            decisions = [bandit.decide() for _ in range(per_poll)]
        for decision in decisions:
            lost += best - sum(means[arm] for arm in decision.arms)
            for arm in decision.arms:
                bandit.reward(decision, arm, random.random() < means[arm])
    return lost


def _new_experiment(arms: int, plays: int, seed: int) -> InMemory:
    fields = {
        "key": "regret",
        "arms": [str(arm) for arm in range(arms)],
        "plays": plays,
        "model": {"family": "bernoulli"},
        "policy": {"name": "thompson", "seed": seed + 1},
    }
    return InMemory(Definition.model_validate(fields), seed)


def _shown(regrets: list[float]) -> str:
    error = statistics.stdev(regrets) / math.sqrt(len(regrets))
    return f"{statistics.mean(regrets):.0f} ± {error:.0f}"
