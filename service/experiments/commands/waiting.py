"""The former name, until its last user has moved."""

from typing import Any

from service.experiments.commands import events


def claim_waiting_events(experiment: Any, unit: Any, subject: Any, decision: Any) -> None:
    events.claim_waiting_events(experiment, unit, decision)
