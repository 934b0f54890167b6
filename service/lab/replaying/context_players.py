"""A policy that is shown a context in each round: in process, or on a server."""

from typing import Protocol
from uuid import uuid4

from service.core.bandit import Bandit, Decision
from service.core.decision import Context
from service.core.policies.contextual.policy import Contextual
from service.core.policies.contextual.training import Trainer
from service.lab.remote import Remote, experiment_path
from service.lab.simulation.contenders import Contender


class ContextPlayer(Protocol):
    def decide(self, context: Context) -> int:
        """The arm for the next round. Rounds count from 1."""

    def reward(self, round_: int, value: float) -> None: ...


class LocalPlayer:
    def __init__(self, contender: Contender, arms: int, seed: int) -> None:
        policy = contender.build(seed)
        self._bandit = Bandit(contender.model, policy, arms, 1, contender.half_life, seed=seed)
        self._trainer = Trainer(self._bandit) if isinstance(policy, Contextual) else None
        self._waiting: dict[int, tuple[Decision, Context]] = {}

    def decide(self, context: Context) -> int:
        decision = self._bandit.decide(context=context)
        self._waiting[decision.round] = decision, context
        return decision.arms[0]

    def reward(self, round_: int, value: float) -> None:
        decision, context = self._waiting.pop(round_)
        if self._trainer:
            self._trainer.reward(decision, context, value)
        else:
            self._bandit.reward(decision, value=value)


class ServedPlayer:
    def __init__(self, server: Remote, contender: Contender, arms: list[str], seed: int) -> None:
        assert contender.spec is not None
        self.key = f"replay-{uuid4().hex[:8]}"
        self._server, self._path = server, experiment_path(self.key)
        self._positions = {name: position for position, name in enumerate(arms)}
        self._waiting: dict[int, dict[str, str]] = {}
        self._rounds = 0
        policy = contender.spec.model_dump()
        if policy.get("seed", seed) is None:
            policy["seed"] = seed
        definition = {
            "key": self.key,
            "description": "Replay of a labelled table",
            "arms": arms,
            "model": {"family": "bernoulli"},
            "policy": policy,
            "half_life_rounds": contender.half_life,
        }
        server.call("POST", "/v1/experiments", definition)

    def decide(self, context: Context) -> int:
        made = self._server.call("POST", f"{self._path}/decisions", {"context": context}, once=True)
        self._rounds += 1
        self._waiting[self._rounds] = {"decision_id": made["id"], "arm": made["arms"][0]}
        return self._positions[made["arms"][0]]

    def reward(self, round_: int, value: float) -> None:
        rewards = [{**self._waiting.pop(round_), "value": value}]
        self._server.call("POST", f"{self._path}/rewards", {"rewards": rewards})
