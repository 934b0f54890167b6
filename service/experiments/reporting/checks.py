"""The report's warnings, in plain words."""

from collections.abc import Iterator

from service.core.analysis.model_check import contradicted_arms
from service.experiments.experiment import Experiment
from service.experiments.schemas.models import MarkovModel

_ARMS_NAMED = 5
_ENOUGH_TO_JUDGE = 10
_QUIET_PLAYS = 30
_MISSED_REPORTS = 20  # Chance alone misses this many expected reports with probability e^-20.


def checks(experiment: Experiment) -> Iterator[str]:
    yield from experiment.settings.model_warnings
    if contradicted := contradicted_arms(experiment.bandit):
        remedy = (
            "Refit the model with `markov-bandit fit`, or let a new experiment learn the "
            "transitions by leaving them out."
            if isinstance(experiment.definition.model, MarkovModel)
            else "The rewards are not independent; a Markov model would allow for that."
        )
        yield (
            f"The observed transitions of {_listed(experiment, contradicted)} contradict the "
            f"model, so bounds and intervals may mislead. {remedy}"
        )
    if silent := _silent_arms(experiment):
        yield (
            f"Rewards have stopped arriving for {_listed(experiment, silent)}, though plays go "
            "on. Check that clients report every play, failures too."
        )
    if _only_successes(experiment):
        yield (
            "Only successes are being reported and there is no reward window, so every arm looks "
            "perfect. Report failures too, or create the experiment with a `reward_window`."
        )


def _listed(experiment: Experiment, positions: list[int]) -> str:
    names = [f"“{experiment.settings.arm_names[arm]}”" for arm in positions[:_ARMS_NAMED]]
    others = len(positions) - len(names)
    return ", ".join(names) + (f" and {others:,} more" if others else "")


def _silent_arms(experiment: Experiment) -> list[int]:
    """Active arms whose run of unanswered plays is too long to be delay or the usual loss."""
    has_window = experiment.definition.reward_window is not None
    longest_delay = max(reporting.usual_delay for reporting in experiment.reporting)
    silent = []
    for position, (arm, reporting) in enumerate(
        zip(experiment.bandit.arms, experiment.reporting, strict=True)
    ):
        if not arm.usage.active or (has_window and reporting.reports < _ENOUGH_TO_JUDGE):
            continue  # With a window, an arm that is seldom reported may just be a poor one.
        unanswered = arm.usage.plays - reporting.newest_play
        if not has_window:
            unanswered = min(unanswered, arm.pending)  # Imported plays await no answer.
        plays_per_report = (reporting.newest_play + 1) / (reporting.reports + 1)
        delay = reporting.usual_delay if reporting.reports else longest_delay
        if unanswered > _QUIET_PLAYS + _MISSED_REPORTS * plays_per_report + 2 * delay:
            silent.append(position)
    return silent


def _only_successes(experiment: Experiment) -> bool:
    bandit = experiment.bandit
    rewards = bandit.model.rewards
    if experiment.definition.reward_window is not None or not rewards:
        return False
    failures = [state for state, reward in enumerate(rewards) if reward == min(rewards)]
    if any(arm.evidence.lifetime.state_counts[state] for arm in bandit.arms for state in failures):
        return False
    reports = sum(reporting.reports for reporting in experiment.reporting)
    # Plays that a later one has overtaken are not merely on their way.
    overtaken = sum(
        min(reporting.newest_play - reporting.reports, arm.pending)
        for arm, reporting in zip(bandit.arms, experiment.reporting, strict=True)
    )
    return reports >= _ENOUGH_TO_JUDGE and overtaken >= max(_ENOUGH_TO_JUDGE, reports / 20)
