"""Fields that do not fit together. Each refusal names both, and says what to use."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from service.core.errors import InvalidModel
from service.experiments.outcomes import BadOutcome
from service.experiments.refusals import Fault, Refusal, invalid, refuse_faults
from service.experiments.schemas.definition import BY_ARM, Definition
from service.experiments.schemas.fields import MAX_ARMS, MAX_TRANSITION_CELLS
from service.experiments.schemas.metrics import metric_faults, priced_metric
from service.experiments.schemas.models import MarkovModel
from service.experiments.schemas.policies import SPECS, Facts, default_policy

_ROUNDING = 1e-9
_MOST_SLOTS = 100

_Rule = Callable[[Definition, Sequence[str]], Iterator[Fault]]
"""Takes a definition that names its policy, and its active arms."""


def refuse(faults: Iterable[Fault]) -> None:
    if found := list(faults):
        raise refuse_faults(found)


def check_new(definition: Definition) -> None:
    arms = definition.arms
    if len(arms) < 2:
        raise invalid("#/arms", "an experiment needs at least 2 arms")
    if definition.plays > len(arms):
        raise invalid("#/plays", f"must be at most the number of arms, {len(arms)}")
    check_changed(with_policy(definition, len(arms)), arms, Definition.model_fields)


def check_changed(definition: Definition, active: Sequence[str], changed: Collection[str]) -> None:
    """Applies the rules about those fields alone.

    Arms come and go, and can leave shares that cannot be met. That must not block other changes.
    """
    rules = (rule for rule, fields in _RULES.items() if any(name in changed for name in fields))
    refuse(dict.fromkeys(fault for rule in rules for fault in rule(definition, active)))


def with_policy(definition: Definition, active_arms: int) -> Definition:
    """The definition with its policy, or else the default one, as set for that many arms."""
    policy = definition.policy or default_policy(_facts(definition))
    return definition.model_copy(update={"policy": policy.with_defaults(active_arms)})


def model_warnings(definition: Definition) -> list[str]:
    """Builds the model, which can be slow, and refuses one that cannot be built."""
    try:
        family = definition.build_model().family
    except InvalidModel as error:
        raise invalid("#/model/transitions", str(error)) from None
    return list(family.warnings) if family else []


def review(definition: Definition) -> dict[str, Any]:
    """For a form: what creating it would be refused for, and why each policy could not apply."""
    facts = _facts(definition)
    try:
        check_new(definition)
        warnings, faults = model_warnings(definition), []
    except Refusal as refusal:
        warnings, faults = [], list(refusal.faults)
    obstacles = {}
    for name, spec in SPECS.items():
        found = spec.model_validate({"name": name}).conflicts(facts, None, len(definition.arms))
        obstacles[name] = next((detail for _, detail in found), None)
    return {
        "errors": [{"pointer": pointer, "detail": detail} for pointer, detail in faults],
        "warnings": warnings,
        "policies": obstacles,
        "policy_fields": {name: spec.fields_read() for name, spec in SPECS.items()},
        "default_policy": default_policy(facts).name,
    }


def too_many_arms(definition: Definition, pointer: str) -> Iterator[Fault]:
    states = len(definition.model.states) if isinstance(definition.model, MarkovModel) else 1
    most = min(MAX_ARMS, MAX_TRANSITION_CELLS // states**2)
    if len(definition.arms) > most:
        why = f" with {states} states (arms × states² is at most 1,000,000)"
        yield pointer, f"an experiment has at most {most:,} arms{why * (most < MAX_ARMS)}"


def unknown_arms(names: Iterable[str], arms: Collection[str], pointer: str) -> Iterator[Fault]:
    for name in names:
        if name not in arms:
            yield pointer, f"{name[:200]!r} is not among `arms`"


def _facts(definition: Definition) -> Facts:
    return Facts(
        family=definition.model.family,
        unknown=definition.model.unknown,
        goal=definition.goal,
        unit=definition.unit,
        slots=definition.slots is not None,
        propensities=definition.propensities,
        arm_features=False,  # `_arm_features` has that rule, as they outlast a change of policy.
        priced=priced_metric(definition.metrics) is not None,
        cap=getattr(definition.model, "cap", None),
    )


def _arm_count(definition: Definition, _: Sequence[str]) -> Iterator[Fault]:
    return too_many_arms(definition, "#/arms")


def _arm_names(definition: Definition, _: Sequence[str]) -> Iterator[Fault]:
    arms = set(definition.arms)
    for field in BY_ARM:
        if isinstance(by_arm := getattr(definition, field), dict):
            yield from unknown_arms(by_arm, arms, f"#/{field}")
    yield from unknown_arms((definition.overrides or {}).values(), arms, "#/overrides")
    yield from unknown_arms(filter(None, [definition.control]), arms, "#/control")
    for index, name in enumerate(definition.holdout_arms):
        yield from unknown_arms([name], arms, f"#/holdout/arms/{index}")


def _metrics(definition: Definition, _: Sequence[str]) -> Iterator[Fault]:
    yield from metric_faults(definition.metrics, definition.segments, len(definition.arms))
    if definition.model.family == "markov":
        if definition.covariate is not None:
            yield "#/covariate", "`covariate` adjusts values, and a markov `model` has states"
        if priced_metric(definition.metrics):
            yield "#/metrics", "a `price` or `budget` needs a `model` other than markov"


def _policy(definition: Definition, active: Sequence[str]) -> Iterator[Fault]:
    assert definition.policy is not None
    return definition.policy.conflicts(_facts(definition), definition.arms, len(active))


def _arm_features(definition: Definition, _: Sequence[str]) -> Iterator[Fault]:
    policy = definition.policy
    if definition.arm_features and policy and not policy.abilities.reads_context:
        yield "#/arm_features", f"the `policy` {policy.name} reads no arm_features; use contextual"


def _shares(definition: Definition, active: Sequence[str]) -> Iterator[Fault]:
    plays, least, most = definition.plays, definition.min_share, definition.max_share
    lows, highs = _of_each(least, active, 0.0), _of_each(most, active, 1.0)
    even = f"`plays` ÷ `arms` = {plays}/{len(active)}, an even split"
    crossed = [name for name, low, high in zip(active, lows, highs, strict=True) if low > high]
    if crossed:
        yield "#/min_share", f"min_share is above max_share for {crossed[0]!r}; swap them"
    elif sum(lows) > plays + _ROUNDING:
        remedy = f"a sum of at most `plays`, {plays}" if type(least) is dict else f"at most {even}"
        yield "#/min_share", f"not every arm can get that much; use {remedy}"
    elif sum(highs) < plays - _ROUNDING:
        remedy = f"a sum of at least `plays`, {plays}" if type(most) is dict else f"at least {even}"
        yield "#/max_share", f"the arms could not fill a decision; use {remedy}"


def _of_each(
    share: float | Mapping[str, float] | None, arms: Sequence[str], default: float
) -> list[float]:
    if isinstance(share, Mapping):
        return [share.get(name, default) for name in arms]
    return [default if share is None else share] * len(arms)


def _holdout(definition: Definition, _: Sequence[str]) -> Iterator[Fault]:
    if len(definition.holdout_arms) not in (0, definition.plays):
        yield "#/holdout/arms", f"name as many arms as `plays`, {definition.plays}"


def _window(definition: Definition, _: Sequence[str]) -> Iterator[Fault]:
    try:
        definition.default_outcome()
    except BadOutcome as error:
        yield error.at("#/reward_window")


def _slots(definition: Definition, _: Sequence[str]) -> Iterator[Fault]:
    slots, plays = definition.slots, definition.plays
    if slots is None:
        return
    if plays == 1:
        yield "#/slots", "`slots` needs `plays` above 1; raise that, or leave slots out"
    elif plays > _MOST_SLOTS:
        yield "#/slots", f"`slots` allows `plays` up to {_MOST_SLOTS}; lower that, or leave it out"
    elif isinstance(slots, list) and len(slots) != plays:
        yield "#/slots", f'give as many weights as `plays`, {plays}, or "learn"'
    if definition.model.family == "markov":
        yield "#/slots", "`slots` scales values, and a markov `model` has states; use bernoulli"
    if definition.unit == "subject":
        yield "#/slots", "events belong to no slot, so `slots` needs the `unit` decision"


def _unit(definition: Definition, _: Sequence[str]) -> Iterator[Fault]:
    window = definition.reward_window
    if definition.unit == "decision":
        if definition.bulk_evaluation:
            yield "#/bulk_evaluation", "`bulk_evaluation` needs the `unit` subject; set that too"
        return
    if window is None:
        yield "#/unit", "the `unit` subject needs a `reward_window` in which to sum events; add one"
    elif window.learn_early:
        yield (
            "#/reward_window/learn_early",
            "with the `unit` subject a sum is known only when its window closes; leave it out",
        )
    if definition.model.family == "markov":
        yield "#/unit", "the `unit` subject sums values; use a `model` of amount or bernoulli"


# Each rule, with the fields whose change makes it apply.
_RULES: dict[_Rule, tuple[str, ...]] = {
    _arm_count: ("arms",),
    _policy: ("policy", "model", "metrics"),
    _metrics: ("metrics", "arms"),
    _holdout: ("holdout",),
    _window: ("reward_window",),
    _slots: ("slots",),
    _unit: ("unit",),
    _shares: ("min_share", "max_share"),
    _arm_features: ("arm_features",),
    _arm_names: (*BY_ARM, "overrides", "control", "holdout"),
}
