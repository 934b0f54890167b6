"""Deciding and reporting through the service, and what a `Fallback` does when it cannot answer."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from markov_bandit_client.errors import (
    BanditError,
    Conflict,
    InvalidRequest,
    NotFound,
    RewardConflict,
    Unavailable,
)
from markov_bandit_client.local.decider import Decider
from markov_bandit_client.management import EXPERIMENTS, Management, features_json
from markov_bandit_client.messages import (
    UNENROLLED,
    Context,
    Decision,
    DecisionRequest,
    Event,
    Json,
    LocalStatus,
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
from markov_bandit_client.transport import Call, Plan, Server, T, log

_FAILURES_BEFORE_RESTING = 3  # One slow answer is not yet an outage.


@dataclass(frozen=True)
class Fallback:
    """Keeps the application working through an outage, a pause, a deletion or a revoked key.

    Args:
        arms: The arms to play in the meantime, best first.
        plays: How many of them make a decision; all by default. Spare ones replace excluded ones.
        after: Seconds to wait for the service, retries included, before doing without it.
        recheck: After three such failures in a row, seconds for which decisions fall back at
            once, without asking.
        payloads: By arm, what a decision's `payloads` hold in the meantime.
    """

    arms: Sequence[str]
    plays: int | None = None
    after: float = 0.5
    recheck: float = 2.0
    payloads: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not name_list(self.arms):
            raise ValueError("a fallback needs at least one arm")
        if self.plays is not None and not 1 <= self.plays <= len(self.arms):
            raise ValueError(f"a fallback's plays must be from 1 to its {len(self.arms)} arms")
        if not self.after > 0:
            raise ValueError("a fallback's `after` must be a positive number of seconds")

    def decision(self, exclude: Sequence[str]) -> Decision | None:
        """The decision to use, or None if every arm is excluded."""
        arms = tuple(arm for arm in self.arms if arm not in exclude)[: self.plays]
        if not arms:
            return None
        payloads = tuple(map(self.payloads.get, arms)) if self.payloads else None
        return Decision(None, None, arms, None, False, datetime.now(UTC), payloads=payloads)


class Operations(Management):
    """Plans the requests for one experiment. A local one overrides the private steps.

    `uncreated` is shared by a client's handles. It holds, by key, each definition whose `create`
    met an outage, until the service is known to have the experiment. Only a local experiment, or
    one with a fallback, has a `decider`, whose queue holds what is yet to be sent.
    """

    def __init__(
        self,
        key: str,
        fallback: Fallback | None,
        server: Server,
        uncreated: dict[str, Json],
        decider: Decider | None,
    ) -> None:
        super().__init__(key)
        self._fallback = fallback
        self._server = server
        self._uncreated = uncreated
        self._queue = decider
        self._failures = 0
        self._ask_again_at = 0.0

    def create(
        self, /, arms: Iterable[str], model: Mapping[str, Any], *, plays: int = 1, **options: Any
    ) -> Call[Json]:
        """Creates the experiment; the same definition again is harmless.

        `options` are the definition's other fields, such as `policy` and `reward_window`. With a
        fallback, an outage gives an empty dictionary, and a later decision creates the experiment.
        """
        body = {"key": self._key, "arms": name_list(arms), "model": dict(model), "plays": plays}
        body |= given(arm_features=features_json(options.pop("arm_features", None))) | options
        if self._fallback is None:
            return Call("POST", EXPERIMENTS, dict, body)

        def postpone(error: BanditError) -> Json:
            if isinstance(error, InvalidRequest | Conflict):
                raise error
            log.warning("Cannot create %s yet: %s", self._key, error)
            self._uncreated[self._key] = body
            return {}

        deadline = min(self._server.timeout, self._server.deadline)
        return Call("POST", EXPERIMENTS, dict, body, deadline=deadline, recover=postpone)

    def decide(
        self,
        *,
        exclude: Iterable[str] = (),
        subject: str | None = None,
        context: Context | None = None,
        idempotency_key: str | None = None,
    ) -> Plan[Decision]:
        """Asks which arms to play, other than those in `exclude`, for a visitor or device."""
        excluded = () if exclude == () else tuple(name_list(exclude))
        return self._decide(excluded, subject, context, idempotency_key)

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
        metrics: Mapping[str, float] | None = None,
    ) -> Plan[Receipt]:
        """Reports one play, by its decision or that decision's id.

        `arm` may be left out when `decision` is a `Decision` with one arm. `metrics`, such as a
        cost, may come with the reward or in a call of their own.
        """
        if arm is None:
            if not isinstance(decision, Decision) or len(decision.arms) != 1:
                raise TypeError("name the arm: only a Decision with a single arm implies it")
            arm = decision.arm
        return self.reward_many([Reward(decision, arm, state, value, skipped, metrics)])

    def reward_many(self, rewards: Iterable[Reward | Mapping[str, Any]]) -> Plan[Receipt]:
        """Reports up to 10,000 plays of any decisions, all or nothing."""
        items = [reward_json(reward) for reward in rewards]
        real = [item for item in items if item["decision_id"] not in (None, UNENROLLED)]
        if len(real) == len(items):
            return self._report("rewards", real, Receipt())
        dropped = sum(item["decision_id"] is None for item in items)
        unsent = Receipt(dropped=dropped, ignored=len(items) - len(real) - dropped)
        return self._report("rewards", real, unsent)

    def event(
        self,
        subject: str,
        value: float = 1.0,
        *,
        name: str | None = None,
        id: str | None = None,
        at: datetime | str | None = None,
    ) -> Plan[Receipt]:
        """Reports what a subject did: the reward, or a metric by `name`. An `id` counts once."""
        return self.events([Event(subject, value, id, at, name)])

    def events(self, events: Iterable[Event | Mapping[str, Any]]) -> Plan[Receipt]:
        """Reports up to 10,000 events, all or nothing."""
        return self._report("events", [event_json(event) for event in events], Receipt())

    def flush(self) -> None:
        if self._queue:
            self._queue.background.flush()

    def local_status(self) -> LocalStatus:
        if self._queue is None:
            raise TypeError("only an experiment that is local or has a fallback has a queue")
        return self._queue.status()

    def _decide(
        self,
        exclude: tuple[str, ...],
        subject: str | None,
        context: Context | None,
        key: str | None,
    ) -> Plan[Decision]:
        body = request_json(DecisionRequest(subject, context, exclude))
        call = Call("POST", f"{self._path}/decisions", Decision.from_json, body, key or new_key())
        return self._or_fall_back(call, [body], lambda spares: spares[0])

    def _decide_batch(self, items: list[Json], body: Json, key: str | None) -> Plan[list[Decision]]:
        def read(answer: Json) -> list[Decision]:
            return [Decision.from_json(item) for item in answer["items"]]

        call = Call("POST", f"{self._path}/decisions/batch", read, body, key or new_key())
        return self._or_fall_back(call, items, lambda spares: spares)

    def _report(self, route: str, items: list[Json], unsent: Receipt) -> Plan[Receipt]:
        """`unsent` counts the items that the caller gave and that need no request."""
        if not items:
            return unsent

        def read(body: Json) -> Receipt:
            ignored = unsent.ignored + body.get("ignored", 0)
            counts = body["accepted"], body["duplicates"], body.get("late", 0)
            return Receipt(*counts, dropped=unsent.dropped, ignored=ignored)

        call = Call("POST", f"{self._path}/{route}", read, {route: items})
        fallback, queue = self._fallback, self._queue
        if fallback is None or queue is None:
            return call

        def queue_or_drop(error: BanditError) -> Receipt:
            if _is_callers_mistake(error):
                raise error
            if isinstance(error, Unavailable):
                log.warning("Queueing %d %s for %s: %s", len(items), route, self._key, error)
                return queue.report(route, items, unsent)
            log.warning("Dropping %d %s for %s: %s", len(items), route, self._key, error)
            return replace(unsent, dropped=unsent.dropped + len(items))

        return replace(call, deadline=fallback.after, recover=queue_or_drop)

    def _spares(self, items: list[Json]) -> list[Decision] | None:
        """A fallback decision for each request, or None if any would have no arm."""
        if self._fallback is None:
            return None
        spares = [self._fallback.decision(item.get("exclude", ())) for item in items]
        return [spare for spare in spares if spare] if all(spares) else None

    def _or_fall_back(
        self, call: Call[T], items: list[Json], shape: Callable[[list[Decision]], T]
    ) -> Plan[T]:
        """Guards a call that decides `items`. `shape` turns their fallbacks into its result."""
        fallback, spares = self._fallback, self._spares(items)
        if fallback is None:
            return call
        if spares and time.monotonic() < self._ask_again_at:
            return shape(spares)

        def read(answer: Json) -> Plan[T]:
            result = call.parse(answer)
            self._failures = 0
            self._uncreated.pop(self._key, None)
            return result

        def create_or_fall_back(error: BanditError) -> Plan[T]:
            body = self._uncreated.get(self._key)
            if body is None or not isinstance(error, NotFound):
                return fall_back(error)
            again = replace(guarded, recover=fall_back)
            return Call("POST", EXPERIMENTS, lambda _: again, body, None, fallback.after, fall_back)

        def fall_back(error: BanditError) -> T:
            if not spares or (_is_callers_mistake(error) and self._key not in self._uncreated):
                raise error
            log.warning("Playing the fallback arms of %s: %s", self._key, error)
            self._failures += 1
            if self._failures >= _FAILURES_BEFORE_RESTING:
                self._ask_again_at = time.monotonic() + fallback.recheck
            return shape(spares)

        guarded = replace(call, parse=read, deadline=fallback.after, recover=create_or_fall_back)
        return guarded


def _is_callers_mistake(error: BanditError) -> bool:
    """A fallback hides every failure but these, which only a change to the program can mend."""
    if not isinstance(error, InvalidRequest):
        return isinstance(error, RewardConflict)
    # A decision is unknown once its experiment has been deleted and created again.
    faults = error.problem.errors
    return not (faults and all(fault.pointer.endswith("/decision_id") for fault in faults))
