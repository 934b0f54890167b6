"""Crediting closed plays to the policy or to the holdout."""

from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import DecisionRecord


def credit(
    experiment: Experiment,
    unit: UnitOfWork,
    decision: DecisionRecord,
    reward: float,
    closed_so_far: tuple[int, float],
) -> None:
    """Counts a play for its unit: its subject, or else its decision, which had closed that many
    plays with that reward so far.
    """
    if decision.subject is not None:
        subject = unit.subjects[decision.subject]
        closed_so_far = subject.closed_plays, subject.reward
        subject.closed_plays += 1
        subject.reward += reward
        unit.changed_subjects.add(subject.hash)
    experiment.progress.groups[decision.holdout].add(*closed_so_far, reward)


def want_subject(experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord) -> None:
    if experiment.definition.holdout is not None and decision.subject is not None:
        unit.wanted_subjects.add(decision.subject)
