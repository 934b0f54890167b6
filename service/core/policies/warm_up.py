"""Wrappers that get arms their first observations, so that a policy need not."""

from service.core.policies.base import Request, Slate, SlatePolicy


class WarmUp(SlatePolicy):
    """Plays the least played arms in the first K rounds, and while too few have an observation.

    Imported history can stand in for those rounds.
    """

    def __init__(self, policy: SlatePolicy) -> None:
        self._policy = policy

    def select(self, request: Request) -> Slate:
        state = request.state
        plays, observed = state.plays, state.observed_arms
        if request.excluded:
            observed -= sum(state.arms[arm].evidence.lifetime.count > 0 for arm in request.excluded)
        if observed < plays or (
            state.round < state.warm_up_rounds and state.observations < plays * state.warm_up_rounds
        ):
            return Slate(state.queue.least_played(plays, request.excluded), source="warm-up")
        return self._policy.select(request)


class NewArmsInTurn(SlatePolicy):
    """Gives an arm with no observation the last slot on its turn as challenger, and only then.

    Otherwise a new arm would take every decision until its first reward came.
    """

    def __init__(self, policy: SlatePolicy) -> None:
        self._policy = policy

    def select(self, request: Request) -> Slate:
        slate, challenger = self._policy.select(request), request.challenger
        if request.state.arms[challenger].evidence.lifetime.count or challenger in slate.arms:
            return slate
        return Slate([*slate.arms[:-1], challenger], challenger, source="new-arm")
