"""Acting on guardrails: retiring an arm that breaks one, and playing the control until all hold."""

from collections.abc import Iterator
from contextlib import suppress

from service.experiments.commands.managing import retire_for
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.refusals import Refusal
from service.experiments.reporting.metrics import Scorecard
from service.experiments.settings import Breach


class EnforceGuardrails(Command[bool]):
    """Answers whether it changed anything.

    It judges the evidence again under the experiment's lock, so of several replicas one acts.
    """

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bool:
        scorecard, before = Scorecard(experiment), experiment.settings
        for arm, breach in list(_breaches(experiment, scorecard)):
            with suppress(Refusal):  # The last arms that can fill a decision stay.
                retire_for(experiment, unit, arm, breach)
        has_changed = experiment.settings.retired != before.retired
        if (all_known := _all_known(experiment, scorecard)) != experiment.settings.guardrails_hold:
            experiment.settings.guardrails_hold = all_known
            experiment.apply_settings()
            has_changed = unit.changed_settings = unit.changed = True
        return has_changed


def guardrails_need_enforcing(experiment: Experiment, scorecard: Scorecard) -> bool:
    if not scorecard.guardrails:
        return False
    has_breach = any(_breaches(experiment, scorecard))
    return has_breach or _all_known(experiment, scorecard) != experiment.settings.guardrails_hold


def _breaches(experiment: Experiment, scorecard: Scorecard) -> Iterator[tuple[int, Breach]]:
    """The arms to retire."""
    settings, specs = experiment.settings, experiment.definition.metrics or {}
    if settings.status == "shipped" or experiment.bandit.active_arms <= experiment.bandit.plays:
        return
    for arm, names in scorecard.arms_whose_guardrails("breached").items():
        name = next((name for name in names if specs[name].on_breach == "retire"), None)
        if name is not None and arm not in settings.retired | settings.restored:
            margin, control = specs[name].guardrail or 0.0, settings.arm_names[experiment.control]
            allowed = f" by more than {100 * margin:g}%" if margin else ""
            reason = f"Its “{name}” is proved worse than that of “{control}”{allowed}."
            yield arm, Breach(name, experiment.control, margin, reason)


def _all_known(experiment: Experiment, scorecard: Scorecard) -> bool:
    return scorecard.arms_whose_guardrails("unknown").keys() <= experiment.settings.retired
