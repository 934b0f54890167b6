"""The report's section on context."""

from service.api.responses.base import Answer, Interval


class ContextGain(Answer):
    estimate: float
    """For each play, over the best fixed arms. Under `minimize` it is the cost saved."""
    interval: Interval
    best_single_arm: str
    best_fixed_arms: list[str]
    """As many as `plays`, the best first."""
    best_single_mean: float
    """What a play would give if those were always served."""
    policy_mean: float
    """What the policy's recent plays gave."""


class Segment(Answer):
    text: str
    share: float
    """Of recent contexts."""
    arm: str
    arm_share: float
    """Of the segment's contexts, those in which that arm is the best."""
    mean: float
    """What the model expects of that arm in the segment."""
    best_single_mean: float


class FeatureImportance(Answer):
    name: str
    importance: float
    """Its share of what the choices would lose if each feature in turn were shuffled."""


class ContextReport(Answer):
    model_version: int
    """0 before the first model."""
    trained_at_round: int
    rows: int
    matters: bool
    """Choosing by context has been shown to beat the best single arm."""
    text: str
    gain: ContextGain | None
    segments: list[Segment]
    features: list[FeatureImportance]
