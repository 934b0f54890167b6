"""From an experiment's settings and a request, the settings that it would have next.

Nothing here changes an experiment, so a dry run and a refusal leave no trace. PATCH, PUT and the
routes for arms all end in `revised`, and `commands/managing.py` puts its result into effect.
"""

import math
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from typing import Any, TypeVar

import orjson

from service.experiments.refusals import Cause, Fault, Refusal, invalid, refuse_faults
from service.experiments.schemas import conflicts
from service.experiments.schemas.definition import (
    ADJUSTABLE_PARTS,
    BY_ARM,
    Adjustable,
    Definition,
    ExperimentChanges,
    Status,
    Structure,
)
from service.experiments.schemas.fields import Schema
from service.experiments.schemas.metrics import MAX_METRICS, fixed_field_faults
from service.experiments.schemas.requests import NewArms
from service.experiments.settings import Settings

Part = TypeVar("Part", bound=Schema)
Differences = dict[str, tuple[Any, Any]]
"""By field, the JSON that it had and the JSON that it has."""


def patched(settings: Settings, changes: ExperimentChanges) -> Settings:
    live, given = settings.definition, changes.model_fields_set
    update = {name: getattr(changes, name) for name in given & Adjustable.model_fields.keys()}
    update["policy"] = changes.policy or settings.policy
    if changes.metrics is not None:
        metrics = update["metrics"] = dict(live.metrics or {})
        for name, metric in changes.metrics.items():
            metrics[name] = _merged(metrics.get(name, metric), metric)
        if len(metrics) > MAX_METRICS:
            raise invalid("#/metrics", f"an experiment has at most {MAX_METRICS} metrics")
    for name, part in ADJUSTABLE_PARTS.items():
        if (change := getattr(changes, name)) is None:
            continue
        if not hasattr(whole := getattr(live, name), part):
            raise invalid(f"#/{name}", f"the experiment has no {name}.{part}; create another")
        update[name] = _merged(whole, change)
    definition = live.model_copy(update=update)
    conflicts.refuse(_fixed_fields(live, definition))
    return revised(settings, definition, settings.retired, sets_policy=changes.policy is not None)


def matching(settings: Settings, wanted: Definition) -> Settings:
    """What PUT makes of them. Arms that `wanted` leaves out are retired, and keep their entries."""
    live, listed = settings.definition, set(wanted.arms)
    arms = list(dict.fromkeys([*live.arms, *wanted.arms]))
    left_out = set(arms) - listed
    update: dict[str, Any] = {"arms": arms}
    for name in BY_ARM:
        old, new = getattr(live, name), getattr(wanted, name)
        if isinstance(old, dict) and isinstance(new, dict | None):
            update[name] = {arm: old[arm] for arm in old if arm in left_out} | (new or {}) or None
    if "traffic" not in wanted.model_fields_set:
        update["traffic"] = live.traffic
    sets_policy = not _has_policy_of(settings, wanted)
    update["policy"] = wanted.policy if sets_policy else settings.policy
    definition = wanted.model_copy(update=update)
    if faults := list(_fixed_fields(live, definition)):
        raise refuse_faults(faults, Cause.CANNOT_CHANGE)
    retired = {arm for arm, name in enumerate(arms) if name in left_out} | {*settings.retired_for}
    return revised(settings, definition, retired, sets_policy=sets_policy)


def with_new_arms(settings: Settings, request: NewArms) -> Settings:
    live, features = settings.definition, request.arm_features or {}
    conflicts.refuse(conflicts.unknown_arms(features, set(request.names), "#/arm_features"))
    known = set(live.arms)
    features = (live.arm_features or {}) | {k: v for k, v in features.items() if k not in known}
    arms = list(dict.fromkeys([*live.arms, *request.names]))
    definition = live.model_copy(update={"arms": arms, "arm_features": features or None})
    conflicts.refuse(conflicts.too_many_arms(definition, "#/names"))
    return revised(settings, definition, settings.retired)


def revised(
    settings: Settings, definition: Definition, retired: Set[int], *, sets_policy: bool = False
) -> Settings:
    """Checks that definition and those retired arms, and derives the rest of the settings."""
    active = [name for arm, name in enumerate(definition.arms) if arm not in retired]
    if len(active) < definition.plays:
        raise Refusal(
            Cause.TOO_FEW_ARMS,
            f"A decision needs {definition.plays} of the arms and this would leave {len(active)} "
            "active. Add or restore an arm first.",
        )
    if shipped := [definition.arms[arm] for arm in settings.winners if arm in retired]:
        raise Refusal(
            Cause.CANNOT_CHANGE,
            f"The arm {shipped[0]!r} is shipped, so it cannot be retired. First ship other "
            "`winners`, or reopen the experiment.",
        )
    new = replace(
        settings,
        definition=conflicts.with_policy(definition, len(active)) if sets_policy else definition,
        policy_arms=len(active) if sets_policy else settings.policy_arms,
        retired=set(retired),
        retired_for={arm: why for arm, why in settings.retired_for.items() if arm in retired},
        highest_traffic=max(settings.highest_traffic, definition.traffic),
    )
    changed = _differing(settings.definition.model_dump(), new.definition.model_dump()).keys()
    conflicts.check_changed(new.definition, active, changed | ({"policy"} if sets_policy else ()))
    if changed & {"arms", "control", "metrics"} or settings.retired - new.retired:
        new.guardrails_hold = False
    if "model" in changed:
        new.model_warnings = conflicts.model_warnings(new.definition)
    return new


def with_status(
    settings: Settings,
    status: Status | None,
    winners: Sequence[int] | None,
    ranking: Callable[[], list[int]],
) -> Settings:
    """A pause keeps a freeze or a shipment, and `running` after it goes back to that."""
    earlier = settings.resumes_as if settings.status == "paused" else settings.status
    status = earlier if (settings.status, status) == ("paused", "running") else status
    status, plays = status or settings.status, settings.definition.plays
    if winners is not None:
        if status != "shipped":
            raise invalid("#/winners", '`winners` needs the `status` "shipped"; set that too')
        if len(winners) != plays:
            raise invalid("#/winners", f"name as many arms as `plays`, {plays}")
        if retired := [settings.arm_names[arm] for arm in winners if arm in settings.retired]:
            raise invalid("#/winners", f"the arm {retired[0]!r} is retired; restore it first")
    if status == "paused":
        return replace(settings, status=status, resumes_as=earlier)
    new = replace(settings, status=status, resumes_as="running", frozen_order=[], winners=[])
    if status == "frozen":
        new.frozen_order = settings.frozen_order or ranking()
    elif status == "shipped":
        new.winners = list(winners or settings.winners or ranking()[:plays])
    return new


def differences(old: Settings, new: Settings) -> Differences:
    """`arms` are the active ones. Of a field with an adjustable part, only that part is given."""

    def fields(settings: Settings) -> dict[str, Any]:
        return settings.definition.model_dump() | {
            "arms": settings.active_names,
            "policy": policy_in_force(settings),
        }

    found = _differing(fields(old), fields(new))
    if new.policy is old.policy:  # Its `delta` follows the number of arms.
        found.pop("policy", None)
    for name, part in ADJUSTABLE_PARTS.items():
        if name in found:
            before, after = found[name]
            found[name] = {part: before[part]}, {part: after[part]}
    return found


def is_defined_by(settings: Settings, definition: Definition) -> bool:
    """Whether that is the definition that it was created with, or its live one."""
    filled = conflicts.with_policy(definition, len(definition.arms))
    if filled in (settings.definition, Definition.model_validate(settings.created_as)):
        return True
    try:
        same_traffic = definition.traffic == settings.definition.traffic
        return same_traffic and not differences(settings, matching(settings, definition))
    except Refusal:
        return False


def policy_in_force(settings: Settings) -> dict[str, Any]:
    """Algorithm 1 keeps δ·K fixed as arms come and go, so its `delta` is given for today's K."""
    policy = settings.policy.model_dump()
    if "delta" in policy:
        policy["delta"] *= settings.policy_arms / (len(settings.arm_names) - len(settings.retired))
    return policy


def _merged(whole: Part, change: Schema) -> Part:
    sent = {name: getattr(change, name) for name in change.model_fields_set}
    return whole.model_copy(update=sent)


def _has_policy_of(settings: Settings, wanted: Definition) -> bool:
    """A `delta` may be given as it was set, or as it is in force."""
    policy = conflicts.with_policy(wanted, len(settings.active_names)).policy
    assert policy is not None
    given, in_force = policy.model_dump(), policy_in_force(settings)
    same_delta = math.isclose(given.pop("delta", 0), in_force.pop("delta", 0))
    return wanted.policy == settings.policy or (same_delta and given == in_force)


def _fixed_fields(old: Definition, new: Definition) -> Iterator[Fault]:
    """The differences that no live experiment can take."""
    names = set(Structure.model_fields) - {"arms", "arm_features"}
    differing = _differing(old.model_dump(include=names), new.model_dump(include=names))
    pointers = []
    for name, (before, after) in differing.items():
        if name in ADJUSTABLE_PARTS and before and after:
            parts = _differing(before, after).keys() - {ADJUSTABLE_PARTS[name]}
            pointers += [f"#/{name}/{part}" for part in sorted(parts)]
        else:
            pointers.append(f"#/{name}")
    before, after = old.arm_features or {}, new.arm_features or {}
    if any(before.get(arm) != after.get(arm) for arm in old.arms):
        pointers.append("#/arm_features")
    for pointer in pointers:
        yield pointer, "this cannot change once the experiment exists; create one with another key"
    yield from fixed_field_faults(old.metrics, new.metrics)


def _differing(old: dict[str, Any], new: dict[str, Any]) -> Differences:
    """Compares as JSON, since Python takes `true` in a payload or an audience to equal 1."""

    def text(value: Any) -> bytes:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)

    pairs = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: pair for name, pair in pairs.items() if text(pair[0]) != text(pair[1])}
