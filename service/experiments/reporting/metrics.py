"""Each metric by arm and against the control, for everyone and by segment."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from service.core.analysis.comparison import Difference, Interval, Scale
from service.core.analysis.metrics import GuardrailState, Measured, differs, guardrail_states
from service.core.assessment import Assessment
from service.core.families.base import Floats
from service.core.statistics.cells import Cells, Indices
from service.core.statistics.metrics import MetricTable, SegmentTable
from service.core.statistics.segment_values import PLACES, REST, SegmentValues
from service.core.statistics.subjects import Subjects
from service.experiments.experiment import Experiment
from service.experiments.measuring import Metric
from service.experiments.schemas.metrics import REWARD

_SCALES: dict[str, Scale] = {"bernoulli": "rate", "gaussian": "real", "markov": "real"}
"""By the reward's family. The others' values are amounts."""

View = dict[str, Any]


class Scorecard:
    """Each part is worked out when it is first read."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._measures = experiment, experiment.measures
        self._metrics = self._measures.metrics if self._measures else []
        self._names, self._control = experiment.settings.arm_names, experiment.control
        self._others = [arm for arm in range(len(self._names)) if arm != self._control]

    @cached_property
    def guardrails(self) -> dict[str, dict[int, GuardrailState]]:
        """By metric and arm. The control has none."""
        guarded = [metric for metric in self._metrics if metric.spec.guardrail is not None]
        # A random split cannot shift in step with a sudden harm, so that is believed at once.
        allow_steps = not self._experiment.bandit.abilities.propensities
        states = {}
        for metric in guarded:
            margin, sign = metric.spec.guardrail or 0.0, 1 if metric.spec.goal == "maximize" else -1
            found = guardrail_states(
                self._everyone[metric.name],
                *(self._control, self._others, margin, sign, len(guarded), allow_steps),
            )
            states[metric.name] = dict(zip(self._others, found, strict=True))
            # The test holds at every look, so a breach stands though later events blur it.
            for arm, (name, control, allowed, _) in self._experiment.settings.retired_for.items():
                if (name, control) == (metric.name, self._control) and allowed >= margin:
                    states[metric.name][arm] = "breached"
        return states

    def arms_whose_guardrails(self, state: GuardrailState) -> dict[int, list[str]]:
        """The arms with guardrails in that state, each with the metrics' names."""
        found = defaultdict(list)
        for name, by_arm in self.guardrails.items():
            for arm in (arm for arm, its_state in by_arm.items() if its_state == state):
                found[arm].append(name)
        return dict(found)

    def adjusted_reward(self) -> Cells | None:
        """The reward's cells less what the covariate explains, once that can be told."""
        if self._measures is None or self._measures.reward_covariate is None:
            return None
        cells, _ = self._experiment.bandit.statistic(MetricTable).read(REWARD)
        reward = self._measured(cells, None)
        return reward.compared if reward.is_adjusted else None

    def describe(self, assessment: Assessment) -> list[View]:
        """The report's `metrics`."""
        bandit = self._experiment.bandit
        counts = [round(arm.evidence.lifetime.count) for arm in bandit.arms]
        means = [
            bandit.model.sign * arm.evidence.weighted.mean + 0.0 if count else None
            for arm, count in zip(bandit.arms, counts, strict=True)
        ]
        versus = assessment.versus(self._control)
        reward = self._entry(None, means, counts, [versus[arm] for arm in self._others])
        others = (self._compared(metric, self._everyone[metric.name]) for metric in self._metrics)
        return [reward, *others]

    def describe_segments(self) -> View:
        features = self._measures.features if self._measures else ()
        if not features:
            return {"segments": []}
        bandit = self._experiment.bandit
        table, values = bandit.statistic(SegmentTable), bandit.statistic(SegmentValues)
        tables = [(metric, *_read(table, metric)) for metric in (None, *self._metrics)]
        named = [values.named(number) for number in range(len(features))]
        count = sum(len(names) + 1 for names in named)
        return {
            "segments": [
                {"feature": feature, **segment}
                for number, feature in enumerate(features)
                for segment in self._segments(tables, number, named[number], count)
            ]
        }

    def _segments(
        self,
        tables: list[tuple[Metric | None, Cells, Indices]],
        feature: int,
        names: dict[int, Any],
        segments: int,
    ) -> Iterator[View]:
        """One feature's common values, the largest first, and then the rest."""
        split = []
        for metric, cells, groups in tables:
            is_own = groups // PLACES == feature
            places = groups[is_own] % PLACES
            places[~np.isin(places, list(names))] = REST
            split.append((metric, self._measured(cells.select(is_own), metric), places))
        # A metric has counted the units whose windows are still open, and the reward has not.
        sizes = max(
            (np.bincount(places, each.cells.count, PLACES) for _, each, places in split), key=np.sum
        )
        _, reward, reward_places = split[0]
        for place in sorted(np.flatnonzero(sizes).tolist(), key=lambda p: (p == REST, -sizes[p])):
            yield {
                "value": names.get(place),
                "rest": place == REST,
                "share": float(sizes[place] / sizes.sum()),
                "metrics": [
                    self._compared(metric, each.within(places == place), is_segment=True)
                    for metric, each, places in split
                ],
                "differs": differs(
                    reward, reward_places, place, self._control, self._others, segments
                ),
            }

    @cached_property
    def _everyone(self) -> dict[str, Measured]:
        table = self._experiment.bandit.statistic(MetricTable)
        return {each.name: self._measured(_read(table, each)[0], each) for each in self._metrics}

    def _measured(self, cells: Cells, metric: Metric | None) -> Measured:
        """Without a metric, the reward's."""
        assert self._measures is not None
        if metric is None:
            scale = _SCALES.get(self._experiment.definition.model.family, "amount")
            reward = Measured(cells, scale, None, self._assessment.dependence)
            has_covariate = self._measures.reward_covariate is not None
            return replace(reward, x="covariate") if has_covariate else reward
        measured = Measured(cells, metric.spec.kind.scale, None, self._dependence)
        if metric.spec.per == "report":
            return replace(measured, x="reports")
        has_covariate = metric.covariate is not None and not metric.spec.is_priced
        return replace(measured, x="covariate") if has_covariate else measured

    @cached_property
    def _assessment(self) -> Assessment:
        return Assessment(self._experiment.bandit)

    @cached_property
    def _dependence(self) -> Floats:
        """A metric is taken to be as streaky as the reward. Where a subject keeps its arm over
        many counted visits, its values are taken to be wholly alike."""
        definition, factors = self._experiment.definition, self._assessment.dependence.copy()
        if definition.sticky_seconds and definition.unit == "decision":
            bandit = self._experiment.bandit
            for arm, clusters in bandit.statistic(Subjects).now().items():
                plays = bandit.effective_observations(bandit.arms[arm])
                factors[arm] = max(factors[arm], 1 + 2 * clusters.pairs / max(plays, 1.0))
        return factors

    def _compared(
        self, metric: Metric | None, measured: Measured, is_segment: bool = False
    ) -> View:
        arms = len(self._names)
        versus = measured.versus(self._control, self._others)
        states = self.guardrails.get(metric.name) if metric and not is_segment else None
        return self._entry(
            metric, measured.means(arms), measured.observations(arms), versus, states
        )

    def _entry(
        self,
        metric: Metric | None,
        means: Sequence[float | None],
        counts: Sequence[int],
        differences: Sequence[Difference],
        states: dict[int, GuardrailState] | None = None,
    ) -> View:
        versus = dict(zip(self._others, map(describe_difference, differences), strict=True))
        return {
            "name": metric.name if metric else REWARD,
            "goal": metric.spec.goal if metric else self._experiment.definition.goal,
            "arms": [
                {
                    "name": name,
                    "mean": means[arm],
                    "observations": counts[arm],
                    "guardrail": (states or {}).get(arm),
                    "versus_control": versus.get(arm),
                }
                for arm, name in enumerate(self._names)
            ],
        }


def _read(table: MetricTable, metric: Metric | None) -> tuple[Cells, Indices]:
    """A cost that is not reported yet is unknown, where any other silent metric is 0."""
    return table.read(metric.name, metric.spec.is_priced) if metric else table.read(REWARD)


def describe_difference(difference: Difference) -> View | None:
    if difference.estimate is None or (interval := _if_bounded(difference.interval)) is None:
        return None
    has_ratio = difference.relative is not None
    return {
        "difference": difference.estimate,
        "interval": interval,
        "relative": difference.relative,
        "relative_interval": _if_bounded(difference.relative_interval) if has_ratio else None,
    }


def _if_bounded(interval: Interval) -> list[float] | None:
    return list(interval) if math.isfinite(interval[1] - interval[0]) else None
