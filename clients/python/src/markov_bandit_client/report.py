"""The report's fields, as plain dictionaries: a newer server may add more."""

from typing import Literal, NotRequired, TypedDict

Status = Literal["running", "paused", "frozen", "shipped"]


class ArmReport(TypedDict):
    name: str
    status: Literal["active", "retired"]
    plays: int
    observations: int
    effective_observations: float
    skipped: int
    pending: int
    reward_so_far: float
    late_reward: float
    mean: float | None
    lifetime_mean: float | None
    upper_bound: float | None
    interval: list[float] | None
    adjusted_mean: float | None
    adjusted_interval: list[float] | None
    probability_best: float | None
    current_mean: NotRequired[float | None]
    state_counts: NotRequired[list[int] | None]
    transition_counts: NotRequired[list[list[int]] | None]


class Lift(TypedDict):
    estimate: float | None
    interval: list[float] | None
    relative: float | None


class Remaining(TypedDict):
    decisions: int
    seconds: float | None


class Verdict(TypedDict):
    state: Literal["clear", "close", "open"]
    text: str
    remaining: Remaining | None


class Difference(TypedDict):
    difference: float
    interval: list[float]
    relative: float | None
    relative_interval: list[float] | None


class MetricArm(TypedDict):
    name: str
    mean: float | None
    observations: int
    guardrail: Literal["holds", "breached", "unknown"] | None
    versus_control: Difference | None


class MetricReport(TypedDict):
    name: str
    goal: Literal["maximize", "minimize"] | None
    arms: list[MetricArm]


class SegmentReport(TypedDict):
    feature: str
    value: bool | float | str | None
    rest: bool
    share: float
    metrics: list[MetricReport]
    differs: bool


class Alternative(TypedDict):
    budget: float
    mean: float
    reward: float
    shares: dict[str, float]


class TradeOff(TypedDict):
    metric: str
    price: float
    mean: float | None
    budget: float | None
    costs: dict[str, float]
    alternatives: list[Alternative]
    text: str


class Check(TypedDict):
    name: str
    text: str
    undermines: bool


class ContextGain(TypedDict):
    estimate: float
    interval: list[float]
    best_single_arm: str
    best_fixed_arms: list[str]
    best_single_mean: float
    policy_mean: float


class ContextSegment(TypedDict):
    text: str
    share: float
    arm: str
    arm_share: float
    mean: float
    best_single_mean: float


class FeatureImportance(TypedDict):
    name: str
    importance: float


class ContextReport(TypedDict):
    model_version: int
    trained_at_round: int
    rows: int
    matters: bool
    text: str
    gain: ContextGain | None
    segments: list[ContextSegment]
    features: list[FeatureImportance]


class Report(TypedDict):
    key: str
    status: Status
    round: int
    leaders: list[str]
    expected_loss: float | None
    total_reward: float
    reward_so_far: float
    live_reward: float | None
    over_even_split: Lift | None
    pending: int
    late: int
    ignored: int
    defaulted: int
    lift: Lift | None
    verdict: Verdict
    checks: list[Check]
    warnings: list[str]
    unmatched_events: int
    last_decision_at: str | None
    last_reward_at: str | None
    next_result_at: str | None
    advised_policy: str | None
    slot_weights: NotRequired[list[float] | None]
    context: ContextReport | None
    metrics: list[MetricReport]
    trade_off: TradeOff | None
    arms: list[ArmReport]
