"""An experiment on a real server, driven as a client would."""

import uuid
from typing import Any

import httpx

Json = dict[str, Any]

BERNOULLI: Json = {"family": "bernoulli"}
STATES = [{"name": "bad", "reward": 0}, {"name": "good", "reward": 1}]
LEARNED: Json = {"family": "markov", "states": STATES}
STICKY: Json = LEARNED | {"transitions": [[0.9, 0.1], [0.1, 0.9]]}
POLICIES = ["round_robin_klucb", "klucb", "thompson", "restless"]


def definition(**fields: Any) -> Json:
    return {"key": uuid.uuid4().hex, "arms": ["a", "b", "c"], "model": STICKY} | fields


def answer(response: httpx.Response, status: int = 200) -> Any:
    assert response.status_code == status, response.text
    return response.json()


def problem(response: httpx.Response, status: int, cause: str | None = None) -> Any:
    body = answer(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert body["status"] == status
    assert body["title"]
    assert body["detail"]
    assert body["type"].startswith(f"urn:markov-bandit:problem:{cause or ''}")
    return body


def pointers(response: httpx.Response, status: int = 422) -> list[str]:
    return [error["pointer"] for error in problem(response, status)["errors"]]


def reward(decision: Json, outcome: Any, arm: str | None = None) -> Json:
    """Text is a state, None a skip, and anything else a value. The first arm is the default."""
    field = "state" if isinstance(outcome, str) else "value"
    said = {"skipped": True} if outcome is None else {field: outcome}
    return {"decision_id": decision["id"], "arm": arm or decision["arms"][0], **said}


class Trial:
    def __init__(self, http: httpx.Client, **fields: Any) -> None:
        self.http = http
        self.definition = definition(**fields)
        self.key = self.definition["key"]
        self.path = f"/v1/experiments/{self.key}"
        self.created = answer(http.post("/v1/experiments", json=self.definition), 201)

    def post(self, route: str, body: Any = None, key: str | None = None) -> httpx.Response:
        headers = {} if key is None else {"Idempotency-Key": key}
        return self.http.post(f"{self.path}/{route}", json=body, headers=headers)

    def get(self, route: str, **query: Any) -> Any:
        return answer(self.http.get(f"{self.path}/{route}", params=query))

    def change(self, **changes: Any) -> Any:
        return answer(self.http.patch(self.path, json=changes))

    def set_arms(self, status: str, *names: str) -> httpx.Response:
        return self.http.patch(f"{self.path}/arms", json={"names": names, "status": status})

    def decide(self, **body: Any) -> Any:
        return answer(self.post("decisions", body or None), 201)

    def batch(self, count: int, **body: Any) -> Any:
        return answer(self.post("decisions/batch", {"count": count, **body}), 201)["items"]

    def send(self, *rewards: Json) -> httpx.Response:
        return self.post("rewards", {"rewards": rewards})

    def tell(self, *rewards: Json) -> tuple[int, int, int]:
        receipt = answer(self.send(*rewards))
        return receipt["accepted"], receipt["duplicates"], receipt["late"]

    def play(self, rounds: int, outcome_of: Any, at_once: int = 1) -> list[Json]:
        """Decides and rewards in turn. `outcome_of` maps an arm's name to its outcome."""
        decisions = []
        for _ in range(rounds // at_once):
            made = self.batch(at_once)
            self.tell(*(reward(d, outcome_of(arm), arm) for d in made for arm in d["arms"]))
            decisions += made
        return decisions

    def remember(self, **outcomes: list[Any]) -> None:
        observations = [
            {"arm": arm, "state" if isinstance(outcome, str) else "value": outcome}
            for arm, sequence in outcomes.items()
            for outcome in sequence
        ]
        answer(self.post("history", {"observations": observations}))

    def report(self) -> Any:
        return self.get("report")

    def arms(self, field: str) -> dict[str, Any]:
        return {arm["name"]: arm[field] for arm in self.report()["arms"]}

    def total(self, field: str) -> int:
        return int(sum(self.arms(field).values()))
