"""Events that came before their subject's decision, and wait one window for it."""

from service.experiments.commands.learning import arrive
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, DecisionRecord, RewardRecord, Subject, WaitingEvent

EARLIEST_EVENT = 60 * SECOND
"""An event counts for a decision if it happened no longer than this before it."""

_EXPIRIES_PER_WINDOW = 16  # Waits end together, so that the experiment counts few of them.
_MOST_WAITING = 200


def wait(
    experiment: Experiment, unit: UnitOfWork, subject: Subject, at: int, value: float, late: bool
) -> None:
    """A late event is counted as such at once. Any other is unmatched when its wait ends."""
    assert experiment.window is not None
    step = max(1, experiment.window // _EXPIRIES_PER_WINDOW)
    expires_at = (unit.now + experiment.window) // step * step + step
    waiting = subject.waiting = [each for each in subject.waiting if each.expires_at >= unit.now]
    event = WaitingEvent(at, expires_at, value, 1, late)
    if waiting and _is_same_moment(waiting[-1], event):
        last = waiting.pop()
        event = last._replace(value=last.value + value, events=last.events + 1)
    waiting.append(event)
    del waiting[:-_MOST_WAITING]
    subject.needed_until = max(subject.needed_until, expires_at)
    if late:
        experiment.progress.late += 1
    else:
        experiment.progress.waiting_events[expires_at] += 1


def claim_waiting_events(
    experiment: Experiment, unit: UnitOfWork, subject: Subject, decision: DecisionRecord
) -> None:
    progress = experiment.progress
    for event in subject.waiting:
        is_waiting = event.is_late or event.expires_at in progress.waiting_events
        in_time = unit.now <= event.expires_at and event.at >= decision.created_at - EARLIEST_EVENT
        if not (is_waiting and in_time):
            continue
        if event.is_late:
            progress.late -= event.events
        else:
            progress.waiting_events[event.expires_at] -= event.events
        add_to_reward(experiment, unit, decision, event.value)
    subject.waiting = []


def expire_waiting_events(experiment: Experiment, unit: UnitOfWork) -> None:
    progress = experiment.progress
    for expires_at in [moment for moment in progress.waiting_events if moment < unit.now]:
        progress.unmatched_events += progress.waiting_events.pop(expires_at)
        unit.changed = True


def add_to_reward(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord, value: float
) -> None:
    """Adds an event's value to the reward of each of the decision's plays."""
    for slot, arm in enumerate(decision.arms):
        play = (arm, decision.round)
        so_far = unit.rewards.get(play)
        outcome = experiment.outcomes.of_events(value + ((so_far and so_far.value) or 0.0))
        if so_far is None:
            arrive(experiment, decision, slot, "reported", outcome, unit.now)
        unit.rewards[play] = RewardRecord(*play, decision.play_numbers[slot], *outcome, unit.now)
        unit.summed_rewards.add(play)


def _is_same_moment(one: WaitingEvent, other: WaitingEvent) -> bool:
    same_kind = (one.expires_at, one.is_late) == (other.expires_at, other.is_late)
    return same_kind and one.at // SECOND == other.at // SECOND
