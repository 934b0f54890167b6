"""What periods, exclusions, slots, spread and streaks did to each arm's rewards.

This is the one model of them, which the report and the policies read with their own `Priors`.
A mean is an arm's effect plus its block's, times its slot's weight. A block is a period with one
set of allowed arms. Arms are compared where they share blocks, directly or through other arms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from service.core.arm import RewardStats
from service.core.families.base import Floats
from service.core.model import Model
from service.core.statistics.cells import Cells, Indices, Mask, ratio, sum_by

TINY = 1e-100

_STRETCHES = (2, 8, 32)  # The base rate is tested over the rounds divided in each of these ways.
_FEWEST_REWARDS = 15  # Other than 0, in a stretch, for the chi-squared law to hold.
_EVIDENT_CHANCE = 1e-5
_NOTABLE_MOVE = 0.03  # As a share of a reward's standard deviation or mean, whichever is less.
_RECENT_SHARE = 1 / 8
_LEAST_LEVEL = 0.1  # No base rate is taken to be below this share of the overall one.
_LEAST_RIDGE = 1e-9  # As a share of a column's observations. Keeps the matrix invertible.
_SLOT_STEPS = 5
_SUSPECTED_AT, _EVIDENT_AT = 2.5, 4.5  # Streaks, in standard errors.
_NOTABLE_CORRELATION = 0.1
_LONGEST_STREAK = 1e4
_MOST_SAY = np.array(2.0)  # An array, since numpy would convert a plain float on every call.
_LEAK = 1e-9


@dataclass(frozen=True)
class Priors:
    """What is assumed until the data say otherwise."""

    base_rate_chance: float = 0.01
    """Blocks are taken to be alike, unless the base rate moved more than has this chance."""
    across_blocks: float = 1.0
    """Made-up observations, or events where those are rare, that draw all blocks to one level.
    So arms that never met are compared, but never with confidence."""
    slots: float = 1.0
    """The precision of the belief that slot s has a log weight near that of 1/√s."""
    spread: float = 10.0
    """How many of an arm's own rewards the spread of all arms counts as."""


DEFAULT_PRIORS = Priors()


@dataclass(frozen=True, slots=True)
class Movement:
    """The lowest and the highest score of a stretch of rounds, had the arms' mix not changed."""

    lowest: float
    highest: float


@dataclass(frozen=True, slots=True)
class TwoWay:
    """Least squares for a table in which a value is its arm's effect plus its column's.

    Not knowing the columns' effects adds `left @ right.T` to the covariance of the arms'.
    """

    arms: Floats
    columns: Floats
    counts: Floats
    left: Floats
    right: Floats

    @classmethod
    def fit(cls, counts: Floats, totals: Floats, ridge: float) -> "TwoWay":
        """Both tables are arms by columns. Each column has `ridge` made-up observations of 0."""
        ridge = max(ridge, _LEAST_RIDGE * (float(counts.sum()) / counts.shape[1] + 1))
        # The millionth gives an arm with no observation an effect of 0.
        by_arm, by_column = counts.sum(axis=1) + 1e-6, counts.sum(axis=0) + ridge
        arm_totals, column_totals = totals.sum(axis=1), totals.sum(axis=0)
        # Only the table's shorter side needs a matrix inverted.
        if len(by_arm) <= len(by_column):
            shares = counts / by_column
            covariance = np.linalg.inv(np.diag(by_arm) - shares @ counts.T)
            arms = covariance @ (arm_totals - shares @ column_totals)
            columns = (column_totals - arms @ counts) / by_column
            return cls(arms, columns, by_arm, covariance - np.diag(1 / by_arm), np.eye(len(arms)))
        shares = counts / by_arm[:, None]
        covariance = np.linalg.inv(np.diag(by_column) - counts.T @ shares)
        columns = covariance @ (column_totals - arm_totals @ shares)
        arms = (arm_totals - counts @ columns) / by_arm
        return cls(arms, columns, by_arm, shares @ covariance, shares)

    def added_variance(self, rivals: Indices) -> Floats:
        """What the columns add to the variance of each arm's gap to its rival.

        The unit is the variance of the arm's own mean. It is 0 if the two were played alike.
        """
        gaps = (self.left - self.left[rivals]) * (self.right - self.right[rivals])
        return np.asarray(np.maximum(gaps.sum(axis=1), 0.0) * self.counts)


class Effects:
    """The model fitted to the cells of some scores, as far as it is asked for.

    Arrays have one entry an arm. `means` and `movement` are scores, and other sums are in the
    user's units. An exposure is a count of plays, each times its slot's weight. If `staggered`,
    arms came or went, which can hide a move of the base rate, so blocks are not taken to be alike.
    """

    def __init__(
        self,
        model: Model,
        cells: Cells,
        arms: int,
        plays: int,
        priors: Priors = DEFAULT_PRIORS,
        staggered: bool = False,
        active: Mask | bool = True,
    ) -> None:
        self.model, self.cells, self._arms, self._plays = model, cells, arms, plays
        self._priors, self._staggered, self._active = priors, staggered, active
        self._count, self._total = cells.count * cells.weight, cells.total * cells.weight
        self._total *= model.sign
        self._scatter = cells.scatter * cells.weight
        self.counts, self.totals = self._by_arm(self._count), self._by_arm(self._total)
        self._slot_fit: TwoWay | None = None
        self.slot_weights = np.ones(1)
        """The heaviest is 1."""
        if model.slots == "learn":
            self._learn_slot_weights()
        elif model.slots:
            self.slot_weights = np.array(model.slots) / max(model.slots)
        self._exposure = self._count * self.slot_weights[cells.slot]
        self.exposures = self._by_arm(self._exposure)
        self.seen = (self.exposures + TINY) / (self.counts + TINY)
        """The mean weight of the slots that each arm was in."""
        self._level = float(ratio(self._total.sum(), self._exposure.sum()))
        self._plain = ratio(self.totals, self.exposures)

    # Means

    @cached_property
    def means(self) -> Floats:
        """Had every arm been played in the same blocks, and in the heaviest slot. 0 if never."""
        exposures, totals = self.moved(self.exposures, self.totals, recent=False)
        means = ratio(totals, exposures)
        if self.compares_within_blocks and not self.model.is_additive:
            # Blocks scale means, and their additive fit leaves all of them off by one factor.
            counts, prior = self._block_exposures, self._ridge * self._level
            levels = ratio(sum_by(self.cells.block, self._total) + prior, means @ counts + prior)
            means *= np.average(levels, weights=counts.sum(axis=0))
        means *= self.model.sign
        return np.asarray(np.clip(means, *self.model.score_range) * (self.counts > 0))

    @cached_property
    def worth(self) -> Floats:
        """How many rewards of `model.shape` would tell as much as each of `means` does.

        It allows for slots and for arms that seldom met, and not for `dispersion` or streaks.
        """
        exposures, totals = self.moved(self.exposures, self.totals, recent=False)
        return exposures * self.worth_of_exposure(ratio(totals, exposures))

    def moved(self, exposures: Floats, totals: Floats, recent: bool) -> tuple[Floats, Floats]:
        """Those sums as they would be at the overall base rate, or at that of late.

        Each arm keeps its difference, ratio or odds ratio to the base rate that it met.
        """
        if not self.compares_within_blocks:
            return exposures, totals
        model, counts = self.model, self._block_exposures
        effects, sizes = self._block_fit.columns, counts.sum(axis=0)
        levels = self._level + effects - effects @ sizes / (sizes.sum() + TINY)
        lately = (
            sizes[::-1].cumsum()[::-1] - sizes <= (_RECENT_SHARE if recent else 1) * sizes.sum()
        )
        wanted = float(ratio(levels @ (sizes * lately), sizes @ lately))
        # An arm's effect was measured where it had company, so that is the level it scales from.
        shared = counts * (1 - counts / (sizes + self._ridge))
        met, compared = (
            wanted + ratio(each @ (levels - wanted), each.sum(axis=1)) for each in (counts, shared)
        )
        if model.is_additive:
            return exposures, totals + exposures * (wanted - met)
        totals = np.maximum(totals + exposures * (compared - met), 0.0)
        least = _LEAST_LEVEL * self._level + TINY
        scale = np.maximum(compared, least) / max(wanted, least)
        if not model.has_states or model.slots:
            return exposures * scale, totals
        least = _LEAST_LEVEL * max(1 - self._level, 0.0) + TINY
        successes = totals * np.maximum(1 - compared, least) / max(1 - wanted, least)
        return successes + np.maximum(exposures - totals, 0.0) * scale, successes

    def worth_of_exposure(self, means: Floats) -> Floats:
        """What one unit of exposure adds to `worth`, at those means in the user's units."""
        model, worth = self.model, np.ones(self._arms)
        if model.is_additive:
            worth = self.seen
        elif model.has_states:  # A failure in a light slot says less than a coin's.
            rates = np.minimum(means, 0.9)
            worth = (1 - rates) / (1 - rates * self.seen)
        rivals = self._rivals(model.sign * means)
        unmatched = self._block_fit.added_variance(rivals) if self.compares_within_blocks else 0.0
        return worth / (1 + unmatched + self.slot_doubt(rivals))

    def slot_doubt(self, rivals: Indices) -> Floats:
        """What learning the slots' weights adds to each arm's variance, as `TwoWay` has it."""
        return self._slot_fit.added_variance(rivals) if self._slot_fit else np.zeros(self._arms)

    def _rivals(self, scores: Floats) -> Indices:
        """The active arm that each must pass: the leader above it, or else the last leader."""
        observed, rivals = (
            np.flatnonzero((self.counts > TINY) & self._active),
            np.arange(self._arms),
        )
        order = observed[np.argsort(-scores[observed], kind="stable")]
        rivals[order] = order[np.clip(np.arange(len(order)) - 1, 0, self._plays - 1)]
        return rivals

    # The base rate

    @cached_property
    def compares_within_blocks(self) -> bool:
        """That costs precision, so it is done only where blocks may differ."""
        cells = self.cells
        if not self._exposure.sum() > TINY or not cells.block[-1]:
            return False
        if cells.allowed.any():
            return True
        if self.model.is_markov:  # Its streaks would pass for a moving base rate.
            return False
        if self._staggered:
            return True
        return any(chance < self._priors.base_rate_chance for chance, _, _ in self._stretches(1.0))

    @cached_property
    def movement(self) -> Movement | None:
        """How far the base rate has moved, if that is beyond doubt and enough to matter."""
        if self.model.is_markov or not len(self.cells.arm):
            return None
        least = _NOTABLE_MOVE * min(self._variance**0.5, abs(self._level) or np.inf)
        for chance, shifts, shares in self._stretches(float(self.streak_factors.max())):
            if chance < _EVIDENT_CHANCE and shifts**2 @ shares > least**2:
                scores = self.model.sign * (self._level + shifts)
                return Movement(float(scores.min()), float(scores.max()))
        return None

    def _stretches(self, streak_factor: float) -> list[tuple[float, Floats, Floats]]:
        """Chi-squared tests over stretches of equal size, of the rewards less their arms' means.

        Each gives its chance under a steady base rate, and the stretches' shifts and shares.
        """
        cells, periods = self.cells, len(self.cells.starts)
        residuals = self._total - self._exposure * self._plain[cells.arm]
        variances = ratio(self._by_arm(self._scatter), self._by_arm(self._count - cells.weight))
        noise = self._count * np.maximum(variances, self._variance)[cells.arm] * streak_factor
        columns = [
            sum_by(cells.period, each, periods) for each in (residuals, noise, self._exposure)
        ]
        size = float(columns[2].sum()) + TINY
        middles = (np.cumsum(columns[2]) - columns[2] / 2) / size
        rewards = float(cells.nonzero @ cells.weight)
        if self.model.has_states:
            rewards = min(rewards, float(self._count.sum()) - rewards)
        tests = []
        for count in (count for count in _STRETCHES if rewards >= count * _FEWEST_REWARDS):
            stretches = np.minimum((middles * count).astype(np.intp), count - 1)
            sums, noises, lengths = (sum_by(stretches, column) for column in columns)
            chance = float(chdtrc(count - 1, ratio(sums * sums, noises).sum()))
            tests.append((chance, ratio(sums, lengths), lengths / size))
        return tests

    @cached_property
    def _variance(self) -> float:
        """Of one reward, within its cell."""
        return float(ratio(self._scatter.sum(), (self._count - self.cells.weight).sum()))

    @cached_property
    def _block_exposures(self) -> Floats:
        return self._table(self.cells.block, self._exposure, int(self.cells.block[-1]) + 1)

    @cached_property
    def _ridge(self) -> float:
        rarity = (
            1.0 if self.model.is_additive else max(1.0, self._variance / (self._level**2 + TINY))
        )
        return self._priors.across_blocks * rarity / (int(self.cells.block[-1]) + 1)

    @cached_property
    def _block_fit(self) -> TwoWay:
        counts, centred = self._block_exposures, self._total - self._level * self._exposure
        return TwoWay.fit(
            counts, self._table(self.cells.block, centred, counts.shape[1]), self._ridge
        )

    # Slots

    def _learn_slot_weights(self) -> None:
        """Gauss-Newton steps on the weights' logarithms, with the arms' means as a nuisance."""
        cells, plays, is_additive = self.cells, self._plays, self.model.is_additive
        expected = -0.5 * np.log1p(np.arange(plays))
        logs, observations = expected.copy(), float(self._count.sum()) + TINY
        typical = abs(float(self._total.sum())) / observations
        counts, totals = (
            self._table(cells.slot, each, plays) for each in (self._count, self._total)
        )
        between = float(ratio(totals**2, counts).sum())
        squares = float(
            (self._scatter + self._total * self.model.sign * cells.total / cells.count).sum()
        )
        # One made-up observation keeps the variance above 0 when rewards never vary.
        variance = (max(squares - between, 0.0) + typical**2) / (observations + 1) + TINY
        if not is_additive and typical:
            # Every decision fills every slot, so a block's plain mean shows its base rate.
            prior = self._priors.across_blocks * max(1.0, variance / typical**2)
            levels = sum_by(cells.block, self._total) / typical + prior
            levels /= sum_by(cells.block, self._count) + prior
            counts = self._table(cells.slot, self._count * levels[cells.block], plays)
        for _ in range(_SLOT_STEPS):
            weights = np.exp(logs)
            means = np.outer(totals.sum(axis=1) / (counts @ weights + TINY), weights)
            # A mean over its variance. Where values start at 0, the variance grows with the mean.
            precision = means / variance if is_additive else typical / variance
            information = counts * means * precision
            scores = (totals - counts * means) * precision + information * (logs - expected)
            self._slot_fit = TwoWay.fit(information, scores, self._priors.slots)
            logs += np.clip(expected + self._slot_fit.columns - logs, -1.0, 1.0)
        self.slot_weights = np.exp(logs - logs.max())

    # Spread

    @cached_property
    def scatter(self) -> Floats:
        """Each arm's squared distance from what the model expects."""
        misfit = ratio((self._total - self._count * self._fitted) ** 2, self._count)
        return self._by_arm(self._scatter + misfit)

    @cached_property
    def freedom(self) -> Floats:
        """The degrees of freedom of `scatter`. Zeros tell nothing of the size of other amounts."""
        freedom = np.maximum(self.counts - 1, 0.0)
        if self.model.is_additive:
            return freedom
        return np.minimum(freedom, self.cells.by_arm(self.cells.nonzero, self._arms))

    @cached_property
    def own_dispersion(self) -> Floats:
        """How many times the variance of `model.shape` each arm's rewards show; 0 if unknown."""
        allowed = self._by_arm(self._count * self.model.shape.variances(self._fitted))
        return ratio(self.scatter, allowed * ratio(np.maximum(self.counts - 1, 0.0), self.counts))

    @cached_property
    def dispersion(self) -> Floats:
        """Each arm's own, drawn towards that of all. At least 1 where the user chose the family."""
        model, own, freedom = self.model, self.own_dispersion, self.freedom
        if model.has_states and not model.is_markov:
            return np.ones(self._arms)
        is_given = model.family is not None and not model.is_markov
        pooled = float(ratio(own @ freedom + is_given, freedom.sum() + is_given))
        if not pooled:  # No arm's rewards have varied yet, but the next one may.
            size = float(np.abs(self._plain).max()) or 1.0
            pooled = size ** (1 + model.is_additive) / max(float(self.counts.sum()), 1.0)
        blended = (own * freedom + pooled * self._priors.spread) / (freedom + self._priors.spread)
        return np.maximum(blended, float(is_given))

    @cached_property
    def _fitted(self) -> Floats:
        """The mean that the model expects in each cell."""
        cells, means = self.cells, self._plain[self.cells.arm]
        if self.compares_within_blocks:
            fit = self._block_fit
            means = self._level + fit.arms[cells.arm] + fit.columns[cells.block]
        return means * self.slot_weights[cells.slot]

    # Streaks

    @property
    def streaks_are_evident(self) -> bool:
        correlation, links, _ = self._correlation
        return correlation * links**0.5 > _EVIDENT_AT and correlation > _NOTABLE_CORRELATION

    @cached_property
    def streak_factors(self) -> Floats:
        """What streaks multiply the variance of each mean by, for a model that expects none."""
        (correlation, links, is_used), cells = self._correlation, self.cells
        if correlation * links**0.5 <= _SUSPECTED_AT:
            return np.ones(self._arms)
        # A cell is too short to show a long streak in full, so its length is taken from the
        # scatter over all cells, as far as that shortness explains.
        hidden = (
            2 * (1 + 3 * correlation) * float(is_used @ ratio(cells.links, cells.count)) / links
        )
        most = min(correlation + hidden + 2 / links**0.5, 1 - 2 / _LONGEST_STREAK)
        gaps = self._total - self._exposure * self._plain[cells.arm]
        variances = ratio(self._by_arm(self._scatter + ratio(gaps**2, self._count)), self.counts)
        linked, steps = (
            cells.by_arm(each * self._is_in_order, self._arms)
            for each in (cells.links, cells.steps)
        )
        unit = 1.0 if self.model.has_states else self._variance  # `paces` counts in such steps.
        pace = paces(variances * linked / unit, steps / 2 / unit)
        pace = np.clip(pace, 1 - max(most, correlation), 1 - correlation)
        return np.asarray(2 / pace - 1)

    @cached_property
    def _correlation(self) -> tuple[float, float, Floats]:
        """That of consecutive rewards, the number of pairs behind it, and each cell's weight.

        It is von Neumann's ratio within each cell, so that a moving base rate, a step in one
        period and a heavy tail do not pass for streaks.
        """
        cells = self.cells
        is_used = cells.weight * (self._is_in_order & (cells.scatter > 0) & (cells.links > 3))
        ratios = ratio(cells.steps * (cells.count - 1), 2 * cells.links * cells.scatter)
        links = float(cells.links @ is_used)
        correlation = float(ratio((cells.links * is_used) @ (1 - np.minimum(ratios, 2.0)), links))
        return min(correlation, 1 - 2 / _LONGEST_STREAK), links, is_used

    @cached_property
    def _is_in_order(self) -> np.ndarray:
        """False for history that was sorted, whose steps then cross its range only once."""
        cells = self.cells
        if self.model.has_states:
            is_sorted = cells.steps <= np.ptp(self.model.rewards) ** 2
        else:  # Few samples have a range of more than six standard deviations.
            is_sorted = cells.steps * cells.count <= 36 * cells.scatter
        return np.asarray((cells.starts[cells.period] > 0) | ~is_sorted)

    def _by_arm(self, figures: Floats) -> Floats:
        return sum_by(self.cells.arm, figures, self._arms)

    def _table(self, columns: Indices, figures: Floats, width: int) -> Floats:
        places = self.cells.arm * width + columns
        return sum_by(places, figures, self._arms * width).reshape(self._arms, width)


def paces(scatter: Floats, movement: Floats) -> Floats:
    """Each arm's movement over its scatter, starting from one unit of movement at the common pace.

    Scatter is the squared distance of its rewards from their mean, and movement is half their
    squared steps. The pace is 1 for independent rewards and falls as streaks lengthen. Streaks
    multiply the variance of a mean by (2 − pace) / pace.
    """
    # No arm has more than a bounded say, so the leaders do not speak for all. Slow arms have the
    # most scatter for their movement, which errs towards caution when arms differ.
    say = _MOST_SAY / (movement + _MOST_SAY)
    common = min(1.0, (float(say.dot(movement)) + 1) / (float(say.dot(scatter)) + 1))
    return (movement + 1.0) / (scatter + 1 / common)


def chain_streak_factors(tallies: Sequence[RewardStats], rewards: Sequence[float]) -> Floats:
    """What streaks multiply the variance of each Markov arm's mean by, and at least 1."""
    scaled = (np.array(rewards) - min(rewards)) / (max(rewards) - min(rewards))
    sums = [scatter_and_movement(each, scaled) if each.count else (0.0, 0.0) for each in tallies]
    return np.maximum(2 / paces(*np.array(sums).T) - 1, 1.0)


def scatter_and_movement(tally: RewardStats, rewards: Floats) -> tuple[float, float]:
    """The sums of `paces` for a Markov arm, whose `rewards` run from 0 to 1.

    With more than two states, the movement is that of a two-state chain whose mean varies as much.
    That variance comes from Poisson's equation for the chain made reversible, so it sees a slow
    drift between groups of states that quick steps within each group would hide.
    """
    states = len(rewards)
    if states == 2:
        low, high = tally.state_counts
        return low * high / tally.count, (tally.transitions[1] + tally.transitions[2]) / 2
    counts = np.frombuffer(tally.state_counts)
    deviations = rewards - counts.dot(rewards) / tally.count
    loads = counts * deviations
    scatter = float(loads.dot(deviations))
    steps = np.frombuffer(tally.transitions).reshape(states, states)
    laplacian = (steps + steps.T) / -2
    # The leak keeps it regular, also with states that were never seen or never joined.
    laplacian.flat[:: states + 1] += _LEAK * (counts + 1) - (1 + _LEAK) * laplacian.sum(axis=0)
    resistance = float(loads.dot(np.linalg.solve(laplacian, loads)))
    return scatter, scatter * scatter / resistance if resistance > 0 else 0.0
