"""Which arms a decision gets: a promise to a returning subject, the holdout's, the frozen
leaders or the policy's choice, in that order of precedence.
"""

from collections.abc import Iterable, Set
from itertools import chain, islice
from random import Random

from service.core.analysis.ranking import ranking
from service.core.bandit import Decision
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, Subject


def in_holdout(experiment: Experiment, subject: Subject | None) -> bool:
    """Follows from a hash, so a subject keeps its side for good and on every replica."""
    holdout = experiment.definition.holdout
    if holdout is None:
        return False
    digest = subject.hash if subject else experiment.digest(f"holdout {experiment.bandit.round}")
    return int(digest, 16) < holdout.share * 2**128


def assign(
    experiment: Experiment, excluded: Set[int], subject: Subject | None, holdout: bool, now: int
) -> Decision:
    bandit, sticky_seconds = experiment.bandit, experiment.definition.sticky_seconds
    if subject is not None and now < subject.sticky_until:
        return bandit.serve(_keep_promise(experiment, excluded, subject, holdout))
    if holdout or experiment.settings.status == "frozen":
        choices = _available(experiment, _preferences(experiment, holdout), excluded)
        decision = bandit.serve(list(islice(choices, bandit.plays)))
    else:
        decision = bandit.decide(excluded)
    if subject is not None and sticky_seconds is not None:
        subject.arms = list(decision.arms)
        subject.sticky_until = now + round(sticky_seconds * SECOND)
    return decision


def _keep_promise(
    experiment: Experiment, excluded: Set[int], subject: Subject, holdout: bool
) -> list[int]:
    """The promised arms in their slots. Stand-ins are remembered, so that they are stable too."""
    plays = experiment.bandit.plays
    promised, stand_ins = subject.arms[:plays], subject.arms[plays:]
    kept = set(_available(experiment, promised, excluded))
    if len(kept) == plays:
        return promised
    candidates = chain(stand_ins, _preferences(experiment, holdout))
    spares = iter(_available(experiment, candidates, excluded | kept))
    arms = [position if position in kept else next(spares) for position in promised]
    used = [position for position in arms if position not in kept]
    subject.arms = promised + list(dict.fromkeys(used + stand_ins))[:plays]
    return arms


def _preferences(experiment: Experiment, holdout: bool) -> Iterable[int]:
    """Every active arm, perhaps more than once, the most wanted first."""
    bandit, control = experiment.bandit, experiment.definition.holdout
    if not holdout:
        yield from experiment.settings.frozen_order
        yield from ranking(bandit)
        return
    assert control is not None
    yield from (experiment.positions[name] for name in control.arms or ())
    random = Random(experiment.digest(f"uniform {bandit.round}"))
    while True:
        yield random.randrange(len(bandit.arms))


def _available(
    experiment: Experiment, positions: Iterable[int], excluded: Set[int]
) -> Iterable[int]:
    seen: set[int] = set()
    for position in positions:
        unavailable = position in excluded or position in experiment.settings.retired
        if not unavailable and position not in seen:
            seen.add(position)
            yield position
