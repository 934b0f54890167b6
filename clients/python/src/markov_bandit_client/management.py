"""Creating, changing and reading an experiment, written once for both clients."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, Unpack, cast

import httpx

from markov_bandit_client.attempts import Call, Plan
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
from markov_bandit_client.report import Report, Status

ExportFormat = Literal["csv", "jsonl", "parquet"]

_EXPERIMENTS = "/v1/experiments"
_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class Limits(TypedDict, total=False):
    """What `update` can also set. None removes a share or `max_pending`."""

    min_share: float | None
    max_share: float | None
    max_pending: int | dict[str, int] | None
    reward_window: dict[str, float]


def path_of(key: str) -> str:
    if not _KEY.fullmatch(key):
        raise ValueError(f"the experiment key {key!r} must match {_KEY.pattern}")
    return f"{_EXPERIMENTS}/{key}"


class Management:
    """Plans the requests that need an admin or a read-only key."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._path = path_of(key)

    def create(
        self, /, arms: Iterable[str], model: Mapping[str, Any], *, plays: int = 1, **options: Any
    ) -> Plan[Json]:
        """Creates the experiment; the same definition again is harmless.

        `options` are the definition's other fields, such as `policy` and `reward_window`.
        """
        body = {"key": self._key, "arms": name_list(arms), "model": dict(model), "plays": plays}
        body |= given(arm_features=_features_json(options.pop("arm_features", None)))
        return Call("POST", _EXPERIMENTS, dict, body | options)

    def add_history(
        self,
        observations: Iterable[Observation | Mapping[str, Any]],
        *,
        idempotency_key: str | None = None,
    ) -> Plan[Json]:
        """Starts warm from past observations, given in time order, as objects or dictionaries."""
        body = {"observations": [observation_json(observation) for observation in observations]}
        return Call("POST", f"{self._path}/history", dict, body, idempotency_key or new_key())

    def report(self) -> Plan[Report]:
        """What has been learned: the verdict, the leaders, each arm's figures, and checks."""
        return Call("GET", f"{self._path}/report", lambda body: cast(Report, body))

    def read(self) -> Plan[Json]:
        """The definition, with the status and the round."""
        return Call("GET", self._path, dict)

    def update(
        self,
        *,
        status: Status | None = None,
        description: str | None = None,
        policy: Mapping[str, Any] | None = None,
        **limits: Unpack[Limits],
    ) -> Plan[Json]:
        """Pauses, freezes or resumes, or changes the policy or limits. What was learned stays."""
        body = given(status=status, description=description, policy=policy and dict(policy))
        return Call("PATCH", self._path, dict, {**body, **limits})

    def add_arms(
        self, names: Iterable[str], *, arm_features: Mapping[str, Context] | None = None
    ) -> Plan[Json]:
        """Adds arms, which get their first turn soon."""
        body = given(names=name_list(names), arm_features=_features_json(arm_features))
        return Call("POST", f"{self._path}/arms", dict, body)

    def retire_arms(self, names: Iterable[str]) -> Plan[Json]:
        """Stops playing these arms. Their pending rewards are still taken."""
        return self._set_arms(names, "retired")

    def restore_arms(self, names: Iterable[str]) -> Plan[Json]:
        """Plays retired arms again."""
        return self._set_arms(names, "active")

    def forget(self, subjects: Iterable[str]) -> Plan[Json]:
        """Erases these subjects' records and stored context. What was learned stays."""
        body = {"subjects": name_list(subjects, "subject")}
        return Call("POST", f"{self._path}/forget", lambda answer: dict(answer or {}), body)

    def export(self, format: ExportFormat, after_round: int | None) -> Call[httpx.Response]:
        query = given(format=format, after_round=after_round)
        return Call("GET", f"{self._path}/export", lambda answer: answer, query=query, stream=True)

    def delete(self) -> Plan[None]:
        """Removes the experiment and its log."""
        return Call("DELETE", self._path, lambda body: None)

    def _set_arms(self, names: Iterable[str], status: str) -> Plan[Json]:
        body = {"names": name_list(names), "status": status}
        return Call("PATCH", f"{self._path}/arms", dict, body)


def _features_json(arm_features: Mapping[str, Context] | None) -> Json | None:
    if arm_features is None:
        return None
    return {arm: context_json(features) for arm, features in arm_features.items()}
