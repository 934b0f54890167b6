"""Counting plays and their named values into the sums of metrics and segments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from service.core.bandit import Bandit
from service.core.decision import Context
from service.core.policies.budget import Spending, Terms, set_terms
from service.core.statistics.cells import ratio
from service.core.statistics.metrics import Cell, MetricTable, SegmentTable, Unit, add_unit
from service.core.statistics.segment_values import PLACES, REST, SegmentValues
from service.experiments.records import DecisionRecord, Subject, Tally, unpack_arms
from service.experiments.schemas.metrics import REWARD, MetricSpec
from service.experiments.settings import Settings

_LONGEST_VALUE = 200  # Of a segment feature.
_LARGEST_COVARIATE = 1e15

Traits = list[float | None]
"""What a decision keeps of its context: its place in each segment feature, then its covariates."""


@dataclass(frozen=True, slots=True)
class Metric:
    name: str
    spec: MetricSpec
    since: int  # It counts the decisions after this round.
    covariate: int | None  # A position in `Traits`.

    def unit(self, tally: Tally | None, traits: Traits) -> Unit:
        """What a play with those values counts as."""
        spec = self.spec
        if spec.per == "report":
            if tally is None:
                return None, 0.0
            most = tally.reported if spec.cap is None else spec.cap * tally.reports
            return min(tally.reported, most), tally.reports
        y = None if tally is None else self.value(tally)
        return y, None if self.covariate is None else traits[self.covariate]

    def value(self, tally: Tally) -> float:
        value = self.spec.kind.value(tally.reported, tally.refunded)
        return value if self.spec.cap is None else min(value, self.spec.cap)


class Measures:
    """An experiment's metrics, segments and covariates. Most experiments have none."""

    def __init__(self, settings: Settings, bandit: Bandit) -> None:
        definition, rounds = settings.definition, settings.metric_rounds
        specs = definition.metrics or {}
        self.features: Sequence[str] = definition.segments or ()
        # In the order of their coming, so that a stored decision's traits keep their meaning.
        oldest_first = sorted(specs, key=lambda name: (rounds.get(name, 0), name))
        named = [definition.covariate, *(specs[name].covariate for name in oldest_first)]
        self._covariates = list(dict.fromkeys(filter(None, named)))
        self.reward_covariate = self._position(definition.covariate)
        self.metrics = [
            Metric(name, spec, rounds.get(name, 0), self._position(spec.covariate or named[0]))
            for name, spec in specs.items()
        ]
        self._readers: defaultdict[str, list[Metric]] = defaultdict(list)
        for metric in self.metrics:
            self._readers[metric.spec.source or metric.name].append(metric)
        self.names = set(self._readers)
        self._bandit = bandit
        self._everyone = bandit.statistic(MetricTable)
        if self.features:
            self._segments = bandit.statistic(SegmentTable)
            self._values = bandit.statistic(SegmentValues)

    @classmethod
    def of(cls, settings: Settings, bandit: Bandit) -> "Measures | None":
        definition = settings.definition
        has_any = definition.metrics or definition.segments or definition.covariate
        return cls(settings, bandit) if has_any else None

    def apply_price(self) -> None:
        """Tells the policy of the price or budget, with what the metric has shown so far."""
        metric = next((metric for metric in self.metrics if metric.spec.is_priced), None)
        if metric is None:
            return set_terms(self._bandit, None)
        spec, arms = metric.spec, len(self._bandit.arms)
        cells, _ = self._everyone.read(metric.name, answered_only=True)
        counts = cells.by_arm(cells.count, arms)
        means = ratio(cells.by_arm(cells.total, arms), counts)
        terms = Terms(metric.name, spec.price or 0.0, spec.budget, spec.source)
        return set_terms(self._bandit, terms, [*zip(counts.tolist(), means.tolist(), strict=True)])

    def is_public(self, name: str) -> bool:
        """Whether a public key may report values under that name."""
        return all(metric.spec.is_open_to_public for metric in self._readers.get(name, ()))

    def enrol(
        self, decision: DecisionRecord, context: Context | None, subject: Subject | None
    ) -> None:
        """Gives a new decision its traits, and counts it. A subject keeps its first traits."""
        if self.features or self._covariates:
            known = (subject and subject.traits) or []
            if len(known) < len(self.features) + len(self._covariates):
                who = decision.subject or str(decision.round)
                known = known + self._traits(context or {}, who)[len(known) :]
            decision.traits = known
            if subject is not None:
                subject.traits = known
        self.count(decision)

    def count(self, decision: DecisionRecord) -> None:
        """Counts its plays in every metric, as silent so far."""
        traits = decision.traits or []
        units = [
            (metric.name, metric.unit(None, traits))
            for metric in self.metrics
            if decision.round > metric.since
        ]
        for slot in range(len(decision.arms) if units else 0):
            for cell in self._cells(decision, slot):
                for name, unit in units:
                    add_unit(cell[name], unit)

    def change(
        self,
        decision: DecisionRecord,
        slot: int,
        name: str,
        before: Tally | None,
        after: Tally | None,
    ) -> None:
        """One play's values under a name have changed."""
        traits = decision.traits or []
        for metric in self._readers.get(name, ()):
            if decision.round <= metric.since:
                continue
            old, new = metric.unit(before, traits), metric.unit(after, traits)
            if old != new:
                for cell in self._cells(decision, slot):
                    add_unit(cell[metric.name], old, -1)
                    add_unit(cell[metric.name], new)
            if metric.spec.is_priced:
                self._bandit.statistic(Spending).hear(
                    decision.arms[slot], decision.round, old[0], new[0], imported=False
                )

    def learn(self, decision: DecisionRecord, slot: int, score: float) -> None:
        """The bandit has its own sums of rewards. These add the covariate and the segments."""
        position = self.reward_covariate
        if self.features or position is not None:
            x = None if position is None else (decision.traits or [])[position]
            for cell in self._cells(decision, slot):
                add_unit(cell[REWARD], (self._bandit.model.sign * score, x))

    def remember(self, arm: int, values: Mapping[str, float]) -> None:
        """Imported history teaches what an arm costs. It was not randomised, so no more."""
        for name, value in values.items():
            for metric in self._readers.get(name, ()):
                if metric.spec.is_priced:
                    cost = metric.value(Tally(1, value))
                    spending = self._bandit.statistic(Spending)
                    spending.hear(arm, self._bandit.round, None, cost, imported=True)

    def _position(self, covariate: str | None) -> int | None:
        return None if covariate is None else len(self.features) + self._covariates.index(covariate)

    def _traits(self, context: Context, subject: str) -> Traits:
        traits: Traits = []
        for number, feature in enumerate(self.features):
            value = context.get(feature)
            if isinstance(value, float) and value.is_integer():
                value = int(value)
            if isinstance(value, str | int | float | None) and len(str(value)) <= _LONGEST_VALUE:
                traits.append(self._values.place(number, value, subject))
            else:
                traits.append(REST)
        return traits + [_rounded(context.get(name)) for name in self._covariates]

    def _cells(self, decision: DecisionRecord, slot: int) -> list[Cell]:
        excluded = unpack_arms(decision.excluded)
        play = decision.round, decision.arms[slot], slot if self._bandit.model.slots else 0
        cells = self._everyone.cells_to_change(*play, excluded, (0,))
        if self.features:
            places = zip(range(len(self.features)), decision.traits or (), strict=False)
            groups = [number * PLACES + int(place or REST) for number, place in places]
            cells += self._segments.cells_to_change(*play, excluded, groups)
        return cells


def _rounded(covariate: Any) -> float | None:
    """Four digits serve the adjustment as well as all, and outlive /forget without identifying."""
    if isinstance(covariate, int | float) and abs(covariate) <= _LARGEST_COVARIATE:
        return float(f"{covariate:.4g}")
    return None
