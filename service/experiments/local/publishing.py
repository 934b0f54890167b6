"""What the allocation holds, and when it gets a new version."""

import math

from service.core.allocation import Allocation
from service.core.analysis.ranking import stand_ins
from service.core.policies.thompson.slots import heaviest_first
from service.core.policies.thompson.weights import thompson_weights
from service.experiments.experiment import Experiment
from service.experiments.local.slates import Document
from service.experiments.records import SECOND
from service.experiments.refusals import Cause, Refusal

# The weights are worked out again after this long, or once the evidence has grown by this much.
_RECHECK_AFTER = SECOND // 2
_RECHECK_GROWTH = 1.1
# Weights are counted in a sample, so their square roots vary by about 0.02 with nothing learned.
# Publishing that noise would move subjects between arms for no gain.
_LEAST_MOVE = 0.04
_LEAST_FLOOR_CHANGE = 1.2


def check_publishable(experiment: Experiment) -> None:
    policy = experiment.settings.policy.name
    if policy != "thompson":
        raise Refusal(
            Cause.NOT_LOCAL,
            f"Clients cannot make the decisions of {policy}, which depend on the last or on a"
            ' model. Ask for /decisions, or PATCH {"policy": {"name": "thompson"}}.',
        )
    if experiment.settings.options.max_pending is not None:
        raise Refusal(
            Cause.NOT_LOCAL,
            "Clients cannot keep to `max_pending`, as none sees the others' plays. Ask for"
            ' /decisions, or PATCH {"max_pending": null}.',
        )


def next_allocation(experiment: Experiment, current: Document | None, now: int) -> Document | None:
    """The version to publish, or None if `current` stands. An operator's change shows at once."""
    bandit, terms = experiment.bandit, _terms(experiment)
    if current is not None and any(current[name] != value for name, value in terms.items()):
        current = None
    checked_at, observations = experiment.allocation_check
    is_due = not 0 <= now - checked_at < _RECHECK_AFTER
    if current and not is_due and bandit.observations <= observations * _RECHECK_GROWTH:
        return None
    experiment.allocation_check = now, bandit.observations
    # From the clock, so that a restored backup or a re-created key does not reuse a number.
    version = max(experiment.progress.allocation_version + 1, now // 1000)
    document = {"version": version, **terms, **_weighing(experiment, now)}
    return document if current is None or _has_moved(current, document) else None


def _terms(experiment: Experiment) -> Document:
    """What only an operator changes."""
    settings, definition, holdout = (
        experiment.settings,
        experiment.definition,
        experiment.definition.holdout,
    )
    names, retired = settings.arm_names, settings.retired
    least, most = settings.options.shares or (0.0, 1.0)
    holdout_arms = (holdout.arms or ()) if holdout else ()
    return {
        "status": settings.status,
        "plays": definition.plays,
        "arms": [name for position, name in enumerate(names) if position not in retired],
        "retired_arms": [names[position] for position in sorted(retired)],
        "min_share": least,
        "max_share": most,
        "holdout_share": holdout.share if holdout else 0.0,
        "holdout_arms": [arm for arm in holdout_arms if experiment.positions[arm] not in retired],
        "sticky_seconds": definition.sticky_seconds,
        "subject_seconds": settings.options.window_seconds
        if definition.unit == "subject"
        else None,
        "salt": experiment.digest("allocation salt")[:16],
    }


def _weighing(experiment: Experiment, now: int) -> Document:
    bandit, settings, plays = experiment.bandit, experiment.settings, experiment.bandit.plays
    active = [arm for arm in range(len(bandit.arms)) if arm not in settings.retired]
    index_of = {position: index for index, position in enumerate(active)}
    # Every arm keeps a chance, and a chance of every slot. Both shrink as evidence comes in.
    exploration = max(0.25 / math.sqrt(1 + bandit.observations / plays), 0.002)
    floor = _rounded(exploration * plays / len(active))
    if settings.status == "frozen":
        ranked = dict.fromkeys([*settings.frozen_order, *stand_ins(bandit, now)])
        order = [index_of[arm] for arm in ranked if arm in index_of]
        leaders = set(order[:plays])
        raw = weights = [float(index in leaders) for index in range(len(active))]
    else:
        by_position, best_first = thompson_weights(bandit, bandit.seed)
        raw = [_rounded(by_position[arm]) for arm in active]
        # With one slot the order can stand, so that a small change moves few subjects.
        order = [index_of[arm] for arm in (best_first if plays > 1 else active)]
        least, most = bandit.shares or (0.0, 1.0)
        chances = Allocation(raw, plays, shares=(max(least, floor), most), order=order).chances
        weights = [chances[index] for index in range(len(active))]
    slots = heaviest_first(bandit)
    ranks = sorted(range(plays), key=slots.__getitem__)
    return {
        "weights": weights,
        "raw_weights": raw,
        "floor": floor,
        "order": order,
        "mixing": _rounded(2 * exploration),
        "slot_ranks": None if ranks == sorted(ranks) else ranks,
    }


def _has_moved(old: Document, new: Document) -> bool:
    plays = new["plays"]
    moves = (
        abs(math.sqrt(before) - math.sqrt(after))
        for before, after in zip(old["weights"], new["weights"], strict=True)
    )
    return (
        max(moves) > _LEAST_MOVE * min(1.0, math.sqrt(max(new["weights"])))
        or old["floor"] > new["floor"] * _LEAST_FLOOR_CHANGE
        or old["order"][:plays] != new["order"][:plays]
        or old["slot_ranks"] != new["slot_ranks"]
    )


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")
