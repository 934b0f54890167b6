"""Windows that close out of round order, beside a plain list of the plays."""

from dataclasses import dataclass
from itertools import pairwise
from random import Random

import orjson
import pytest

from service.experiments.commands.deciding import Decide
from service.experiments.commands.managing import ChangeExperiment
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.in_memory import InMemory
from service.experiments.records import SECOND
from service.experiments.schemas.definition import Definition, ExperimentChanges
from service.experiments.schemas.requests import DecisionRequest, RewardsRequest
from service.experiments.window_statistics import WindowNeighbours
from tests.support.experiments import definition, reward

STATES = ["bad", "good"]


@dataclass
class Play:
    decision: dict
    arm: str
    window: int
    deadline: int
    answered: bool = False
    state: str | None = "bad"
    closed: bool = False


@pytest.mark.parametrize("learn_early", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_each_play_is_learned_once_and_in_its_place(seed, learn_early):
    random, now, seconds = Random(seed), 10**6, 20
    window = {"seconds": seconds, "state": "bad", "learn_early": learn_early}
    fields = definition(plays=2, reward_window=window, holdout={"share": 0.3})
    service, plays = InMemory(Definition.model_validate(fields), seed), []
    bandit = service.experiment.bandit

    def run(command):
        return service.run(command, now * SECOND)

    for _ in range(250):
        chance = random.random()
        if chance < 0.4:
            decision = orjson.loads(run(Decide(DecisionRequest())))
            plays += [Play(decision, arm, seconds, now + seconds) for arm in decision["arms"]]
        elif chance < 0.75 and (unanswered := [play for play in plays[-30:] if not play.answered]):
            play, state = random.choice(unanswered), random.choice([*STATES, None])
            request = RewardsRequest(rewards=[reward(play.decision, state, play.arm)])
            assert run(TakeRewards(request))["late"] == play.closed
            play.answered, play.state = True, play.state if play.closed else state
        elif chance < 0.82:
            seconds = random.choice([2, 20, 60])
            run(ChangeExperiment(ExperimentChanges(reward_window={"seconds": seconds})))
        else:
            now += random.randrange(1, 12)
            service.close_windows(now * SECOND)
            for play in plays:
                play.closed = now > play.deadline

        counted = [play for play in plays if play.closed or (learn_early and play.answered)]
        assert sum(group.plays for group in service.experiment.progress.groups) == len(counted)
        for name, arm in zip("abc", bandit.arms, strict=True):
            steps = list(pairwise(p.state for p in counted if p.arm == name and p.state))
            expected = [steps.count((x, y)) for x in STATES for y in STATES]
            assert list(arm.evidence.lifetime.transitions) == expected

    service.close_windows((now + 100) * SECOND)
    assert sum(arm.pending for arm in bandit.arms) == 0
    assert all(len(kept) < 10 for kept in bandit.statistic(WindowNeighbours).arms.values())
