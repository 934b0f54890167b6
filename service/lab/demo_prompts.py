"""The demo with context: made-up prompts, routed among made-up language models."""

import math
import random
import time
from threading import Event
from typing import Any

from markov_bandit_client import Client

KEY = "prompt-router"

_TICK_SECONDS = 0.1
_DIFFICULTY = {"chat": -1.5, "summary": -0.5, "code": 1.5, "maths": 2.0}
# Each model's skill, its extra skill at code, and its price for a thousand tokens.
_MODELS = {"small": (1.0, 0.0, 0.01), "coder": (0.5, 3.5, 0.05), "large": (4.0, 0.0, 0.3)}
_ADDED_MODEL = (2.5, 0.0, 0.1)

_DEFINITION = {
    "key": KEY,
    "description": "Made-up prompts and models. A good answer earns 1, less what it cost.",
    "arms": list(_MODELS),
    "model": {"family": "gaussian"},
    "policy": {"name": "contextual"},
    "holdout": {"share": 0.05},
}


class DemoPrompts:
    def __init__(self, server: Client, rounds_a_second: int) -> None:
        self._server, self._path = server, f"/v1/experiments/{KEY}"
        self._count = max(round(rounds_a_second * _TICK_SECONDS), 1)
        self._interval = self._count / rounds_a_second

    def create(self) -> None:
        self._server.request("POST", "/v1/experiments", _DEFINITION)

    def play_until(self, stop: Event) -> None:
        while not stop.is_set():
            due = time.monotonic() + self._interval
            prompts = [_prompt() for _ in range(self._count)]
            body = {"requests": [{"context": prompt} for prompt in prompts]}
            made = self._server.request("POST", f"{self._path}/decisions/batch", body)
            rewards = [_answer(*pair) for pair in zip(made["items"], prompts, strict=True)]
            self._server.request("POST", f"{self._path}/rewards", {"rewards": rewards})
            stop.wait(due - time.monotonic())


def _prompt() -> dict[str, Any]:
    return {
        "task": random.choice(list(_DIFFICULTY)),
        "tokens": round(random.lognormvariate(6.5, 0.7)),
        "language": random.choice(["en", "de", "es", "ja"]),
        "signed_in": random.random() < 0.6,
    }


def _answer(decision: dict[str, Any], prompt: dict[str, Any]) -> dict[str, Any]:
    (arm,) = decision["arms"]
    skill, coding, price = _MODELS.get(arm, _ADDED_MODEL)
    margin = skill + coding * (prompt["task"] == "code") - _DIFFICULTY[prompt["task"]]
    is_good = random.random() < 1 / (1 + math.exp(-margin))
    value = is_good - price * prompt["tokens"] / 1000
    return {"decision_id": decision["id"], "arm": arm, "value": value}
