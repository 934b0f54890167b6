"""Visitors on phones and desks, who want opposite arms."""

from typing import Any

from tests.support.experiments import BERNOULLI, Json, Trial, answer, reward
from tests.support.servers import wait_until

CONTEXTUAL: Json = {"arms": ["a", "b"], "model": BERNOULLI, "policy": {"name": "contextual"}}
WANTED = {"phone-7f3a": "a", "desk-91c2": "b"}
DEVICES = list(WANTED)


def ask(trial: Trial, count: int, subjects: bool = False) -> list[tuple[str, Json]]:
    """Each decision with its visitor's device."""
    devices = [DEVICES[visit % 2] for visit in range(count)]
    requests: list[Json] = [{"context": {"device": device}} for device in devices]
    if subjects:
        requests = [{**request, "subject": f"u{at}"} for at, request in enumerate(requests)]
    made = answer(trial.post("decisions/batch", {"requests": requests}), 201)["items"]
    return list(zip(devices, made, strict=True))


def visit(trial: Trial, count: int, subjects: bool = False) -> None:
    made = ask(trial, count, subjects)
    trial.tell(*(reward(each, int(each["arms"] == [WANTED[device]])) for device, each in made))


def share_right(trial: Trial) -> float:
    return sum(each["arms"] == [WANTED[device]] for device, each in ask(trial, 100)) / 100


def trained(trial: Trial, version: int = 1) -> Any:
    """The report's section on context, once that model is out."""
    wait_until(lambda: trial.get("report")["context"]["model_version"] >= version, 120)
    return trial.get("report")["context"]
