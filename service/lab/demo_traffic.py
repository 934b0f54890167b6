"""The demo's experiment: simulated radio channels, played through a server."""

import random
import time
from collections.abc import Iterator
from threading import Event
from typing import Any

import numpy as np
from markov_bandit_client import Client

from service.core.families.markov import MarkovFamily
from service.lab.simulation.sources import Chain, Step

KEY = "radio-channels"

_STATES = {"outage": 0.0, "weak": 0.5, "strong": 1.0}
_TRANSITIONS = [[0.80, 0.16, 0.04], [0.08, 0.82, 0.10], [0.02, 0.08, 0.90]]
_MEANS = {"ch1": 0.42, "ch6": 0.66, "ch11": 0.33, "ch36": 0.82, "ch44": 0.75, "ch149": 0.55}
_MEANS_OF_ADDED_ARMS = (0.3, 0.9)
_TICK_SECONDS = 0.1

_DEFINITION = {
    "key": KEY,
    "description": "Simulated radio channels whose quality comes in streaks.",
    "arms": list(_MEANS),
    "plays": 2,
    "model": {
        "family": "markov",
        "states": [{"name": name, "reward": reward} for name, reward in _STATES.items()],
        "transitions": _TRANSITIONS,
    },
    "policy": {"name": "thompson"},
    "reward_window": {"seconds": 2, "state": "outage"},
    "holdout": {"share": 0.1},
}


class DemoTraffic:
    """Acts as a radio would: no acknowledgement comes in an outage, so the window fills it in."""

    def __init__(self, server: Client, rounds_a_second: int) -> None:
        self._server = server
        self._path = f"/v1/experiments/{KEY}"
        self._count = max(round(rounds_a_second * _TICK_SECONDS), 1)
        self._interval = self._count / rounds_a_second
        self._family = MarkovFamily(_TRANSITIONS, list(_STATES.values()))
        self._channels: dict[str, Iterator[Step]] = {}

    def create(self) -> None:
        self._server.request("POST", "/v1/experiments", _DEFINITION)

    def play_until(self, stop: Event) -> None:
        """Goes on where it left off, if called again after a refusal."""
        while not stop.is_set():
            due = time.monotonic() + self._interval
            path, body = f"{self._path}/decisions/batch", {"count": self._count}
            decisions = self._server.request("POST", path, body)["items"]
            rewards = [reward for decision in decisions for reward in self._transmit(decision)]
            self._server.request("POST", f"{self._path}/rewards", {"rewards": rewards})
            stop.wait(due - time.monotonic())

    def _transmit(self, decision: dict[str, Any]) -> Iterator[dict[str, str]]:
        for arm in decision["arms"]:
            position, _ = next(self._channel(arm))
            if (state := list(_STATES)[position]) != "outage":
                yield {"decision_id": decision["id"], "arm": arm, "state": state}

    def _channel(self, arm: str) -> Iterator[Step]:
        if arm not in self._channels:
            mean = _MEANS.get(arm) or random.uniform(*_MEANS_OF_ADDED_ARMS)
            chain = Chain(self._family.member_with_mean(mean), list(_STATES.values()))
            self._channels[arm] = chain.steps(np.random.default_rng())
        return self._channels[arm]
