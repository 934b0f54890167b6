"""An experiment's verdict and checks in brief, for the list, the metrics and the webhook."""

from dataclasses import asdict, dataclass, field
from typing import Any

from service.experiments.experiment import Experiment
from service.experiments.records import timestamp
from service.experiments.reporting.metrics import Scorecard
from service.experiments.reporting.report import assess, leader_names

# They rule out a single winner for good, but say only that a router is doing its job.
_AS_INTENDED = {"context-matters", "cost-matters"}


@dataclass(frozen=True, slots=True)
class Summary:
    """The defaults are those of an experiment that nothing is known of yet."""

    state: str = "open"
    text: str = ""
    leaders: list[str] = field(default_factory=list)
    checks: list[dict[str, Any]] = field(default_factory=list)
    breaches: dict[str, list[str]] = field(default_factory=dict)  # By arm, the metrics.

    @property
    def is_alarming(self) -> bool:
        undermining = {check["name"] for check in self.checks if check["undermines"]}
        return bool(self.breaches or undermining - _AS_INTENDED)

    @property
    def check_names(self) -> list[str]:
        return sorted({check["name"] for check in self.checks})

    @property
    def _facts(self) -> tuple[Any, ...]:
        return self.state, self.check_names, self.breaches

    def is_news_after(self, earlier: "Summary") -> bool:
        """Texts move with every reward, and so do the leaders while the verdict is open."""
        if self._facts != earlier._facts:
            return True
        return self.state != "open" and set(self.leaders) != set(earlier.leaders)


def summarise(experiment: Experiment, now: int, scorecard: Scorecard) -> Summary:
    assessment = assess(experiment, now, scorecard)
    breached = scorecard.arms_whose_guardrails("breached")
    return Summary(
        assessment.verdict.state,
        assessment.verdict.text,
        leader_names(assessment),
        [asdict(finding) for finding in assessment.findings],
        {experiment.settings.arm_names[arm]: sorted(names) for arm, names in breached.items()},
    )


def describe_news(
    experiment: Experiment, summary: Summary, earlier: Summary, now: int
) -> dict[str, Any]:
    settings = experiment.settings
    return {
        "type": "experiment.changed",
        "timestamp": timestamp(now),
        "data": {
            "key": experiment.definition.key,
            "status": settings.status,
            "round": experiment.bandit.round,
            "verdict": {"state": summary.state, "text": summary.text},
            "leaders": summary.leaders,
            "checks": summary.checks,
            "breaches": summary.breaches,
            "retired": [settings.arm_names[arm] for arm in sorted(settings.retired)],
            "before": {
                "verdict": earlier.state,
                "leaders": earlier.leaders,
                "checks": earlier.check_names,
            },
        },
    }
