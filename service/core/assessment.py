"""Assesses a live bandit, by copying its sums for the analysis."""

from array import array
from collections.abc import Callable, Iterable
from copy import copy
from weakref import WeakKeyDictionary

import numpy as np

from service.core.analysis.ranking import rank
from service.core.analysis.sums import Chains, PolicyView, Setting, Sums, Tallies
from service.core.analysis.verdict import Judgement
from service.core.bandit import Bandit
from service.core.effects import chain_streak_factors
from service.core.families.base import Floats
from service.core.model import Model
from service.core.policies import budget
from service.core.policies.contextual.models import Models
from service.core.state import BanditState, Kept
from service.core.statistics.base import Statistic
from service.core.statistics.breaks import Breaks
from service.core.statistics.cells import Mask
from service.core.statistics.extremes import Extreme, Extremes
from service.core.statistics.lateness import Lateness
from service.core.statistics.periods import Periods
from service.core.statistics.reporting import Imports, Reporting
from service.core.statistics.sample_counts import SampleCounts
from service.core.statistics.subjects import Returns, Subjects

_STALE_AFTER = 0.01  # As a share of the observations.

_adjustments: WeakKeyDictionary[Bandit, tuple[float, Floats, Mask]] = WeakKeyDictionary()


class Assessment(Judgement):
    """A watched bandit's leaders, probabilities, findings and verdict, each worked out when read.

    >>> from markov_bandit import Bernoulli, Model, Thompson
    >>> bandit = watch(Bandit(Model(Bernoulli(), (0, 1)), Thompson(), arms=2))
    >>> for round_ in range(400):
    ...     arm = round_ % 2
    ...     bandit.reward(bandit.serve([arm]), value=round_ % (7, 3)[arm] in (0, 2))
    >>> assessment = Assessment(bandit)
    >>> assessment.leaders, assessment.verdict.state
    ([1], 'clear')
    """

    def __init__(self, bandit: Bandit, setting: Setting | None = None) -> None:
        setting = setting or Setting()
        super().__init__(sums_of(bandit, setting.now), setting)


def report_statistics(model: Model) -> tuple[type[Statistic], ...]:
    """The statistics that the report reads, whatever the policy."""
    kinds = Reporting, Imports, Lateness, Subjects, Returns, Periods, Breaks
    return kinds if model.has_states else (*kinds, Extremes)


def watch(bandit: Bandit) -> Bandit:
    """Makes the bandit keep what a verdict needs. Call it before the first round."""
    for kind in report_statistics(bandit.model):
        bandit.statistic(kind)
    return bandit


def ranking(bandit: Bandit, now: int = 0) -> list[int]:
    """Active arms, best first; the first `bandit.plays` are the leaders."""
    return Assessment(bandit, Setting(now=now)).order


def stand_ins(bandit: Bandit, now: int = 0) -> list[int]:
    """`ranking` for the write path: it reuses adjustments until there is 1% more evidence."""
    arms = _tallies(bandit)
    policy = _policy_view(bandit, arms, now, for_ranking=True)
    if policy.standing is not None:
        return rank(arms, policy, bandit.plays, arms.means, arms.is_well_played)
    known = _adjustments.get(bandit)
    if known is None or bandit.observations > known[0] or len(known[1]) != len(arms.means):
        until = bandit.observations + _STALE_AFTER * float(arms.counts.sum())
        estimates = Assessment(bandit, Setting(now=now)).estimates
        known = _adjustments[bandit] = until, estimates.adjusted - arms.means, estimates.is_trusted
    return rank(arms, policy, bandit.plays, arms.means + known[1], known[2])


def sums_of(bandit: Bandit, now: int = 0) -> Sums:
    """It changes nothing: a statistic that the bandit does not keep is taken to be empty."""

    def kept(kind: Callable[[BanditState], Kept]) -> Kept:
        return bandit.statistic(kind) if kind in bandit.statistics else kind(bandit)

    reporting, arms = kept(Reporting).arms, _tallies(bandit)
    breaks = bandit.statistic(Breaks) if Breaks in bandit.statistics else None
    return Sums(
        bandit.model,
        bandit.plays,
        bandit.round,
        bandit.half_life,
        arms,
        _chains(bandit),
        kept(Periods).cells(),
        _policy_view(bandit, arms, now),
        reporting=[copy(known) for known in reporting],
        imports=dict(kept(Imports).arms),
        reported_failures=_failures(bandit) - sum(known.imported_failures for known in reporting),
        lateness=kept(Lateness).now(),
        clusters=kept(Subjects).now(),
        returns=kept(Returns).cells(),
        extremes=_learned(bandit, kept(Extremes)),
        mismatch=kept(SampleCounts).mismatch(),
        suspected=breaks.suspicion() if breaks else None,
        confirmed=breaks.latest if breaks else None,
        stale_before=bandit.stale_before,
    )


def _policy_view(bandit: Bandit, arms: Tallies, now: int, for_ranking: bool = False) -> PolicyView:
    summary = bandit.statistic(Models).summary if bandit.abilities.reads_context else None
    return PolicyView(
        bandit.abilities,
        has_shares=bandit.shares is not None,
        current=None if for_ranking else bandit.current_means(now),
        long_run=None if for_ranking else bandit.long_run_means(),
        standing=bandit.standing(now),
        penalties=arms.means - budget.standing(bandit, arms.means),
        down=bandit.down_arms(),
        context_matters=bool(summary and summary["varies"]),
    )


def _tallies(bandit: Bandit) -> Tallies:
    delta, rows = bandit.delta(), []
    for arm in bandit.arms:
        usage, evidence = arm.usage, arm.evidence
        turns = bandit.turns * usage.active - usage.missed
        use = usage.active, usage.plays, turns, bandit.has_share(usage, delta), evidence.skipped
        faded = bandit.effective_observations(arm), evidence.weighted.mean
        rows.append((*use, evidence.lifetime.count, evidence.lifetime.total, *faded))
    active, plays, turns, has_share, *rest = np.array(rows, dtype=float).T
    return Tallies(active > 0, plays, turns, has_share > 0, *rest)


def _chains(bandit: Bandit) -> Chains:
    evidence, states = [arm.evidence for arm in bandit.arms], len(bandit.model.rewards)
    weights = np.array([bandit.weight(known.weighted.as_of) for known in evidence])[:, None]

    def stacked(counts: Iterable["array[float]"], *shape: int) -> Floats:
        return np.frombuffer(b"".join(counts)).reshape(len(evidence), *shape)

    visits = stacked((known.weighted.state_counts for known in evidence), states) * weights
    moves = stacked((known.weighted.transitions for known in evidence), states, states)
    moves = moves * weights[:, None]
    adjacent = stacked((known.adjacent for known in evidence), states, states)
    lifetime = stacked((known.lifetime.transitions for known in evidence), states, states)
    rewards = np.array(bandit.model.rewards, dtype=float)
    streaks = np.ones(len(evidence))
    if states and bandit.model.family is None:
        streaks = chain_streak_factors([known.weighted for known in evidence], bandit.model.rewards)
    return Chains(rewards, visits, moves, moves * adjacent / np.maximum(lifetime, 1.0), streaks)


def _failures(bandit: Bandit) -> float:
    """Observations of the lowest value, which means that nothing happened whatever the goal."""
    values = [bandit.model.sign * reward for reward in bandit.model.rewards]
    states = [state for state, value in enumerate(values) if value == min(values)]
    return sum(arm.evidence.lifetime.state_counts[state] for arm in bandit.arms for state in states)


def _learned(bandit: Bandit, extremes: Extremes) -> dict[int, list[Extreme]]:
    """Without the rewards whose windows are still open."""
    learned = {}
    for arm, kept in extremes.arms.items():
        latest = bandit.arms[arm].evidence.latest
        newest = latest.round if latest else 0
        learned[arm] = [each for each in kept if each.decided_at is None or each.round <= newest]
    return learned
