"""A stretch of an experiment's log, and what became of each play in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from service.experiments.catalogue import Catalogue
from service.experiments.outcomes import Outcome
from service.experiments.records import DecisionRecord, MetricsRecord, Play, RewardRecord, Tally
from service.experiments.schemas.metrics import REWARD
from service.experiments.windows import Windows


@dataclass(frozen=True, slots=True)
class LogPage:
    """Consecutive decisions, with all that was reported for them. Contexts are JSON, by round."""

    rounds: range  # Those that were read. Some may have been pruned.
    decisions: list[DecisionRecord]
    rewards: dict[Play, RewardRecord]
    late: dict[Play, RewardRecord]
    metrics: dict[Play, MetricsRecord]
    windows: Windows
    contexts: dict[int, str] = field(default_factory=dict)

    def is_open(self, decision: DecisionRecord) -> bool:
        """Whether it has a reward window that is yet to close."""
        return self.windows.is_open(decision.round)

    def tally(self, play: Play, name: str) -> Tally | None:
        """What was reported for the play under a metric's name, or as its reward."""
        if name == REWARD:
            return self.rewards[play].values if play in self.rewards else None
        return self.metrics[play].get(name) if play in self.metrics else None

    def result(self, catalogue: Catalogue, play: Play) -> tuple[str, Outcome | None]:
        """The play's status, and its outcome unless it is pending."""
        if (record := self.rewards.get(play)) is not None:
            return ("skipped" if record.value is None else "reported"), record.outcome
        if catalogue.default_outcome is not None and not self.windows.is_open(play[1]):
            return "defaulted", catalogue.default_outcome
        return "pending", None

    def closed_plays(
        self, catalogue: Catalogue, decision: DecisionRecord
    ) -> Iterator[tuple[int, Outcome]]:
        """The slots whose outcome counts by now. All but skipped ones have been learned."""
        if catalogue.definition.learns_early or not self.is_open(decision):
            for slot, arm in enumerate(decision.arms):
                if (outcome := self.result(catalogue, (arm, decision.round))[1]) is not None:
                    yield slot, outcome
