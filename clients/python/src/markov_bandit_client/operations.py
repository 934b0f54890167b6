"""Everything that can be asked of an experiment, written once for both clients."""

import re
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, cast

from markov_bandit_client.attempts import Call, Known, Plan, log
from markov_bandit_client.errors import BanditError, Paused, Unavailable
from markov_bandit_client.fallback import Breaker, Fallback
from markov_bandit_client.messages import (
    Decision,
    Observation,
    Receipt,
    Reward,
    name_list,
    outcome_json,
    reward_json,
)
from markov_bandit_client.report import Report, Status

Json = dict[str, Any]

_EXPERIMENTS = "/v1/experiments"
_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class Operations:
    """Plans the requests for one experiment."""

    def __init__(self, key: str, fallback: Fallback | None) -> None:
        if not _KEY.fullmatch(key):
            raise ValueError(f"the experiment key {key!r} must match {_KEY.pattern}")
        self._key = key
        self._path = f"{_EXPERIMENTS}/{key}"
        self._fallback = fallback
        self._deadline = fallback.after if fallback else None
        self._breaker = Breaker()

    def create(
        self, /, arms: Iterable[str], model: Mapping[str, Any], *, plays: int = 1, **options: Any
    ) -> Plan[Json]:
        """Creates the experiment; the same definition again is harmless.

        `options` are the definition's other fields, such as `policy` and `reward_window`.
        """
        body = {"key": self._key, "arms": name_list(arms), "model": dict(model), "plays": plays}
        return Call("POST", _EXPERIMENTS, dict, body | options)

    def decide(
        self,
        *,
        exclude: Iterable[str] = (),
        subject: str | None = None,
        idempotency_key: str | None = None,
    ) -> Plan[Decision]:
        """Asks which arms to play, other than those in `exclude`, for a visitor or device."""
        excluded = name_list(exclude)
        spare = self._fallback.decision(excluded) if self._fallback else None
        if spare and self._breaker.is_resting:
            return Known(spare)
        return Call(
            "POST",
            f"{self._path}/decisions",
            self._decided,
            _given(exclude=excluded or None, subject=subject),
            idempotency_key or _new_key(),
            self._deadline,
            lambda error: self._fall_back(error, spare),
        )

    def decide_batch(
        self, count: int, *, exclude: Iterable[str] = (), idempotency_key: str | None = None
    ) -> Plan[list[Decision]]:
        """Asks for up to 1,000 consecutive decisions in one request."""
        excluded = name_list(exclude)
        spare = self._fallback.decision(excluded) if self._fallback else None
        if spare and self._breaker.is_resting:
            return Known([spare] * count)
        return Call(
            "POST",
            f"{self._path}/decisions/batch",
            lambda body: [self._decided(item) for item in body["items"]],
            _given(count=count, exclude=excluded or None),
            idempotency_key or _new_key(),
            self._deadline,
            lambda error: [self._fall_back(error, spare)] * count,
        )

    def reward(
        self,
        decision: Decision | str | None,
        arm: str | None = None,
        *,
        state: str | None = None,
        value: float | None = None,
        skipped: bool = False,
    ) -> Plan[Receipt]:
        """Reports one play, by its decision or that decision's id.

        `arm` may be left out when `decision` is a `Decision` with one arm.
        """
        if arm is None:
            if not isinstance(decision, Decision) or len(decision.arms) != 1:
                raise TypeError("name the arm: only a Decision with a single arm implies it")
            arm = decision.arm
        return self.reward_many([Reward(decision, arm, state, value, skipped)])

    def reward_many(self, rewards: Iterable[Reward]) -> Plan[Receipt]:
        """Reports up to 10,000 plays of any decisions, all or nothing."""
        rewards = list(rewards)
        real = [reward_json(reward) for reward in rewards if reward.decision_id is not None]
        dropped = len(rewards) - len(real)
        if not real:
            return Known(Receipt(dropped=dropped))

        def drop(error: BanditError) -> Receipt:
            if self._fallback is None or not isinstance(error, Unavailable):
                raise error
            log.warning("Dropping %d rewards for %s: %s", len(real), self._key, error)
            return Receipt(dropped=len(rewards))

        return Call(
            "POST",
            f"{self._path}/rewards",
            lambda body: Receipt(body["accepted"], body["duplicates"], body["late"], dropped),
            {"rewards": real},
            deadline=self._deadline,
            recover=drop,
        )

    def add_history(
        self, observations: Iterable[Observation], *, idempotency_key: str | None = None
    ) -> Plan[Json]:
        """Starts warm from past observations, given in time order."""
        body = {"observations": [outcome_json(observation) for observation in observations]}
        return Call("POST", f"{self._path}/history", dict, body, idempotency_key or _new_key())

    def report(self) -> Plan[Report]:
        """What has been learned: the leaders, each arm's mean and interval, and warnings."""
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
    ) -> Plan[Json]:
        """Pauses, freezes or resumes, or changes the policy. What was learned stays."""
        body = _given(status=status, description=description, policy=policy and dict(policy))
        return Call("PATCH", self._path, dict, body)

    def add_arms(self, names: Iterable[str]) -> Plan[Json]:
        """Adds arms, which get their first turn soon."""
        return Call("POST", f"{self._path}/arms", dict, {"names": name_list(names)})

    def retire_arms(self, names: Iterable[str]) -> Plan[Json]:
        """Stops playing these arms. Their pending rewards are still taken."""
        return self._set_arms(names, "retired")

    def restore_arms(self, names: Iterable[str]) -> Plan[Json]:
        """Plays retired arms again."""
        return self._set_arms(names, "active")

    def delete(self) -> Plan[None]:
        """Removes the experiment and its log."""
        return Call("DELETE", self._path, lambda body: None)

    def _set_arms(self, names: Iterable[str], status: str) -> Plan[Json]:
        body = {"names": name_list(names), "status": status}
        return Call("PATCH", f"{self._path}/arms", dict, body)

    def _decided(self, body: Json) -> Decision:
        decision = Decision.from_json(body)
        self._breaker.succeeded()
        return decision

    def _fall_back(self, error: BanditError, spare: Decision | None) -> Decision:
        if self._fallback is None or spare is None or not isinstance(error, Unavailable | Paused):
            raise error
        log.warning("Playing the fallback arms of %s: %s", self._key, error)
        self._breaker.failed(self._fallback.recheck)
        return spare


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _new_key() -> str:
    return uuid.uuid4().hex
