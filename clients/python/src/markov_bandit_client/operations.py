"""Deciding and reporting, written once for both clients."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from markov_bandit_client.attempts import Call, Known, Plan, log
from markov_bandit_client.errors import BanditError, Paused, Unavailable
from markov_bandit_client.fallback import Breaker, Fallback
from markov_bandit_client.local.settings import LocalStatus
from markov_bandit_client.management import Management
from markov_bandit_client.messages import (
    Context,
    Decision,
    DecisionRequest,
    Event,
    Json,
    Receipt,
    Reward,
    as_request,
    event_json,
    given,
    name_list,
    new_key,
    request_json,
    reward_json,
)


class Operations(Management):
    """Plans the requests for one experiment. A local one overrides the private steps."""

    def __init__(self, key: str, fallback: Fallback | None) -> None:
        super().__init__(key)
        self._fallback = fallback
        self._deadline = fallback.after if fallback else None
        self._breaker = Breaker()

    def decide(
        self,
        *,
        exclude: Iterable[str] = (),
        subject: str | None = None,
        context: Context | None = None,
        idempotency_key: str | None = None,
    ) -> Plan[Decision]:
        """Asks which arms to play, other than those in `exclude`, for a visitor or device."""
        return self._decide(tuple(name_list(exclude)), subject, context, idempotency_key)

    def decide_batch(
        self,
        count: int | None = None,
        *,
        requests: Iterable[DecisionRequest | Mapping[str, Any]] | None = None,
        exclude: Iterable[str] = (),
        idempotency_key: str | None = None,
    ) -> Plan[list[Decision]]:
        """Asks for up to 1,000 decisions at once: `count` alike, or one for each of `requests`."""
        excluded = name_list(exclude)
        if count is not None and requests is None:
            body = given(count=count, exclude=excluded or None)
            return self._decide_batch([given(exclude=excluded)] * count, body, idempotency_key)
        if count is not None or requests is None:
            raise TypeError("give either a count or requests")
        items = [request_json(as_request(request)) for request in requests]
        for item in items if excluded else ():
            item["exclude"] = item.get("exclude", []) + excluded
        return self._decide_batch(items, {"requests": items}, idempotency_key)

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

    def reward_many(self, rewards: Iterable[Reward | Mapping[str, Any]]) -> Plan[Receipt]:
        """Reports up to 10,000 plays of any decisions, all or nothing."""
        items = [reward_json(reward) for reward in rewards]
        real = [item for item in items if item["decision_id"] is not None]
        return self._report("rewards", real, len(items) - len(real))

    def event(
        self,
        subject: str,
        value: float = 1.0,
        *,
        id: str | None = None,
        at: datetime | str | None = None,
    ) -> Plan[Receipt]:
        """Reports what a subject did, where the unit is the subject. An `id` counts once."""
        return self.events([Event(subject, value, id, at)])

    def events(self, events: Iterable[Event | Mapping[str, Any]]) -> Plan[Receipt]:
        """Reports up to 10,000 events, all or nothing."""
        return self._report("events", [event_json(event) for event in events], 0)

    def flush(self) -> None:
        """Only a local experiment has a queue."""

    def local_status(self) -> LocalStatus:
        raise TypeError("only an experiment opened with local=True has a local status")

    def _decide(
        self,
        exclude: tuple[str, ...],
        subject: str | None,
        context: Context | None,
        key: str | None,
    ) -> Plan[Decision]:
        spare = self._fallback.decision(exclude) if self._fallback else None
        if spare and self._breaker.is_resting:
            return Known(spare)
        return Call(
            "POST",
            f"{self._path}/decisions",
            self._decided,
            request_json(DecisionRequest(subject, context, exclude)),
            key or new_key(),
            self._deadline,
            lambda error: self._fall_back(error, [spare] if spare else None)[0],
        )

    def _decide_batch(self, items: list[Json], body: Json, key: str | None) -> Plan[list[Decision]]:
        spares = self._spares(items)
        if spares and self._breaker.is_resting:
            return Known(spares)
        return Call(
            "POST",
            f"{self._path}/decisions/batch",
            lambda answer: [self._decided(item) for item in answer["items"]],
            body,
            key or new_key(),
            self._deadline,
            lambda error: self._fall_back(error, spares),
        )

    def _report(self, kind: str, items: list[Json], dropped: int) -> Plan[Receipt]:
        if not items:
            return Known(Receipt(dropped=dropped))

        def drop(error: BanditError) -> Receipt:
            if self._fallback is None or not isinstance(error, Unavailable):
                raise error
            log.warning("Dropping %d %s for %s: %s", len(items), kind, self._key, error)
            return Receipt(dropped=dropped + len(items))

        return Call(
            "POST",
            f"{self._path}/{kind}",
            lambda body: Receipt(
                body["accepted"], body["duplicates"], body.get("late", 0), dropped
            ),
            {kind: items},
            deadline=self._deadline,
            recover=drop,
        )

    def _decided(self, body: Json) -> Decision:
        decision = Decision.from_json(body)
        self._breaker.succeeded()
        return decision

    def _spares(self, items: list[Json]) -> list[Decision] | None:
        """A fallback decision for each request, or None if any would have none."""
        if self._fallback is None:
            return None
        spares = [self._fallback.decision(item.get("exclude", ())) for item in items]
        return [spare for spare in spares if spare] if all(spares) else None

    def _fall_back(self, error: BanditError, spares: list[Decision] | None) -> list[Decision]:
        if self._fallback is None or not spares or not isinstance(error, Unavailable | Paused):
            raise error
        log.warning("Playing the fallback arms of %s: %s", self._key, error)
        self._breaker.failed(self._fallback.recheck)
        return spares
