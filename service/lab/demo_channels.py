"""The demo's Markov model: simulated radio channels, whose quality comes in streaks."""

import random
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from markov_bandit_client import Client

from service.core.families.markov import MarkovFamily
from service.lab.demo_traffic import Json, Traffic
from service.lab.simulation.sources import Chain, Step

_STATES = {"outage": 0.0, "weak": 0.5, "strong": 1.0}
_TRANSITIONS = [[0.80, 0.16, 0.04], [0.08, 0.82, 0.10], [0.02, 0.08, 0.90]]
_MEANS = {"ch1": 0.42, "ch6": 0.66, "ch11": 0.33, "ch36": 0.82, "ch44": 0.75, "ch149": 0.55}
_MEANS_OF_ADDED_ARMS = (0.3, 0.9)


class Channels(Traffic):
    about = "Algorithm 1 picks the best two of six streaky channels"
    definition: ClassVar[Json] = {
        "key": "radio-channels",
        "description": "Simulated radio channels whose quality comes in streaks.",
        "arms": list(_MEANS),
        "plays": 2,
        "model": {
            "family": "markov",
            "states": [{"name": name, "reward": reward} for name, reward in _STATES.items()],
            "transitions": _TRANSITIONS,
        },
        "holdout": {"share": 0.1},
    }

    def __init__(self, server: Client, rate: int) -> None:
        super().__init__(server, rate)
        self._family = MarkovFamily(_TRANSITIONS, list(_STATES.values()))
        self._channels: dict[str, Iterator[Step]] = {}

    def _play(self, count: int) -> None:
        rewards = [
            {"decision_id": decision["id"], "arm": arm, "state": self._transmit(arm)}
            for decision in self._decide({"count": count})
            for arm in decision["arms"]
        ]
        self._post("rewards", {"rewards": rewards})

    def _transmit(self, arm: str) -> str:
        if arm not in self._channels:
            mean = _MEANS.get(arm) or random.uniform(*_MEANS_OF_ADDED_ARMS)
            chain = Chain(self._family.member_with_mean(mean), list(_STATES.values()))
            self._channels[arm] = chain.steps(np.random.default_rng())
        position, _ = next(self._channels[arm])
        return list(_STATES)[position]
