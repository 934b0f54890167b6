"""Publishing the allocation that local clients decide from.

Reading it is a write, because a version is stored before anyone sees it. A stored version holds
what its assignments are checked against. Who is enrolled, and the payloads, are added from the
live definition when it is served, which is safe since every change makes a new version.
"""

import math

import numpy as np
import orjson

from service.core.allocation import Shares
from service.core.assessment import stand_ins
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, AllocationRecord
from service.experiments.refusals import Cause, Refusal
from service.experiments.schemas.policies import able
from service.experiments.slates import Document, policy_allocation, read_document

# The weights are worked out again after this long, or once the evidence has grown by this much.
_RECHECK_AFTER = SECOND // 2
_RECHECK_GROWTH = 1.1
# A version takes some 40 bytes an arm. Waiting for an observation for every so many arms keeps
# the stored versions in proportion to the log, however often clients poll.
_ARMS_PER_OBSERVATION = 10
# New weights move subjects between arms, so they must differ by this much in Hellinger distance.
_LEAST_MOVE = 0.03
_LEAST_FLOOR_CHANGE = 1.2


class ReadAllocation(Command[AllocationRecord]):
    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if version := experiment.progress.allocation_version:
            unit.allocations.wanted.add(version)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> AllocationRecord:
        check_publishable(experiment)
        if not experiment.settings.public_holdout:
            experiment.settings.public_holdout = unit.changed = unit.changed_settings = True
        stored = unit.allocations.get(experiment.progress.allocation_version)
        document = _next_version(experiment, stored and read_document(stored.document), unit.now)
        if document is not None:
            text = orjson.dumps(document).decode()
            stored = AllocationRecord(document["version"], unit.now, text, experiment.stickiness)
            experiment.progress.allocation_version = stored.version
            unit.allocations.add(stored)
            unit.changed = True
        assert stored is not None
        served = experiment.last_allocation
        if served is None or served.version != stored.version:
            text = orjson.dumps(as_served(experiment, read_document(stored.document))).decode()
            served = experiment.last_allocation = stored._replace(document=text)
        return served


def check_publishable(experiment: Experiment) -> None:
    if experiment.settings.status == "shipped":  # No policy is involved any more.
        return
    if not experiment.bandit.abilities.local:
        raise Refusal(
            Cause.NOT_LOCAL,
            f"Local decisions need the policy {able('local')}, and this experiment uses "
            f"{experiment.settings.policy.name}. Ask for /decisions, or PATCH its `policy`.",
        )
    if experiment.definition.max_pending is not None:
        raise Refusal(
            Cause.NOT_LOCAL,
            "Clients cannot keep to `max_pending`, as none sees the others' plays. Ask for"
            ' /decisions, or PATCH {"max_pending": null}.',
        )


def as_served(experiment: Experiment, stored: Document) -> Document:
    """`api.responses.local.Allocation` describes the fields."""
    definition, settings = experiment.definition, experiment.settings
    default = dict.fromkeys(experiment.enrolment.unenrolled_arms())
    return {name: value for name, value in stored.items() if name != "made_from"} | {
        "weights": _chances(stored),
        "retired_arms": [definition.arms[arm] for arm in sorted(settings.retired)],
        "default_arms": [definition.arms[arm] for arm in default if arm not in settings.retired],
        "sticky_seconds": definition.sticky_seconds,
        "subject_seconds": definition.window_seconds if definition.unit == "subject" else None,
        "salt": experiment.enrolment.salt,
        "highest_traffic": settings.highest_traffic,
        **definition.model_dump(include={"traffic", "audience", "overrides", "payloads"}),
    }


def _next_version(experiment: Experiment, current: Document | None, now: int) -> Document | None:
    """The version to publish, or None if `current` stands. An operator's change shows at once."""
    bandit, progress, terms = experiment.bandit, experiment.progress, _terms(experiment)
    # A price follows the spending, which moves with every decision.
    evidence = bandit.observations + (bandit.round if bandit.quote else 0)
    changes, published_on = (current or {}).get("made_from", (None, 0))
    if current and changes == progress.changes and terms.items() <= current.items():
        weighed_at, weighed_on = experiment.last_weighing
        is_due = (
            not 0 <= now - weighed_at < _RECHECK_AFTER or evidence > weighed_on * _RECHECK_GROWTH
        )
        has_enough = (evidence - published_on) * _ARMS_PER_OBSERVATION >= bandit.active_arms
        if not (is_due and has_enough and evidence != weighed_on):
            return None
    else:
        current = None
    experiment.last_weighing = now, evidence
    document = {
        # From the clock, so that a restored backup or a re-created key does not reuse a number.
        "version": max(progress.allocation_version + 1, now // 1000),
        "made_from": (progress.changes, evidence),
        **terms,
        **_weighing(experiment, now),
    }
    return document if current is None or _has_moved(current, document) else None


def _terms(experiment: Experiment) -> Document:
    """What rewards do not change."""
    definition, settings, active = (
        experiment.definition,
        experiment.settings,
        experiment.settings.active,
    )
    shares, holdout = experiment.bandit.shares, definition.holdout
    if settings.status == "shipped":
        shares = holdout = None
    least, most = zip(*map((shares or Shares()).of, active), strict=True)
    holdout_arms = (experiment.positions[name] for name in definition.holdout_arms)
    return {
        "status": settings.status,
        "plays": definition.plays,
        "arms": settings.active_names,
        "min_share": _one_or_each(list(least)),
        "max_share": _one_or_each(list(most)),
        "holdout_share": holdout.share if holdout else 0.0,
        "holdout_arms": [definition.arms[a] for a in holdout_arms if a not in settings.retired],
    }


def _weighing(experiment: Experiment, now: int) -> Document:
    bandit, settings, active = experiment.bandit, experiment.settings, experiment.settings.active
    index_of = {arm: index for index, arm in enumerate(active)}
    if settings.status in ("frozen", "shipped"):
        ranked = [*settings.frozen_order, *stand_ins(bandit, now)]
        if settings.status == "shipped":
            ranked = list(experiment.enrolment.unenrolled_arms())
        order = [index_of[arm] for arm in dict.fromkeys(ranked) if arm in index_of]
        served = set(order[: bandit.plays])
        raw = [float(index in served) for index in range(len(active))]
        return {"raw_weights": raw, "floor": 0.0, "order": order, "mixing": 0.0, "slot_ranks": None}
    weights = bandit.weights()
    floor = weights.floor_by_arm(bandit.plays, len(active))
    floors = [floor[arm] for arm in active] if isinstance(floor, list) else [floor]
    # With one slot the order can stand, so that a small change moves few subjects.
    ranked = weights.order if bandit.plays > 1 else active
    return {
        "raw_weights": [_rounded(weights.weights[arm]) for arm in active],
        "floor": _one_or_each(list(map(_rounded, floors))),
        "order": [index_of[arm] for arm in ranked if arm in index_of],
        "mixing": _rounded(weights.mixing),
        "slot_ranks": weights.slot_ranks,
    }


def _has_moved(old: Document, new: Document) -> bool:
    plays = new["plays"]
    before, after = (list(map(math.sqrt, _chances(each))) for each in (old, new))
    return (
        math.dist(before, after) / math.sqrt(2 * plays) > _LEAST_MOVE
        or np.max(old["floor"]) > np.max(new["floor"]) * _LEAST_FLOOR_CHANGE
        or old["order"][:plays] != new["order"][:plays]
        or old["slot_ranks"] != new["slot_ranks"]
    )


def _chances(document: Document) -> list[float]:
    chances = policy_allocation(document).chances
    return [chances.get(index, 0.0) for index in range(len(document["arms"]))]


def _one_or_each(numbers: list[float]) -> float | list[float]:
    return numbers[0] if min(numbers) == max(numbers) else numbers


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
