"""Answers about metrics and segments."""

from typing import Literal

from service.api.responses.base import Answer, Interval


class VersusControl(Answer):
    difference: float
    """The arm's mean less the control's, over the same periods, and adjusted for any covariate."""
    interval: Interval
    """It holds the truth at every look in 95% of experiments."""
    relative: float | None
    """The difference as a share of the control's mean, if that is positive."""
    relative_interval: Interval | None


class MetricArm(Answer):
    name: str
    mean: float | None
    observations: int
    """The plays, subjects or reports that the mean is over."""
    guardrail: Literal["holds", "breached", "unknown"] | None
    versus_control: VersusControl | None
    """Null for the control, and where nothing can be said yet."""


class MetricReport(Answer):
    name: str
    goal: Literal["maximize", "minimize"] | None
    arms: list[MetricArm]


class Segment(Answer):
    feature: str
    value: bool | int | float | str | None
    """Null where the feature was missing, and for the rest."""
    rest: bool
    """Whether it gathers the values that are too rare to be named."""
    share: float
    metrics: list[MetricReport]
    differs: bool
    """Whether the reward's difference is proved unlike that in the feature's other values."""


class Segments(Answer):
    segments: list[Segment]
