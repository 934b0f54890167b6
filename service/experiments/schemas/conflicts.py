"""Fields that do not fit together. Each refusal names both, and says what to use."""

from collections.abc import Collection, Iterator

from service.experiments.outcomes import BadOutcome
from service.experiments.refusals import Fault, invalid, refuse_faults
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.fields import MAX_ARMS, MAX_TRANSITION_CELLS
from service.experiments.schemas.models import MarkovModel
from service.experiments.schemas.policies import PolicySpec, RoundRobinSpec

_ROUNDING = 1e-9
_MOST_SLOTS = 100


def refuse(*faults: Iterator[Fault]) -> None:
    if found := [fault for some in faults for fault in some]:
        raise refuse_faults(found)


def check_new(definition: Definition) -> None:
    policy = definition.policy_with_defaults(definition.policy, len(definition.arms))
    check_definition(definition, policy)


def check_definition(definition: Definition, policy: PolicySpec) -> None:
    arms, plays = definition.arms, definition.plays
    if plays > len(arms):
        raise invalid("#/plays", f"must be at most the number of arms, {len(arms)}")
    refuse(
        too_many_arms(definition, len(arms), "#/arms"),
        policy_conflicts(definition, policy, len(arms)),
        _holdout_conflicts(definition),
        _window_conflicts(definition),
        _slot_conflicts(definition),
        _unit_conflicts(definition),
        share_conflicts(definition.min_share, definition.max_share, len(arms), plays),
        unknown_arms(definition.max_pending, set(arms), "#/max_pending"),
        feature_conflicts(definition.arm_features, set(arms), policy),
    )


def too_many_arms(definition: Definition, arms: int, pointer: str) -> Iterator[Fault]:
    states = len(definition.model.states) if isinstance(definition.model, MarkovModel) else 1
    most = min(MAX_ARMS, MAX_TRANSITION_CELLS // states**2)
    if arms > most:
        why = f" with {states} states (arms × states² is at most 1,000,000)"
        yield pointer, f"an experiment has at most {most:,} arms{why * (most < MAX_ARMS)}"


def policy_conflicts(definition: Definition, policy: PolicySpec, arms: int) -> Iterator[Fault]:
    name, model, at = policy.name, definition.model, "#/policy/name"
    if policy.needs_transitions and model.unknown:
        remedy = {
            "markov": "model.transitions; give them, or use",
            "gaussian": "model.sigma; give it, or use",
            "amount": "a model of known spread, which model.family amount is not; use",
        }[model.family]
        yield at, f"the policy {name} needs {remedy} thompson or restless"
    if isinstance(policy, RoundRobinSpec) and (policy.delta or 0) >= 1 / arms:
        yield "#/policy/delta", f"must be below 1/K = {1 / arms:g}"
    if definition.slots and name != "thompson":
        yield at, f"the policy {name} does not allow for `slots`; use thompson"
    if definition.propensities and name not in ("thompson", "contextual"):
        yield at, f"the policy {name} has no `propensities` to log; use thompson or contextual"
    if name == "contextual" and model.family not in ("bernoulli", "amount", "gaussian"):
        yield at, "the policy contextual needs a model.family of bernoulli, amount or gaussian"
    if name == "load_aware":
        if definition.goal != "minimize":
            yield at, "the policy load_aware lowers costs; set `goal` to minimize"
        if definition.unit == "subject":
            yield at, "the policy load_aware needs a reward for each play; use the `unit` decision"
        cap, failure_cost = getattr(model, "cap", None), getattr(policy, "failure_cost", None)
        if cap and failure_cost and cap < failure_cost:
            yield "#/policy/failure_cost", "no value reaches it under model.cap; raise the cap"


def share_conflicts(
    least: float | None, most: float | None, arms: int, plays: int
) -> Iterator[Fault]:
    even = f"`plays` ÷ `arms` = {plays}/{arms}, an even split"
    if least is not None and most is not None and least > most:
        yield "#/min_share", "min_share is above max_share; swap them"
    elif least is not None and least * arms > plays + _ROUNDING:
        yield "#/min_share", f"not every arm can get that much; use at most {even}"
    elif most is not None and most * arms < plays - _ROUNDING:
        yield "#/max_share", f"the arms could not fill a decision; use at least {even}"


def unknown_arms(by_arm: object, arms: Collection[str], pointer: str) -> Iterator[Fault]:
    for name in by_arm if isinstance(by_arm, dict) else ():
        if name not in arms:
            yield pointer, f"{name[:200]!r} is not among `arms`"


def feature_conflicts(by_arm: object, arms: Collection[str], policy: PolicySpec) -> Iterator[Fault]:
    if by_arm and policy.name != "contextual":
        yield "#/arm_features", f"the `policy` {policy.name} reads no arm_features; use contextual"
    yield from unknown_arms(by_arm, arms, "#/arm_features")


def _holdout_conflicts(definition: Definition) -> Iterator[Fault]:
    if definition.holdout is None or definition.holdout.arms is None:
        return
    if len(definition.holdout.arms) != definition.plays:
        yield "#/holdout/arms", f"name as many arms as `plays`, {definition.plays}"
        return
    known = set(definition.arms)
    for index, name in enumerate(definition.holdout.arms):
        if name not in known:
            yield f"#/holdout/arms/{index}", f"{name!r} is not among `arms`"


def _window_conflicts(definition: Definition) -> Iterator[Fault]:
    try:
        definition.default_outcome()
    except BadOutcome as error:
        yield error.at("#/reward_window")


def _slot_conflicts(definition: Definition) -> Iterator[Fault]:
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


def _unit_conflicts(definition: Definition) -> Iterator[Fault]:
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
