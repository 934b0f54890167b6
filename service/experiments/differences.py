"""How an experiment's stored statistics differ from those that its log gives."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from service.core.statistics.base import Figures
from service.experiments.experiment import Experiment

_TOLERANCE = 1e-9
_ROUNDING = 1e-14  # Some tens of roundings, each of the sum of all sizes.
_ARM = re.compile(r"^arm (\d+):")


def differences(stored: Experiment, recounted: Experiment, magnitude: float) -> Iterator[str]:
    """`magnitude` is the sum of the sizes of all the values that were added up."""
    names = stored.settings.arm_names
    ours, theirs = _figures(recounted), _figures(stored)
    for name in ours | theirs:
        if not _agree(mine := ours.get(name, ()), other := theirs.get(name, ()), magnitude):
            label = _ARM.sub(lambda arm: f"arm {names[int(arm[1])]!r}:", name)
            yield f"{label}: stored {_show(other)}, but the log gives {_show(mine)}"


def _figures(experiment: Experiment) -> dict[str, Sequence[float]]:
    bandit, progress = experiment.bandit, experiment.progress
    figures: dict[str, Sequence[float]] = {
        "round": [bandit.round],
        "turns": [bandit.turns],
        "faded turns": [bandit.faded_turns],
        "imported": [progress.imported],
        "defaulted": [progress.defaulted],
        **_usage(experiment),
    }
    if experiment.definition.holdout is not None:
        figures["closed plays by group"] = [group.plays for group in progress.groups]
        figures["reward by group"] = [group.reward for group in progress.groups]
    for statistic in bandit.statistics.values():
        if statistic.name in experiment.settings.statistics:
            figures |= statistic.figures()
    return figures


def _usage(experiment: Experiment) -> Figures:
    bandit, figures = experiment.bandit, dict[str, list[float]]()
    for position, arm in enumerate(bandit.arms):
        usage, weight = arm.usage, bandit.weight(arm.usage.faded_as_of)
        own: dict[str, list[float]] = {
            "plays": [usage.plays],
            "missed turns": [usage.missed],
            "ticket": [usage.ticket],
            "faded plays and missed turns": [
                usage.faded_plays * weight,
                usage.faded_missed * weight,
            ],
        }
        figures |= {f"arm {position}: {name}": numbers for name, numbers in own.items()}
    return figures


def _agree(ours: Sequence[float], theirs: Sequence[float], magnitude: float) -> bool:
    """Integers must be equal. Sums of real values round differently in another order, by an
    amount that follows the size of their terms, which may cancel or be taken back.
    """
    if list(ours) == list(theirs):
        return True
    if len(ours) != len(theirs) or all(isinstance(number, int) for number in ours):
        return False
    scale = max(1.0, *map(abs, ours))
    return np.allclose(
        ours, theirs, rtol=_TOLERANCE, atol=_TOLERANCE * scale + _ROUNDING * magnitude
    )


def _show(numbers: Sequence[float]) -> str:
    return ", ".join(map(str, numbers[:16])) + (", …" if len(numbers) > 16 else "") or "nothing"
