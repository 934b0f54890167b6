"""The report's sections on context, and on a price or budget."""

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


class Alternative(Answer):
    budget: float
    mean: float
    """What a decision would cost. It is above `budget` if no mix is as cheap as that."""
    reward: float
    """What a play is expected to give."""
    shares: dict[str, float]
    """Each arm's plays in a decision."""


class TradeOff(Answer):
    metric: str
    price: float
    """In force now, in units of reward for one of the metric. A budget moves it."""
    mean: float | None
    """For a decision, since the price or budget was set. Unreported costs count as their arms'."""
    budget: float | None
    costs: dict[str, float]
    """What a play of each arm has cost of late."""
    alternatives: list[Alternative]
    """The best mixes for half to twice the budget, or without one, the present spending."""
    text: str
