"""Sets up each run of a replay as a new experiment on a server."""

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from service.experiments.schemas.definition import Definition
from service.lab.remote import Remote, experiment_path
from service.lab.simulation.contenders import definition_for
from service.lab.simulation.players import BanditPlayer, ExperimentPlayer, Json, Player, Run


@dataclass(frozen=True)
class ServerStage:
    """`shared` is the definition that every contender starts from. `keys` lists those created."""

    server: Remote
    shared: Definition
    keys: list[str] = field(default_factory=list)

    def __call__(self, run: Run) -> Player:
        if run.contender.spec is None:  # A server offers no baseline, and no policy of the user's.
            return BanditPlayer(run)
        key = f"replay-{uuid4().hex[:8]}"
        definition = definition_for(run.contender, self.shared, run.episode.policy_seed())
        fields = definition.model_dump(exclude_none=True)
        self.server.call("POST", "/v1/experiments", {**fields, "key": key})
        self.keys.append(key)

        def call(route: str, body: Json | None) -> Any:
            method, path = "GET" if body is None else "POST", f"{experiment_path(key)}/{route}"
            return self.server.call(method, path, body, once=route == "decisions")

        return ExperimentPlayer(call, definition)
