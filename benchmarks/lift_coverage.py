"""How often the lift's interval holds the true lift at every look.

    python -m benchmarks.lift_coverage [RUNS]

Each run drives a real experiment's commands in memory, while `thompson` learns. The true lift is
the expected reward of the arms that it served, in their slots, less that of the holdout's.
"""

import random
import sys
from dataclasses import dataclass

import orjson

from service.experiments.commands.deciding import Decide
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.in_memory import InMemory
from service.experiments.reporting.report import report
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.requests import DecisionRequest, RewardsRequest

MEANS = {"a": 0.6, "b": 0.5, "c": 0.3, "d": 0.2}
LOOKS = 10


@dataclass(frozen=True)
class Scenario:
    visibility: tuple[float, float] = (1.0, 1.0)
    subjects: int = 0  # If any, a few of them make most visits, and each has its own appetite.
    scale: float = 1.0
    stickiness: float = 0.0


SCENARIOS = {
    "independent": Scenario(),
    "rare rewards": Scenario(scale=0.02),
    "second slot seldom seen": Scenario(visibility=(1.0, 0.2)),
    "returning subjects": Scenario(visibility=(1.0, 0.2), subjects=400),
    "streaky arms": Scenario(stickiness=0.9),
}


def covers(scenario: Scenario, seed: int, decisions: int = 2000) -> tuple[bool, float]:
    """Whether every look covered the lift of the arms served, and the last look's width."""
    generator = random.Random(seed)
    service = _experiment(scenario, seed)
    appetites = [generator.choice([0.4, 1.6]) for _ in range(scenario.subjects)]
    states = {arm: generator.random() < mean for arm, mean in MEANS.items()}
    expected: list[float] = []
    covered, width = True, 0.0
    for round_ in range(1, decisions + 1):
        subject = int(generator.random() ** 2 * scenario.subjects) if scenario.subjects else None
        request = DecisionRequest(subject=None if subject is None else str(subject))
        decision = orjson.loads(service.run(Decide(request), round_))
        rewards = []
        for arm, seen in zip(decision["arms"], scenario.visibility, strict=True):
            chance = MEANS[arm] * scenario.scale * (1 if subject is None else appetites[subject])
            if generator.random() >= scenario.stickiness:
                states[arm] = generator.random() < chance
            state = int(states[arm] and generator.random() < seen)
            rewards.append({"decision_id": decision["id"], "arm": arm, "state": state})
        service.run(TakeRewards(RewardsRequest.model_validate({"rewards": rewards})), round_)
        if not decision["holdout"]:
            expected.append(_worth(scenario, decision["arms"]))
        if round_ % (decisions // LOOKS) == 0 and (
            found := report(service.experiment)["lift"]["interval"]
        ):
            truth = sum(expected) / len(expected) - _worth(scenario, ["c", "d"])
            covered &= found[0] <= truth <= found[1]
            width = found[1] - found[0]
    return covered, width


def _experiment(scenario: Scenario, seed: int) -> InMemory:
    states = [{"name": "0", "reward": 0}, {"name": "1", "reward": 1}]
    definition = {
        "key": "lift",
        "arms": list(MEANS),
        "plays": 2,
        "model": {"family": "markov", "states": states},
        "holdout": {"share": 0.1, "arms": ["c", "d"]},
        "sticky_seconds": 3600,
    }
    return InMemory(Definition.model_validate(definition), seed)


def _worth(scenario: Scenario, arms: list[str]) -> float:
    slots = zip(arms, scenario.visibility, strict=True)
    return scenario.scale * sum(MEANS[arm] * seen for arm, seen in slots)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print("| Scenario | Covered at all ten looks | Last width |\n|---|---|---|")
    for name, each in SCENARIOS.items():
        covered, widths = zip(*(covers(each, seed) for seed in range(runs)), strict=True)
        print(f"| {name} | {sum(covered) / runs:.1%} | {sum(widths) / runs:.2f} |", flush=True)
