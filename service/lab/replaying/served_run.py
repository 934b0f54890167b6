"""Runs a policy against a world through a server, as a client would."""

import json
from collections.abc import Mapping, Sequence, Set
from typing import Any

from service.core.bandit import NOBODY, Bandit, Decision
from service.core.model import Model
from service.core.observation import Neighbours, Observation
from service.experiments.schemas.models import MarkovModel, ModelSpec
from service.lab.remote import Remote, experiment_path
from service.lab.simulation.baselines import Uniform
from service.lab.simulation.engine import Advance, Contender
from service.lab.simulation.feedback import DelayedRewards, Feedback
from service.lab.simulation.results import Outcome
from service.lab.simulation.world import Episode, World

_REWARDS_PER_REQUEST = 2_000
_LAB_OPTIONS = ("label", "learn_dynamics", "half_life_rounds")
_SEEDED = ("thompson", "restless")
_COIN_STATES = [{"name": "0", "reward": 0}, {"name": "1", "reward": 1}]


def definition_of(
    entry: str | Mapping[str, Any],
    contender: Contender,
    model: ModelSpec,
    arms: Sequence[str],
    seed: int,
) -> dict[str, Any]:
    """The fields of an experiment that does what the contender made of `entry` does."""
    if isinstance(entry, str):
        entry = {"name": entry} if entry == contender.policy else dict(json.loads(entry))
    policy = {field: value for field, value in entry.items() if field not in _LAB_OPTIONS}
    if contender.policy in _SEEDED and policy.get("seed") is None:
        policy["seed"] = seed
    described = model.model_dump()
    if contender.model.family is None:
        states = described["states"] if isinstance(model, MarkovModel) else _COIN_STATES
        described = {"family": "markov", "states": states}
    return {
        "arms": arms,
        "model": described,
        "policy": policy,
        "half_life_rounds": contender.half_life,
    }


class ServedBandit(Bandit):
    """Creates an experiment and stands in for its bandit. Rewards wait for `flush`."""

    def __init__(self, server: Remote, definition: dict[str, Any], model: Model) -> None:
        self._names: list[str] = definition["arms"]
        super().__init__(model, Uniform(0), len(self._names), definition["plays"])
        server.call("POST", "/v1/experiments", definition)
        self._server, self._path = server, experiment_path(definition["key"])
        self._positions = {name: position for position, name in enumerate(self._names)}
        self._states = [state["name"] for state in definition["model"].get("states", ())]
        self._decision_ids: list[str] = []
        self._unsent: list[dict[str, Any]] = []

    def decide(self, excluded: Set[int] = NOBODY, *_: Any, **__: Any) -> Decision:
        body = {"exclude": [self._names[position] for position in excluded]}
        decision = self._server.call("POST", f"{self._path}/decisions", body, once=True)
        self._decision_ids.append(decision["id"])
        return self.serve([self._positions[name] for name in decision["arms"]])

    def observe(
        self, position: int, observation: Observation, neighbours: Neighbours | None = None
    ) -> None:
        reward: dict[str, Any] = {
            "decision_id": self._decision_ids[observation.round - 1],
            "arm": self._names[position],
        }
        if self._states:
            reward["state"] = self._states[observation.state]
        else:
            reward["value"] = observation.value
        self._unsent.append(reward)

    def flush(self) -> None:
        while rewards := self._unsent[:_REWARDS_PER_REQUEST]:
            self._server.call("POST", f"{self._path}/rewards", {"rewards": rewards})
            del self._unsent[:_REWARDS_PER_REQUEST]


def run_served(
    bandit: ServedBandit, world: World, episode: Episode, feedback: Feedback, advance: Advance
) -> Outcome:
    """With the same seed, the outcome is that of the same run in process."""
    delayed = DelayedRewards(bandit, feedback, episode.generator(2))
    for checkpoint in world.checkpoints():
        while bandit.round < checkpoint:
            decision = bandit.decide()
            for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
                state, value = episode.play(arm, decision.round)
                delayed.send(arm, Observation(decision.round, play, state, value))
            delayed.deliver(decision.round)
            bandit.flush()
            advance(1)
        episode.mark()
    return Outcome(episode.regret(), episode.plays)
