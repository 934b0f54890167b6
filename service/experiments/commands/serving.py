"""Which arms a decision gets: a promise to a returning subject, the holdout's, the frozen
leaders or the policy's choice, in that order of precedence.
"""

from collections.abc import Iterable, Iterator, Set
from itertools import chain, islice
from random import Random

from service.core.analysis.ranking import stand_ins
from service.core.decision import Context, Decision, Slate
from service.experiments.commands.recording import deadline_of_next
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import Subject


def in_holdout(experiment: Experiment, subject_name: str | None) -> bool:
    """Follows from a hash, so a subject keeps its side for good and on every replica."""
    holdout = experiment.definition.holdout
    if holdout is None:
        return False
    if subject_name is None:
        digest = experiment.digest(f"holdout {experiment.bandit.round}")
    elif experiment.settings.options.public_holdout:
        return experiment.subject_draws.in_holdout(subject_name, holdout.share)
    else:
        digest = experiment.subject_hash(subject_name)
    return int(digest, 16) < holdout.share * 2**128


def serve(
    experiment: Experiment,
    unit: UnitOfWork,
    excluded: Set[int],
    holdout: bool,
    hash_: str | None,
    context: Context | None,
) -> Decision:
    bandit, now, deadline = experiment.bandit, unit.now, deadline_of_next(experiment, unit)
    subject = unit.subjects.get(hash_) if hash_ else None
    if subject is not None and now < subject.sticky_until:
        arms = _keep_promise(experiment, excluded, subject, holdout)
        chances = subject.propensities if arms == subject.arms[: len(arms)] else None
        return bandit.record(Slate(arms, None, chances, "promise"), None, excluded, now, deadline)
    if holdout or experiment.settings.status == "frozen":
        arms = _first_available(experiment, _preferences(experiment, holdout), excluded)
        chances = bandit.propensities(arms, excluded, context, now, hash_)
        if chances is not None and experiment.settings.status == "frozen":
            frozen = _first_available(experiment, _preferences(experiment, False), excluded)
            chances = [float(arm == leader) for arm, leader in zip(arms, frozen, strict=True)]
        slate = Slate(arms, None, chances, "holdout" if holdout else "frozen")
        decision = bandit.record(slate, None, excluded, now, deadline)
    else:
        decision = bandit.decide(excluded, context, now, deadline, hash_)
    if decision.propensities is not None and experiment.definition.holdout is not None:
        decision.propensities = _with_holdout(experiment, decision, decision.propensities)
    return decision


def _with_holdout(experiment: Experiment, decision: Decision, chances: list[float]) -> list[float]:
    """Each arm's chance of its slot over both sides, given its chance outside the holdout."""
    holdout, excluded = experiment.definition.holdout, decision.excluded
    assert holdout is not None
    named = (experiment.positions[name] for name in holdout.arms or ())
    fixed = list(_available(experiment, named, excluded))
    taken, drawn_from = set(fixed), experiment.bandit.active_arms - len(excluded) - len(fixed)

    def within_holdout(slot: int, arm: int) -> float:
        return float(arm == fixed[slot]) if slot < len(fixed) else (arm not in taken) / drawn_from

    return [
        (1 - holdout.share) * chances[slot] + holdout.share * within_holdout(slot, arm)
        for slot, arm in enumerate(decision.arms)
    ]


def _keep_promise(
    experiment: Experiment, excluded: Set[int], subject: Subject, holdout: bool
) -> list[int]:
    """The promised arms in their slots. Stand-ins are remembered, so that they are stable too."""
    plays = experiment.bandit.plays
    promised, earlier = subject.arms[:plays], subject.arms[plays:]
    kept = set(_available(experiment, promised, excluded))
    if len(kept) == plays:
        return promised
    candidates = chain(earlier, _preferences(experiment, holdout))
    spares = _available(experiment, candidates, excluded | kept)
    arms = [position if position in kept else next(spares) for position in promised]
    used = [position for position in arms if position not in kept]
    subject.arms = promised + list(dict.fromkeys(used + earlier))[:plays]
    return arms


def _preferences(experiment: Experiment, holdout: bool) -> Iterable[int]:
    """Every active arm, perhaps more than once, the most wanted first."""
    bandit, control = experiment.bandit, experiment.definition.holdout
    if not holdout:
        yield from experiment.settings.frozen_order
        yield from stand_ins(bandit, experiment.progress.clock)
        return
    assert control is not None
    yield from (experiment.positions[name] for name in control.arms or ())
    random = Random(experiment.digest(f"uniform {bandit.round}"))
    while True:
        yield random.randrange(len(bandit.arms))


def _first_available(
    experiment: Experiment, positions: Iterable[int], excluded: Set[int]
) -> list[int]:
    return list(islice(_available(experiment, positions, excluded), experiment.bandit.plays))


def _available(
    experiment: Experiment, positions: Iterable[int], excluded: Set[int]
) -> Iterator[int]:
    seen: set[int] = set()
    for position in positions:
        unavailable = position in excluded or position in experiment.settings.retired
        if not unavailable and position not in seen:
            seen.add(position)
            yield position
