"""All that the analysis reads: a copy of a bandit's sums, and the settings around it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from service.core.families.base import Floats
from service.core.model import Model
from service.core.policies.base import Abilities
from service.core.statistics.breaks import Break
from service.core.statistics.cells import Cells, Mask
from service.core.statistics.extremes import Extreme
from service.core.statistics.lateness import Late
from service.core.statistics.reporting import ArmReporting
from service.core.statistics.sample_counts import Mismatch
from service.core.statistics.subjects import Clusters

DEFAULT_TOLERANCE = 0.01

Scores = list[float | None]
"""By arm, and None where nothing is known."""


def filled(scores: Scores | None, others: Floats) -> Floats:
    """Those scores, and the others where they are not known."""
    if scores is None:
        return others
    return np.where([score is None for score in scores], others, np.array(scores, dtype=float))


@dataclass(frozen=True)
class Tallies:
    """Each arm's plain figures, in scores.

    With forgetting, `counts` and `means` are faded, and a count may be 0 where `observations` is
    not. `turns` are the policy's rounds in which the arm was available. An arm `is_well_played` if
    it was played in the paper's share δ of them.
    """

    active: Mask
    plays: Floats
    turns: Floats
    is_well_played: Mask
    skipped: Floats
    observations: Floats
    totals: Floats
    counts: Floats
    means: Floats


@dataclass(frozen=True)
class Chains:
    """Each arm's faded visits to states and moves between them. `rewards` is by state.

    `transitions` join consecutive observations, and `adjacent` only consecutive plays.
    `streak_factors` are estimated from them if the dynamics are learned, and are otherwise 1.
    """

    rewards: Floats
    state_counts: Floats
    transitions: Floats
    adjacent: Floats
    streak_factors: Floats


@dataclass(frozen=True)
class PolicyView:
    """What the policy says of the arms. `standing` ranks them, if their adjusted means do not.

    `penalties` are what a price or a budget takes off each score.
    """

    abilities: Abilities
    has_shares: bool
    current: Scores | None
    long_run: Scores | None
    standing: Scores | None
    penalties: Floats
    down: Sequence[int]
    context_matters: bool


@dataclass(frozen=True)
class Sums:
    """A bandit at one moment. Rewards are scores, and mappings are by arm.

    `suspected` is a leader's fall that its rivals have yet to confirm, and `confirmed` the latest
    that they did. The periods that began before `stale_before` no longer describe the arms.
    `returns` holds, for each subject, how often it came back to the arms that it was promised.
    """

    model: Model
    plays: int
    round: int
    half_life: float | None
    arms: Tallies
    chains: Chains
    cells: Cells
    policy: PolicyView
    reporting: Sequence[ArmReporting]
    imports: Mapping[int, tuple[int, float]]
    reported_failures: float
    lateness: Mapping[int, Late]
    clusters: Mapping[int, Clusters]
    returns: Cells
    extremes: Mapping[int, Sequence[Extreme]]
    mismatch: Mismatch | None
    suspected: Break | None
    confirmed: Break | None
    stale_before: int


@dataclass(frozen=True, slots=True)
class Finding:
    """One check's result. While it `undermines` the verdict, that stays `open`."""

    name: str
    text: str
    undermines: bool = False


@dataclass(frozen=True, slots=True)
class Setting:
    """What the analysis needs to know of the experiment around a bandit."""

    arm_names: Sequence[str] = ()
    tolerance: float = DEFAULT_TOLERANCE
    """The share of the reward that stopping at `close` may lose."""
    frozen: Sequence[int] = ()
    """The order in which arms are served, if the experiment has stopped exploring."""
    window: float | None = None
    """In seconds."""
    default_score: float = 0.0
    """What a play earns if its window closes with no answer."""
    counts_subjects: bool = False
    """Whether an observation is a subject."""
    most_visits: int = 0
    """If so, the most times that any one subject has come back."""
    breached: Mapping[int, Sequence[str]] = field(default_factory=dict)
    unproved: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """By arm, the metrics whose guardrails it has broken, and those that are still unknown."""
    cells: Cells | None = None
    """To compare arms on in place of the reward's, as after CUPED. In the user's units."""
    findings: Sequence[Finding] = ()
    """From checks that need more than the sums."""
    now: int = 0
    name_decision: Callable[[int, int], str] = lambda round_, at: str(round_)
    """Takes a round and the time of its decision."""
