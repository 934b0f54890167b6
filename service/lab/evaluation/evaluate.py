"""Estimates what other policies would have earned, from a log with propensities."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from service.core.policies.contextual.sample import Floats, Ints, Sample, rows_by_arm
from service.lab.errors import BadInput
from service.lab.evaluation.cross_fitting import Predictions, cross_fit
from service.lab.evaluation.estimates import Estimate, Overlap, estimate
from service.lab.evaluation.logged_plays import Split, read_logged_plays
from service.lab.logs.plays import Layout

_ARM = "arm:"
_LEAST_PROPENSITY = 1e-100  # So that sums of weights stay finite.


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found. Index it by a target for that target's estimate."""

    rows: int
    results: list[Estimate]
    warnings: list[str]

    def __getitem__(self, target: str) -> Estimate:
        return {result.target: result for result in self.results}[target]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def evaluate(
    log: Path | str,
    targets: Sequence[str] | None = None,
    *,
    arm_column: str = "arm",
    value_column: str = "value",
    propensity_column: str = "propensity",
    slot_column: str | None = None,
    context_columns: Sequence[str] = (),
    minimize: bool = False,
    split: Split | None = None,
    ignored_columns: Sequence[str] = (),
) -> Evaluation:
    """A target is `logged`, `uniform`, `arm:NAME` or `contextual`; all by default.

    `minimize` makes the `contextual` target seek low values. `split` stands in for propensities
    in the log of a plain A/B test. Raises `BadInput`.
    """
    context = [context_columns] if isinstance(context_columns, str) else context_columns
    layout = Layout(
        arm_column, value_column, ignored_columns=ignored_columns, context_columns=context
    )
    read = read_logged_plays(Path(log), layout, propensity_column, slot_column, split)
    known = ["logged", "uniform", "contextual", *(_ARM + arm for arm in read.arms)]
    wanted = list(dict.fromkeys([targets] if isinstance(targets, str) else targets or known))
    for target in set(wanted).difference(known):
        shown = ", ".join(known[:13]) + ", …" * (len(known) > 13)
        raise BadInput(f"{log}: there is no target {target!r}; choose from {shown}")

    plays, warnings = read.plays, read.warnings
    if wanted != ["logged"] and (unknown := np.isnan(plays.propensities)).any():
        if unknown.all():
            raise BadInput(
                f"{log} has no propensities, and without each arm's chance of being played it "
                "cannot say what another policy would have earned. Name their column with "
                "--propensity-column; or give a plain A/B test's shares with --split, as in "
                '--split even; or run the experiment with "propensities": true'
            )
        warnings.append(f"{log}: left out {unknown.sum():,} rows that have no propensity")
        plays = plays.take(np.flatnonzero(~unknown))
    if read.has_slots:
        warnings.append(
            f"{log}: each row counts alone, so arm:NAME and contextual are what a slot would earn "
            "on average if that arm were put in it, whatever the other slots held"
        )
    estimator = Estimator(plays, read.arms, minimize)
    return Evaluation(len(plays), [estimator.estimate(target) for target in wanted], warnings)


class Estimator:
    def __init__(self, plays: Sample, arms: Sequence[str], minimize: bool = False) -> None:
        self._plays, self._minimize = plays, minimize
        self._positions = {_ARM + arm: position for position, arm in enumerate(arms)}
        self._rows_of = rows_by_arm(plays.arms)
        self._inverses = 1 / np.maximum(plays.propensities, _LEAST_PROPENSITY)
        are_clicks = np.isin(plays.scores, (0, 1)).all()
        extremes = float(plays.scores.min()), float(plays.scores.max())
        self._range = (0.0, 1.0) if are_clicks else extremes

    def estimate(self, target: str) -> Estimate:
        return estimate(target, self._overlap(target), *self._range)

    @cached_property
    def model(self) -> Predictions:
        return cross_fit(self._plays, len(self._positions), self._minimize)

    def _overlap(self, target: str) -> Overlap:
        values, count = self._plays.scores, len(self._plays)
        if target == "logged":
            return Overlap(count, np.ones(count), values, values, np.zeros(count), 0.0, 0.0)
        model = self.model
        if target == "uniform":
            chance, spread = 1 / len(self._positions), float(model.uniform.var())
            return self._in(np.arange(count), chance, model.uniform, model.uniform.mean(), spread)
        if target == "contextual":
            rows = np.flatnonzero(model.best_arms == self._plays.arms)
            return self._in(rows, 1.0, model.best, model.best.mean(), float(model.best.var()))
        arm = self._positions[target]
        mean = model.sums[arm] / count
        spread = max(model.squares[arm] / count - mean**2, 0.0)
        return self._in(self._rows_of.get(arm, np.arange(0)), 1.0, model.logged, mean, spread)

    def _in(self, rows: Ints, chance: float, expected: Floats, mean: Any, spread: float) -> Overlap:
        values, weights = self._plays.scores[rows], chance * self._inverses[rows]
        residuals = values - self.model.logged[rows]
        return Overlap(
            len(self._plays), weights, values, residuals, expected[rows], float(mean), spread
        )
