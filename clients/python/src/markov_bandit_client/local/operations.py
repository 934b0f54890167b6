"""The calls of an experiment that decides locally."""

from collections.abc import Callable

from markov_bandit_client.errors import invalid
from markov_bandit_client.local.allocation import Allocation
from markov_bandit_client.local.decider import Decider
from markov_bandit_client.messages import (
    Context,
    Decision,
    Json,
    Receipt,
    context_json,
)
from markov_bandit_client.operations import Fallback, Operations
from markov_bandit_client.transport import Call, Plan, Server, T


class LocalOperations(Operations):
    def __init__(
        self,
        key: str,
        fallback: Fallback | None,
        server: Server,
        uncreated: dict[str, Json],
        decider: Decider,
    ) -> None:
        super().__init__(key, fallback, server, uncreated, decider)
        self._decider = decider

    def _decide(
        self,
        exclude: tuple[str, ...],
        subject: str | None,
        context: Context | None,
        key: str | None,
    ) -> Plan[Decision]:
        features = None if context is None else context_json(context)
        allocation = self._decider.allocation
        if allocation and not allocation.is_paused and allocation.known_arms.issuperset(exclude):
            return self._decider.decide(allocation, exclude, subject, features, key)
        item = {"exclude": exclude, "subject": subject, "context": features}
        return self._decide_all([item], [key], lambda decisions: decisions[0])

    def _decide_batch(self, items: list[Json], body: Json, key: str | None) -> Plan[list[Decision]]:
        keys = [key and f"{key} {index}" for index in range(len(items))]
        return self._decide_all(items, keys, lambda decisions: decisions)

    def _decide_all(
        self, items: list[Json], keys: list[str | None], shape: Callable[[list[Decision]], T]
    ) -> Plan[T]:
        """Asks the service first if there is no allocation, or it lacks an excluded arm."""
        decider, spares = self._decider, self._spares(items)
        # As on the service, 7 means "7".
        excludes = [tuple(map(str, item.get("exclude", ()))) for item in items]
        excluded = {arm for exclude in excludes for arm in exclude}

        def decide(allocation: Allocation) -> T:
            if allocation.is_paused and spares:
                decider.background.start()
                return shape(spares)
            if unknown := excluded - allocation.known_arms:
                raise invalid("#/exclude", f"the experiment has no arm {unknown.pop()!r}")
            return shape(
                [
                    decider.decide(
                        allocation, exclude, item.get("subject"), item.get("context"), key
                    )
                    for item, exclude, key in zip(items, excludes, keys, strict=True)
                ]
            )

        allocation = decider.allocation
        if allocation and allocation.known_arms.issuperset(excluded):
            return decide(allocation)
        call = Call("GET", decider.allocation_path, lambda body: decide(decider.adopt(body)))
        return self._or_fall_back(call, items, shape)

    def _report(self, route: str, items: list[Json], unsent: Receipt) -> Plan[Receipt]:
        return self._decider.report(route, items, unsent)
