"""The published model, when the next is due, and which trainer has the right to make it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

from service.core.bandit import Bandit
from service.core.observation import Neighbours, Observation
from service.core.policies.budget import spending_of
from service.core.policies.contextual.predictor import CostModel, Predictor
from service.core.state import BanditState
from service.core.statistics.base import Statistic

SCHEDULE, MODEL, SUMMARY = range(3)
LONGEST_HOLD = 600_000_000
"""Microseconds. A lease that ends later than this was taken by a clock that was wrong."""

_FEWEST_FRESH = 20


@dataclass(slots=True)
class Schedule:
    """`observations` is the bandit's count when the last training began, and `rows` its sample.

    It is `hurried` once some arm has far more observations than the model has seen.
    """

    version: int = 0
    observations: float = 0.0
    rows: int = 0
    hurried: bool = False
    erasures: int = 0
    erasures_trained: int = 0
    holder: str | None = None
    held_until: int = 0
    failures: int = 0
    priced_metric: str | None = None


@dataclass(slots=True)
class Trained:
    """What a training gives, as plain data. Without a `predictor`, the published one stays.

    `plays` and `counts` are each arm's plays and observations when it began.
    """

    round: int
    rows: int
    plays: list[int] = field(default_factory=list)
    counts: list[float] = field(default_factory=list)
    erasures: int = 0
    described_rows: int = 0
    predictor: dict[str, Any] | None = None
    summary: dict[str, Any] | None = None
    priced_metric: str | None = None
    cost_model: dict[str, Any] | None = None
    why_no_trees: str | None = None


class Models(Statistic):
    """Nothing here is counted from the log: a trainer publishes it."""

    name = "contextual-model"
    version = 2

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.schedule = Schedule()
        self.trained: Trained | None = None
        self.summary: dict[str, Any] | None = None

    def predictor(self) -> Predictor | None:
        document = self.trained and self.trained.predictor
        return Predictor.load(document) if document else None

    def cost_model(self) -> CostModel | None:
        document = self.trained and self.trained.cost_model
        return CostModel.load(document) if document else None

    def priced_metric(self) -> str | None:
        spending = spending_of(self.state)
        return spending.terms.metric if spending else None

    def is_due(self) -> bool:
        """After the log has grown by a twenty-fifth, or a twelfth once it is long."""
        schedule, state = self.schedule, self.state
        rows = min(schedule.rows, 2 * state.plays * (state.half_life or schedule.rows))
        step = (rows + max(0, rows - 10_000)) / (250 if schedule.hurried else 25)
        fresh = state.observations - schedule.observations
        return (
            fresh >= max(_FEWEST_FRESH, step)
            or schedule.erasures > schedule.erasures_trained
            or (self.trained is not None and self.priced_metric() != schedule.priced_metric)
        )

    def next_claim(self) -> int | None:
        """From when a trainer may take the lease, or None while no training is due."""
        return self.schedule.held_until if self.is_due() else None

    def claim(self, holder: str, now: int, microseconds: int) -> bool:
        """Takes the lease if a training is due and nobody holds it."""
        schedule = self.schedule
        if not self.is_due() or now < schedule.held_until <= now + LONGEST_HOLD:
            return False
        schedule.holder = holder
        return self.renew(holder, now, microseconds)

    def renew(self, holder: str, now: int, microseconds: int) -> bool:
        if self.schedule.holder != holder:
            return False
        self.schedule.held_until = now + microseconds
        self.changed.add(SCHEDULE)
        return True

    def give_up(self, holder: str, now: int) -> bool:
        """After a failure. The next try waits twice as long each time."""
        wait = min(1_000_000 << min(self.schedule.failures, 20), LONGEST_HOLD // 2)
        held = self.renew(holder, now, wait)
        self.schedule.failures += held
        return held

    def publish(self, trained: Trained) -> None:
        """Serves from that model, if the training made one, and frees the lease."""
        version = self.schedule.version + (trained.predictor is not None)
        erasures, observations = self.schedule.erasures, sum(trained.counts)
        self.schedule = Schedule(
            version, observations, trained.rows, False, erasures, trained.erasures
        )
        self.schedule.priced_metric = trained.priced_metric
        self.changed.add(SCHEDULE)
        if trained.predictor is not None:
            self.summary = trained.summary
            self.trained = replace(trained, summary=None)
            self.changed |= {MODEL, SUMMARY}
            if spending := spending_of(self.state):
                spending.requote()
        if erasures > trained.erasures:
            self._drop_segments()

    def erased(self) -> None:
        """Contexts have left the log. What quotes them goes now, and the rest is trained anew."""
        self._drop_segments()
        if self.trained and not cast(Bandit, self.state).abilities.reads_context:
            # No training will replace the model under another policy.
            self.trained = self.summary = None
            self.schedule = Schedule(self.schedule.version)
            self.changed |= {SCHEDULE, MODEL, SUMMARY}
        elif self.trained or self.schedule.holder:
            self.schedule.erasures += 1
            self.changed.add(SCHEDULE)

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        if self.trained and not self.schedule.hurried:
            known = self.trained.counts[arm] if arm < len(self.trained.counts) else 0
            if self.state.arms[arm].evidence.lifetime.count >= 2 * known + _FEWEST_FRESH:
                self.schedule.hurried = True
                self.changed.add(SCHEDULE)

    def dump(self, part: int) -> Any:
        if part == SUMMARY:
            return self.summary
        held = self.schedule if part == SCHEDULE else self.trained
        return held and asdict(held)

    def load(self, part: int, data: Any) -> None:
        if part == SCHEDULE:
            self.schedule = Schedule(**data)
        elif part == MODEL:
            self.trained = data and Trained(**data)
        else:
            self.summary = data

    def convert(self, earlier: Mapping[str, tuple[int, Mapping[int, Any]]]) -> bool:
        """Version 1 held exact values and unkeyed hashes, and only the best arms' mean."""
        for part, data in earlier.get(self.name, (0, {}))[1].items():
            self.load(part, data)
        if self.trained and (predictor := self.predictor()):
            predictor.conceal(self.state.secret)
            self.trained.predictor = predictor.dump()
        if self.summary:
            gain = self.summary["gain"] or {"arms": []}
            self.summary["arm_means"] = [[arm, gain["fixed"]] for arm in gain["arms"]]
        self.changed |= {SCHEDULE, MODEL, SUMMARY}
        return True

    def _drop_segments(self) -> None:
        if self.summary and self.summary["segments"]:
            self.summary = self.summary | {"segments": []}
            self.changed.add(SUMMARY)
