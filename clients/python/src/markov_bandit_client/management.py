"""The requests that create, change and read experiments and keys, for both clients."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, cast
from urllib.parse import quote

import httpx

from markov_bandit_client.messages import (
    Context,
    Json,
    Observation,
    context_json,
    given,
    name_list,
    new_key,
    observation_json,
)
from markov_bandit_client.report import Report, SegmentReport, Status
from markov_bandit_client.transport import Call

ExportFormat = Literal["csv", "jsonl", "parquet"]

EXPERIMENTS = "/v1/experiments"
_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def path_of(key: str) -> str:
    if not _KEY.fullmatch(key):
        raise ValueError(f"the experiment key {key!r} must match {_KEY.pattern}")
    return f"{EXPERIMENTS}/{key}"


class ServerOperations:
    """The calls that are about no single experiment."""

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Call[Json]:
        """Calls any route, such as `/v1/experiments`, with retries, and returns its JSON."""
        key = idempotency_key or (new_key() if method == "POST" else None)
        return Call(method, path, lambda answer: answer, body, key, query=query)

    def experiments(self, /, **filters: Any) -> Call[list[Json]]:
        """Lists the experiments that match filters such as `status` or `attention`."""
        return _every_page(EXPERIMENTS, filters)

    def plan(self, /, **assumptions: float) -> Call[Json]:
        """How many decisions and days a verdict takes, given `rate`, `lift` and the like."""
        return Call("POST", "/v1/plan", dict, assumptions)

    def changes(self, /, **filters: Any) -> Call[list[Json]]:
        """The record of who created, changed and deleted what."""
        return _every_page("/v1/changes", filters)

    def create_key(
        self,
        name: str,
        role: str,
        *,
        experiments: Iterable[str] | None = None,
        rate_limit: float | None = None,
    ) -> Call[Json]:
        """Makes a key, perhaps for patterns such as `shop-*`. Only this answer has its `secret`."""
        patterns = None if experiments is None else name_list(experiments, "experiment")
        body = given(name=name, role=role, experiments=patterns, rate_limit=rate_limit)
        return Call("POST", "/v1/keys", dict, body)

    def keys(self) -> Call[list[Json]]:
        """Lists the named keys, without their secrets."""
        return _every_page("/v1/keys", {})

    def revoke_key(self, name: str) -> Call[None]:
        """Every replica refuses the key within 5 seconds."""
        return Call("DELETE", f"/v1/keys/{quote(name, safe='')}", lambda answer: None)


class Management:
    """The calls on one experiment that need an admin or a read-only key."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._path = path_of(key)

    def apply(self, definition: Mapping[str, Any], *, dry_run: bool = False) -> Call[Json]:
        """Creates the experiment, or makes the live one match. The answer lists the `changes`."""
        query = {"dry_run": True} if dry_run else None
        return Call("PUT", self._path, dict, dict(definition), query=query)

    def definition(self) -> Call[Json]:
        """The live definition, in the form that `apply` takes."""
        return Call("GET", f"{self._path}/definition", dict)

    def read(self) -> Call[Json]:
        """The definition, with the status and the round."""
        return Call("GET", self._path, dict)

    def changes(self) -> Call[list[Json]]:
        """Every change of this experiment's settings, with its time and round."""
        return _every_page(f"{self._path}/changes", {})

    def report(self) -> Call[Report]:
        """What has been learned: the verdict, the leaders, each metric by arm, and checks."""
        return Call("GET", f"{self._path}/report", lambda body: cast(Report, body))

    def segments(self) -> Call[list[SegmentReport]]:
        """The report's metrics for each value of the experiment's `segments`."""
        return Call("GET", f"{self._path}/segments", lambda body: list(body["segments"]))

    def update(
        self,
        /,
        *,
        status: Status | None = None,
        description: str | None = None,
        policy: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> Call[Json]:
        """Sets any field that PATCH takes. What was learned stays. None removes a setting."""
        body = given(status=status, description=description, policy=policy and dict(policy))
        return Call("PATCH", self._path, dict, body | settings)

    def ship(self, winners: Iterable[str] | None = None) -> Call[Json]:
        """Serves these arms, by default the leaders, to everyone, and stops logging."""
        names = None if winners is None else name_list(winners)
        return self.update(**given(status="shipped", winners=names))

    def reopen(self) -> Call[Json]:
        """Runs a shipped experiment again, with all that it had learned."""
        return self.update(status="running")

    def add_arms(
        self, names: Iterable[str], *, arm_features: Mapping[str, Context] | None = None
    ) -> Call[Json]:
        """Adds arms, which get their first turn soon."""
        body = given(names=name_list(names), arm_features=features_json(arm_features))
        return Call("POST", f"{self._path}/arms", dict, body)

    def retire_arms(self, names: Iterable[str]) -> Call[Json]:
        """Stops playing these arms. Their pending rewards are still taken."""
        return self._set_arms(names, "retired")

    def restore_arms(self, names: Iterable[str]) -> Call[Json]:
        """Plays retired arms again."""
        return self._set_arms(names, "active")

    def add_history(
        self,
        observations: Iterable[Observation | Mapping[str, Any]] = (),
        *,
        totals: Iterable[Mapping[str, Any]] | None = None,
        idempotency_key: str | None = None,
    ) -> Call[Json]:
        """Starts warm from past observations, in time order, or from each arm's `totals`."""
        body: Json = {} if totals is None else {"totals": [dict(total) for total in totals]}
        if (items := [observation_json(each) for each in observations]) or not body:
            body["observations"] = items
        return Call("POST", f"{self._path}/history", dict, body, idempotency_key or new_key())

    def subject_hashes(self, subjects: Iterable[str]) -> Call[dict[str, str]]:
        """By subject, the hash that stands for it in the export, for a join."""
        names = name_list(subjects, "subject")

        def read(answer: Json) -> dict[str, str]:
            return dict(zip(names, answer["hashes"], strict=True))

        return Call("POST", f"{self._path}/subjects/hashes", read, {"subjects": names})

    def forget(self, subjects: Iterable[str]) -> Call[Json]:
        """Erases these subjects' records and stored context. What was learned stays."""
        body = {"subjects": name_list(subjects, "subject")}
        return Call("POST", f"{self._path}/forget", lambda answer: dict(answer or {}), body)

    def prune(self, older_than_seconds: float) -> Call[Json]:
        """Removes one batch of the old log. Call it again until the answer says `done`."""
        return Call("POST", f"{self._path}/prune", dict, {"older_than_seconds": older_than_seconds})

    def export(self, format: ExportFormat, after_round: int | None) -> Call[httpx.Response]:
        query = given(format=format, after_round=after_round)
        return Call("GET", f"{self._path}/export", lambda answer: answer, query=query, stream=True)

    def delete(self) -> Call[None]:
        """Removes the experiment and its log."""
        return Call("DELETE", self._path, lambda body: None)

    def _set_arms(self, names: Iterable[str], status: str) -> Call[Json]:
        body = {"names": name_list(names), "status": status}
        return Call("PATCH", f"{self._path}/arms", dict, body)


def features_json(arm_features: Mapping[str, Context] | None) -> Json | None:
    if arm_features is None:
        return None
    return {arm: context_json(features) for arm, features in arm_features.items()}


def _every_page(path: str, filters: Json) -> Call[list[Json]]:
    items: list[Json] = []

    def read(page: Json) -> list[Json] | Call[list[Json]]:
        items.extend(page["items"])
        if page.get("next_cursor") is None:
            return items
        return Call("GET", path, read, query=filters | {"cursor": page["next_cursor"]})

    return Call("GET", path, read, query=filters)
