"""Recomputing an experiment's statistics from its log, to verify them or to prune the log."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from service.core.arm import Arm
from service.core.bandit import Bandit
from service.core.observation import Observation
from service.core.statistics.reward_stats import RewardStats
from service.experiments.experiment import Experiment
from service.experiments.records import DecisionRecord, HistoryRecord
from service.experiments.reporting.views import LogPage


@dataclass(slots=True)
class Totals:
    """The experiment-wide sums of a stretch of log. Pairs are the policy's and the holdout's."""

    imported: int = 0
    defaulted: int = 0
    closed_plays: list[int] = field(default_factory=lambda: [0, 0])
    reward: list[float] = field(default_factory=lambda: [0.0, 0.0])


class Recount:
    """Plays a log, in order, into `experiment`, which starts as the pruned rows left it."""

    def __init__(self, experiment: Experiment, totals: Totals) -> None:
        self.experiment = experiment
        self.totals = totals
        self.gaps: list[str] = []

    def add_history(self, record: HistoryRecord) -> None:
        self.experiment.bandit.remember(
            record.arm, record.state, record.value, record.previous_state
        )
        self.totals.imported += 1

    def add_decision(self, page: LogPage, decision: DecisionRecord) -> None:
        bandit, totals = self.experiment.bandit, self.totals
        if decision.round != bandit.round + 1:
            self.gaps.append(f"the log lacks rounds {bandit.round + 1} to {decision.round - 1}")
            bandit.round = decision.round - 1
        bandit.serve(decision.arms)
        is_open = page.is_open(decision)
        for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
            status, outcome = page.result(self.experiment, (arm, decision.round))
            bandit.arms[arm].evidence.skipped += status == "skipped"
            totals.defaulted += status == "defaulted"
            if outcome is None or is_open:
                continue
            state, value = outcome
            totals.closed_plays[decision.holdout] += 1
            if value is not None:
                totals.reward[decision.holdout] += value
                bandit.observe(arm, Observation(decision.round, play, state, value))

    def differences(self, stored: Experiment) -> Iterator[str]:
        """How the stored statistics differ from those recomputed."""
        yield from self.gaps
        bandit, progress = self.experiment.bandit, stored.progress
        ours: _Figures = {
            "round": [bandit.round],
            "imported": [self.totals.imported],
            "defaulted": [self.totals.defaulted],
        }
        theirs: _Figures = {
            "round": [stored.bandit.round],
            "imported": [progress.imported],
            "defaulted": [progress.defaulted],
        }
        if stored.definition.holdout is not None:
            ours["closed plays by group"] = list(self.totals.closed_plays)
            theirs["closed plays by group"] = [group.plays for group in progress.groups]
            ours["reward by group"] = self.totals.reward
            theirs["reward by group"] = [group.reward for group in progress.groups]
        yield from _compare("", ours, theirs)
        for name, mine, other in zip(
            stored.settings.arm_names, bandit.arms, stored.bandit.arms, strict=True
        ):
            yield from _compare(
                f"arm {name!r}: ", _figures(bandit, mine), _figures(stored.bandit, other)
            )


_Figures = dict[str, list[float]]


def _figures(bandit: Bandit, arm: Arm) -> _Figures:
    """An arm's statistics: counts as integers, which must agree exactly, and the rest as floats."""
    usage, evidence = arm.usage, arm.evidence
    lifetime, latest = evidence.lifetime, evidence.latest
    figures: _Figures = {
        "plays": [usage.plays],
        "observations": [int(lifetime.count)],
        "skipped": [evidence.skipped],
        "total reward and mean": [lifetime.total, lifetime.mean],
        "state counts": list(map(int, lifetime.state_counts)),
        "transition counts": list(map(int, lifetime.transitions)),
        "adjacent transition counts": list(map(int, evidence.adjacent)),
        "latest round and state": [latest.round, latest.state] if latest else [0, 0],
    }
    if bandit.half_life is not None:
        figures["faded plays"] = [usage.faded_plays * bandit.weight(usage.faded_as_of)]
        figures["faded evidence"] = _flatten(evidence.weighted)
    return figures


def _flatten(tally: RewardStats) -> list[float]:
    return [tally.count, tally.mean, tally.as_of, *tally.state_counts, *tally.transitions]


def _compare(prefix: str, recomputed: _Figures, stored: _Figures) -> Iterator[str]:
    for name, ours in recomputed.items():
        theirs = stored[name]
        if ours == theirs:
            continue
        # Sums of real values round differently when they are added in another order.
        is_real = len(ours) == len(theirs) and isinstance(ours[0], float)
        if not (is_real and np.allclose(ours, theirs, rtol=1e-9, atol=1e-9)):
            yield f"{prefix}{name}: stored {_show(theirs)}, but the log gives {_show(ours)}"


def _show(numbers: list[float]) -> str:
    return ", ".join(map(str, numbers[:16])) + (", …" if len(numbers) > 16 else "")
