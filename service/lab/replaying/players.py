"""A policy that is shown a context in each round: in process, or on a server."""

from collections.abc import Iterator
from typing import Any, Protocol
from uuid import uuid4

import numpy as np
from markov_bandit_client import Client

from service.core.decision import Context, Decision
from service.core.policies.budget import Spending, Terms, set_terms
from service.core.policies.contextual.training import Trainer
from service.experiments.schemas.definition import Definition
from service.lab.simulation.contenders import Contender, definition_for

COST = "cost"


class ContextPlayer(Protocol):
    def decide(self, context: Context) -> int:
        """The arm for the next round. Rounds count from 1."""

    def reward(self, round_: int, value: float) -> None: ...


class LocalPlayer:
    def __init__(
        self, contender: Contender, arms: int, seed: int, terms: Terms | None = None
    ) -> None:
        self.bandit = contender.bandit(arms, 1, seed)
        set_terms(self.bandit, terms)
        self._trainer = Trainer(self.bandit) if self.bandit.abilities.reads_context else None
        self._waiting: dict[int, tuple[Decision, Context]] = {}

    def decide(self, context: Context) -> int:
        decision = self.bandit.decide(context=context)
        self._waiting[decision.round] = decision, context
        return decision.arms[0]

    def pay(self, round_: int, cost: float) -> None:
        """Call it before that round's reward."""
        decision, context = self._waiting[round_]
        if self._trainer:
            self._trainer.pay(decision, context, cost)
        else:
            self.bandit.statistic(Spending).hear(decision.arms[0], round_, None, cost, False)

    def reward(self, round_: int, value: float) -> None:
        decision, context = self._waiting.pop(round_)
        if self._trainer:
            self._trainer.reward(decision, context, value)
        else:
            self.bandit.reward(decision, value=value)


class ServedPlayer:
    """Creates an experiment from the `shared` definition, with the contender's policy."""

    def __init__(self, client: Client, contender: Contender, shared: Definition, seed: int) -> None:
        self.key = create_experiment(client, definition_for(contender, shared, seed))
        self._client, self._path = client, f"/v1/experiments/{self.key}"
        self._positions = {name: position for position, name in enumerate(shared.arms)}
        self._plays: list[dict[str, str]] = []

    def decide(self, context: Context) -> int:
        made = self._client.request("POST", f"{self._path}/decisions", {"context": context})
        self._plays.append({"decision_id": made["id"], "arm": made["arms"][0]})
        return self._positions[made["arms"][0]]

    def pay(self, round_: int, cost: float) -> None:
        self._report(round_, metrics={COST: cost})

    def reward(self, round_: int, value: float) -> None:
        self._report(round_, value=value)

    def _report(self, round_: int, **fields: Any) -> None:
        rewards = [self._plays[round_ - 1] | fields]
        self._client.request("POST", f"{self._path}/rewards", {"rewards": rewards})


def create_experiment(client: Client, definition: Definition) -> str:
    """Under a new key, which it returns."""
    key = f"replay-{uuid4().hex[:8]}"
    fields = definition.model_dump(exclude_none=True)
    client.request("POST", "/v1/experiments", {**fields, "key": key})
    return key


def shuffled_rows(count: int, seed: int, run: int) -> Iterator[int]:
    """A table's rows in random order, and again in another when they run out."""
    random = np.random.default_rng([seed, run])
    while True:
        yield from random.permutation(count).tolist()


def policy_seed(seed: int, run: int) -> int:
    return int(np.random.default_rng([seed, run, 1]).integers(2**63))
