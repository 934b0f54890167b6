"""Whether a decision can be made, and which arms it must do without."""

from collections.abc import Set

from service.core.decision import NOBODY
from service.core.statistics.in_flight import InFlight
from service.experiments.experiment import Experiment
from service.experiments.refusals import Cause, Refusal, invalid, refuse_faults
from service.experiments.schemas.requests import DecisionRequest


def admit(experiment: Experiment, request: DecisionRequest, pointer: str = "#") -> Set[int]:
    """Refuses a request that cannot be met, or returns the active arms that it excludes."""
    if experiment.settings.status == "paused":
        raise Refusal(Cause.PAUSED, 'The experiment is paused. PATCH {"status": "running"} to it.')
    if request.subject is None and experiment.definition.unit == "subject":
        raise invalid(f"{pointer}/subject", "with the `unit` subject, every decision needs one")
    if not request.exclude:
        return NOBODY
    named = experiment.positions_of(request.exclude, f"{pointer}/exclude")
    excluded = frozenset(named) - experiment.settings.retired
    check_enough_left(experiment, excluded, pointer)
    return excluded


def check_enough_left(experiment: Experiment, excluded: Set[int], pointer: str) -> None:
    plays, left = experiment.bandit.plays, experiment.bandit.active_arms - len(excluded)
    if left < plays:
        detail = f"a decision needs {plays} of the arms and this leaves {left}; exclude fewer"
        raise refuse_faults([(f"{pointer}/exclude", detail)], Cause.TOO_MANY_EXCLUDED)


def with_busy_arms(experiment: Experiment, excluded: Set[int], now: int) -> Set[int]:
    """Adds the arms that have reached `max_pending`, and refuses if too few are then left."""
    bandit, limits = experiment.bandit, experiment.pending_limits
    if limits is None or not (busy := bandit.statistic(InFlight).full(limits, now)):
        return excluded
    unavailable = frozenset((*excluded, *busy)) - experiment.settings.retired
    if bandit.active_arms - len(unavailable) < bandit.plays:
        raise Refusal(
            Cause.ARMS_BUSY,
            "Too many arms have `max_pending` unanswered plays. Retry once rewards have come in.",
        )
    return unavailable
