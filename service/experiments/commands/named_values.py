"""The values that metrics read, which rewards, events and imported history carry by name."""

from collections.abc import Mapping

from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import BadOutcome
from service.experiments.records import DecisionRecord, MetricsRecord, Tally
from service.experiments.refusals import Cause, Refusal
from service.experiments.schemas.metrics import REWARD


def check_name(experiment: Experiment, name: str, field: str) -> None:
    names = experiment.measures.names if experiment.measures else set()
    if name == REWARD:
        raise BadOutcome(field, "the reward is no metric; send it as the `value`")
    if name not in names:
        known = ", ".join(map(repr, sorted(names - {REWARD})))
        advice = f"they read {known}" if known else "add one with PATCH"
        raise BadOutcome(field, f"no metric reads the name {name!r}; {advice}")


def read_metrics(experiment: Experiment, values: Mapping[str, float]) -> dict[str, float]:
    """Checks the `metrics` of a reward or of an imported observation."""
    specs = experiment.definition.metrics or {}
    for name, value in values.items():
        field = "metrics/" + name.replace("~", "~0").replace("/", "~1")
        check_name(experiment, name, field)
        if value < 0 and any(
            (spec.source or own) == name and spec.kind.scale != "real"
            for own, spec in specs.items()
        ):
            raise BadOutcome(field, "only a metric of the family gaussian takes a negative value")
    return {name: float(value) for name, value in values.items()}


def check_public(experiment: Experiment, name: str, value: float | None) -> None:
    """Refuses what a key in a web page may not say, since anyone can say it."""
    if experiment.settings.status == "paused":
        raise Refusal(Cause.PAUSED, "The experiment is paused, and takes nothing from public keys.")
    if value is not None and value < 0:
        raise Refusal(Cause.FORBIDDEN, "A public key cannot send a negative value.")
    if experiment.measures and not experiment.measures.is_public(name):
        raise Refusal(
            Cause.FORBIDDEN,
            f"A metric with a guardrail or a price reads {name!r}. Send it from your backend, or "
            'give that metric "public": true.',
        )


def tally_of(unit: UnitOfWork, arm: int, round_: int, name: str) -> Tally | None:
    """The play's row of `metrics` must have been wanted."""
    record = unit.metrics.get((arm, round_))
    return None if record is None else record.get(name)


def set_tally(
    experiment: Experiment,
    unit: UnitOfWork,
    decision: DecisionRecord,
    slot: int,
    name: str,
    tally: Tally,
) -> None:
    assert experiment.measures is not None
    play = decision.arms[slot], decision.round
    record = unit.metrics.get(play) or MetricsRecord(*play)
    experiment.measures.change(decision, slot, name, record.get(name), tally)
    record.set(name, tally)
    unit.metrics.put(record)
