"""Answers about what was learned."""

from datetime import datetime
from typing import Literal

from service.api.responses.base import Answer, Interval
from service.api.responses.context import ContextReport, TradeOff
from service.api.responses.metrics import MetricReport, VersusControl
from service.experiments.schemas.definition import Status
from service.experiments.schemas.requests import ArmStatus


class Lift(Answer):
    estimate: float | None
    """The reward above the baseline's. Negative where costs are saved."""
    interval: Interval | None
    relative: float | None
    """The estimate as a share of the baseline's reward, if that is positive."""


class Remaining(Answer):
    decisions: int
    seconds: float | None
    """At the recent pace of decisions, if that is known."""


class Verdict(Answer):
    state: Literal["clear", "close", "open"]
    """`clear`: the leaders are the best, wrong at most 5% of the time however often one looks.
    `close`: stopping at the first one loses under `tolerance` of the reward on average, whatever
    the true means. Otherwise `open`."""
    text: str
    remaining: Remaining | None
    """While it is `open`: until a verdict is 80% likely at present rates, if that can be told."""


class Check(Answer):
    name: str
    text: str
    undermines: bool
    """Whether it keeps the verdict `open`."""


class ArmReport(Answer):
    name: str
    status: ArmStatus
    plays: int
    """Issued or imported."""
    observations: int
    """Plays learned from."""
    effective_observations: float
    """What the observations weigh after forgetting."""
    skipped: int
    pending: int
    reward_so_far: float
    """The sum of what was learned and of what has come in windows that are still open."""
    late_reward: float
    """The sum of what came after a window had closed, and was not learned from."""
    mean: float | None
    """The sample mean that the policy uses, weighted if evidence fades."""
    lifetime_mean: float | None
    upper_bound: float | None
    """The most hopeful mean, as Algorithm 1 has it: for costs, the lowest."""
    interval: Interval | None
    """For the stationary mean, at 95%, allowing for correlation and repeated looks."""
    adjusted_mean: float | None
    """Had all arms been played in the same periods, and in the first slot."""
    adjusted_interval: Interval | None
    probability_best: float
    """Of being among the best `plays` arms."""
    current_mean: float | None
    """Under `restless` and `load_aware`: what the arm is expected to give if played now."""
    state_counts: list[int] | None
    transition_counts: list[list[int]] | None
    """Between consecutive observations, in the order of the model's states."""


class Report(Answer):
    key: str
    status: Status
    round: int
    leaders: list[str]
    """The arms to pick if exploring stopped now. Empty until an arm has an observation."""
    verdict: Verdict
    advised_policy: str | None
    """One that brings the verdict sooner, where the present policy starves it."""
    expected_loss: float | None
    """Per round, of stopping on the leaders."""
    total_reward: float
    reward_so_far: float
    """`total_reward`, and what has come in windows that are still open."""
    live_reward: float | None
    """`total_reward` without imported history."""
    over_even_split: Lift | None
    """`live_reward` less what the same plays would have earned, shared evenly among the arms."""
    lift: Lift | None
    """The whole experiment against its holdout, per decision. Not one arm against another."""
    pending: int
    late: int
    ignored: int
    """Rewards and events of those who were not enrolled, or that came after shipping."""
    defaulted: int
    unmatched_events: int
    """Events that no decision of their subject claimed."""
    last_decision_at: datetime | None
    last_reward_at: datetime | None
    next_result_at: datetime | None
    """When the next window closes, if rewards are learned only then."""
    slot_weights: list[float] | None
    """With `slots`: how much each is seen, beside the first."""
    checks: list[Check]
    warnings: list[str]
    """The texts of `checks`."""
    context: ContextReport | None
    """Under the policy `contextual`."""
    trade_off: TradeOff | None
    """Under a price or a budget."""
    metrics: list[MetricReport]
    """The reward, and then each named metric."""
    arms: list[ArmReport]


class Plan(Answer):
    decisions: int
    """By when an even split is `clear` in 80% of experiments."""
    days: float | None
    """Given `per_day`."""


class ArmTransitions(Answer):
    name: str
    adjacent_transition_counts: list[list[int]] | None
    """Between consecutive plays that were both observed."""
    model_transitions: list[list[float]] | None
    """The family's member at the arm's mean."""


class TimelinePoint(Answer):
    round: int
    at: datetime


class TimelineArm(Answer):
    name: str
    plays: list[int]
    """So far, at each point."""
    means: list[float | None]


class ComparedArm(Answer):
    name: str
    versus_control: list[VersusControl | None]
    """The reward's, over the decisions up to each of `rounds`."""


class Comparison(Answer):
    control: str
    rounds: list[int]
    """Up to 24, the last of which is the present. Empty for a Markov model."""
    arms: list[ComparedArm]


class Timeline(Answer):
    points: list[TimelinePoint]
    arms: list[TimelineArm]
    comparison: Comparison
