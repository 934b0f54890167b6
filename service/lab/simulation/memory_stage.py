"""Sets up each run as a whole experiment, in memory and on a simulated clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from service.experiments.commands.deciding import Decide
from service.experiments.commands.events import TakeEvents
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.in_memory import InMemory
from service.experiments.records import SECOND
from service.experiments.refusals import Refusal
from service.experiments.reporting.report import report
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.events import EventsRequest
from service.experiments.schemas.requests import DecisionRequest, RewardsRequest
from service.lab.errors import BadInput
from service.lab.simulation.definitions import definition_for
from service.lab.simulation.experiment_player import ExperimentPlayer, Json
from service.lab.simulation.players import Player, Run
from service.lab.simulation.world import SECRET


@dataclass(frozen=True)
class MemoryStage:
    """`shared` is the definition that every contender starts from."""

    shared: Definition
    seconds_per_round: float

    def __call__(self, run: Run) -> Player:
        seed = run.episode.policy_seed()
        definition = definition_for(run.contender, self.shared, seed)
        service = InMemory(definition, int(run.episode.generator(SECRET).integers(2**63)))
        if run.contender.spec is None:  # No definition can name a baseline or a user's policy.
            service.experiment.bandit.set_policy(run.contender.build(seed))
        return _MemoryPlayer(service, definition, self.seconds_per_round)


class _MemoryPlayer(ExperimentPlayer):
    def __init__(self, service: InMemory, definition: Definition, seconds_per_round: float) -> None:
        super().__init__(self._answer, definition)
        self._service, self._seconds_per_round, self._now = service, seconds_per_round, 0

    def decide(self, round_: int, subject: str | None) -> Sequence[int]:
        self._now = round(round_ * self._seconds_per_round * SECOND)
        self._service.close_windows(self._now)
        return super().decide(round_, subject)

    def _answer(self, route: str, body: Json | None) -> Any:
        run, now = self._service.run, self._now
        try:
            match route:
                case "decisions":
                    decision = run(Decide(DecisionRequest.model_validate(body)), now)
                    return orjson.loads(memoryview(decision))
                case "rewards":
                    return run(TakeRewards(RewardsRequest.model_validate(body)), now)
                case "events":
                    return run(TakeEvents(EventsRequest.model_validate(body)), now)
        except Refusal as refusal:
            raise BadInput(f"the experiment refused its {route}: {refusal.detail}") from None
        return report(self._service.experiment, now)
