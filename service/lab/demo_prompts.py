"""The demo's budget: made-up prompts, routed by context among made-up language models."""

import math
import random
from typing import ClassVar

from service.lab.demo_traffic import Json, Traffic

_DIFFICULTY = {"chat": -1.5, "summary": -0.5, "code": 1.5, "maths": 2.0}
# Each model's skill, its extra skill at code, and its price for a thousand tokens.
_MODELS = {"small": (1.0, 0.0, 0.001), "coder": (0.5, 3.5, 0.005), "large": (4.0, 0.0, 0.03)}
_ADDED_MODEL = (2.5, 0.0, 0.01)


class Prompts(Traffic):
    about = "the best answers that a budget can buy"
    definition: ClassVar[Json] = {
        "key": "prompt-router",
        "description": "Which model should answer a prompt? Prompts and models are made up.",
        "arms": list(_MODELS),
        "model": {"family": "bernoulli"},
        "policy": {"name": "contextual"},
        "metrics": {"cost": {"goal": "minimize", "budget": 0.005}},
    }

    def _play(self, count: int) -> None:
        prompts = [_prompt() for _ in range(count)]
        decisions = self._decide({"requests": [{"context": prompt} for prompt in prompts]})
        rewards = [_answer(*pair) for pair in zip(decisions, prompts, strict=True)]
        self._post("rewards", {"rewards": rewards})


def _prompt() -> Json:
    return {
        "task": random.choice(list(_DIFFICULTY)),
        "tokens": round(random.lognormvariate(6.5, 0.7)),
        "language": random.choice(["en", "de", "es", "ja"]),
        "signed_in": random.random() < 0.6,
    }


def _answer(decision: Json, prompt: Json) -> Json:
    (arm,) = decision["arms"]
    skill, coding, price = _MODELS.get(arm, _ADDED_MODEL)
    margin = skill + coding * (prompt["task"] == "code") - _DIFFICULTY[prompt["task"]]
    is_good = random.random() < 1 / (1 + math.exp(-margin))
    metrics = {"cost": price * prompt["tokens"] / 1000}
    return {"decision_id": decision["id"], "arm": arm, "value": is_good, "metrics": metrics}
