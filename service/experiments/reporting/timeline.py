"""A bounded series of snapshots, spread evenly over an experiment's rounds.

One is taken whenever the round passes a multiple of the stride. The stride doubles as rounds
grow, and snapshots whose mark is no longer a multiple of it are dropped.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from service.core.bandit import Bandit
from service.experiments.experiment import Experiment
from service.experiments.records import Snapshot, timestamp
from service.experiments.reporting.metrics import describe_difference
from service.experiments.reporting.report import assess

MOST_SNAPSHOTS = 128
DEFAULT_ARMS_SHOWN = 8
_COMPARISONS = 24


def stride(bandit: Bandit) -> int:
    # A snapshot costs K, so one every K rounds keeps the cost a round constant.
    least = max(bandit.round // MOST_SNAPSHOTS, len(bandit.arms))
    return 1 << least.bit_length()


def snapshot_if_due(bandit: Bandit, earlier_round: int, now: int) -> Snapshot | None:
    # Of the rounds just passed, the multiple of the highest power of two, which lives longest.
    power = 1 << (earlier_round ^ bandit.round).bit_length() >> 1
    return _snapshot(bandit, bandit.round & -power, now) if power >= stride(bandit) else None


def describe_timeline(
    experiment: Experiment, snapshots: Iterable[Snapshot], names: Sequence[str]
) -> dict[str, Any]:
    """The snapshots and then the present, for the arms named or else the most played."""
    bandit = experiment.bandit
    positions = experiment.positions_of(names, "#/arm")
    if not positions:
        by_plays = sorted(range(len(bandit.arms)), key=lambda arm: -bandit.arms[arm].usage.plays)
        positions = sorted(by_plays[:DEFAULT_ARMS_SHOWN])
    past = (snapshot for snapshot in snapshots if snapshot.round < bandit.round)
    present = [_snapshot(bandit, bandit.round, experiment.progress.clock)] if bandit.round else []
    points = []
    arms: list[dict[str, Any]] = [
        {"name": experiment.settings.arm_names[arm], "plays": [], "means": []} for arm in positions
    ]
    for snapshot in chain(past, present):
        points.append({"round": snapshot.round, "at": timestamp(snapshot.created_at)})
        for arm, series in zip(positions, arms, strict=True):
            existed = arm < len(snapshot.plays)
            series["plays"].append(snapshot.plays[arm] if existed else 0)
            score = snapshot.means[arm] if existed else None
            series["means"].append(score and bandit.model.sign * score)
    return {"points": points, "arms": arms, "comparison": _comparison(experiment, positions)}


def _comparison(experiment: Experiment, positions: Sequence[int]) -> dict[str, Any]:
    """Worked out from the cells, since the gap between snapshots' means follows the base rate."""
    names, control = experiment.settings.arm_names, experiment.control
    others = [arm for arm in positions if arm != control]
    estimates = assess(experiment).estimates
    found = estimates.versus_over_time(control, others, _COMPARISONS) if others else {}
    return {
        "control": names[control],
        "rounds": list(found),
        "arms": [
            {
                "name": names[arm],
                "versus_control": [describe_difference(each[at]) for each in found.values()],
            }
            for at, arm in enumerate(others)
        ],
    }


def _snapshot(bandit: Bandit, mark: int, now: int) -> Snapshot:
    tallies = [arm.evidence.weighted for arm in bandit.arms]
    plays = [arm.usage.plays for arm in bandit.arms]
    means = [tally.mean if tally.count else None for tally in tallies]
    return Snapshot(mark, bandit.round, now, plays, means)
