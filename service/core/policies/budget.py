"""`price` and `budget`: a policy maximises the reward less a price times a cost.

Each arm's cost is learned here, apart from its reward. A budget sets the price: it is the Lagrange
multiplier at which a sample of the policy's own draws spends what the account allows. The result
is a `Quote`, which is stored, so that every replica decides alike and propensities stay exact.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from service.core.allocation import Allocation
from service.core.bandit import Bandit
from service.core.decision import Decision
from service.core.families.base import Floats
from service.core.observation import Neighbours, Observation
from service.core.state import BanditState
from service.core.statistics.base import Statistic

# Overspending is repaid over about this many decisions. Savings are capped at a share of their
# budget, so that spending them makes no burst.
_HORIZON, _MOST_SAVED = 80, 0.2
# Local decisions are heard of seconds late, so the horizon also covers this long of them.
_LOCAL_MICROSECONDS = 20_000_000
# Once this many times an idle arm's cost has been spent on others, its price may have moved by a
# factor of e. Trying it again then takes a fixed small share of any budget.
_IDLE_COSTS = 300
# Page's CUSUM test on the logarithms of costs, in standard deviations.
_CUSUM_SLACK, _CUSUM_LIMIT = 0.5, 8.0
_AFFORDABLE = 4  # An arm that costs up to this many decisions' budget is explored freely.
_FEW_COSTS = 10
_LEAST_GAP, _MOST_GAP = 8, 96  # Between quotes, in decisions, costs and rewards together.
_ACCOUNT, _QUOTE = -1, -2  # Stored parts. The others are arms.


@dataclass(frozen=True)
class Terms:
    """`budget` is the most that the metric may average in a decision. `price` is the least.

    `source` is the name under which the metric's values are reported.
    """

    metric: str
    price: float = 0.0
    budget: float | None = None
    source: str | None = None


@dataclass(frozen=True)
class Quote:
    """What a policy decides by until the next one.

    By arm, `penalties` come off its draws and `floors` scale its least share. `spending` is the
    expected cost of a decision at this price, and `least_spending` that at any price.
    """

    price: float
    penalties: Floats
    floors: Floats
    spending: float
    least_spending: float


class Prospects(NamedTuple):
    """Imagined decisions by arms: the policy's draws, mean scores, and costs over arms' means."""

    draws: Floats
    means: Floats
    relative_costs: Any = 1.0


class ReadsContext(Protocol):
    def prospects(self, state: BanditState) -> Prospects: ...


class Mix(NamedTuple):
    """What a price leads to: each arm's plays in a decision, their cost, and a play's score."""

    price: float
    shares: Floats
    spending: float
    score: float


@dataclass(slots=True)
class ArmCost:
    """A running mean of an arm's costs, which forgets as its provider's price may have changed.

    `weight` is how many costs the mean is worth. `played_at` is what had been spent in all when
    the arm was last played.
    """

    mean: float = 0.0
    variance: float = 0.0
    weight: float = 0.0
    unreported: float = 0.0
    played_at: float = 0.0
    log_mean: float = 0.0
    log_variance: float = 0.0
    cusums: list[float] = field(default_factory=lambda: [0.0, 0.0])  # For a rise, and a fall.

    def add(self, cost: float) -> None:
        # The offset keeps a cost of 0 from looking infinitely surprising.
        logarithm = math.log(cost + (self.mean or cost or 1.0) / 20)
        if self._has_changed(logarithm):
            self.weight, self.cusums = 1.0, [0.0, 0.0]
        self.weight += 1
        gain, miss, log_miss = 1 / self.weight, cost - self.mean, logarithm - self.log_mean
        self.mean += gain * miss
        self.variance = (1 - gain) * (self.variance + gain * miss * miss)
        self.log_mean += gain * log_miss
        self.log_variance = (1 - gain) * (self.log_variance + gain * log_miss * log_miss)

    def play(self, spent: float) -> None:
        self.weight /= 1 + self.weight * self._drift(spent) / self._relative_variance()
        self.unreported += 1
        self.played_at = spent

    def assumed(self, spent: float, budget: float | None) -> float:
        """The cost to choose by, which allows for the doubt about the mean.

        An arm that is cheap to try gets a standard error off, so that a few dear plays do not rule
        it out. One that would take many decisions' budget gets as much added.
        """
        if not self.weight:  # `mean` is a guess, and counts only once reports seem not to come.
            return self.mean * self.unreported / (self.unreported + _FEW_COSTS)
        caution = min(self.mean / (_AFFORDABLE * (budget or math.inf)) - 1, 1.0)
        error = math.sqrt(self._relative_variance() / (self.weight + self.unreported))
        return self.mean * math.exp(caution * min(error, 1.0) - math.sqrt(self._drift(spent)))

    def _drift(self, spent: float) -> float:
        """The variance of the relative change in its price since it was last played."""
        idle = (spent - self.played_at) / (_IDLE_COSTS * self.mean) if self.mean else 0.0
        return min(abs(idle), 10.0) ** 2

    def _relative_variance(self) -> float:
        seen = self.variance / self.mean / self.mean if self.mean else 0.0
        return (self.weight * seen + 1) / (self.weight + 1)

    def _has_changed(self, logarithm: float) -> bool:
        spread = math.sqrt(self.log_variance + 1 / (self.weight + 1))
        # Clipped, so that one outlier is not taken for a new price.
        z = min(max((logarithm - self.log_mean) / spread, -3.0), 3.0) if self.weight else 0.0
        rise, fall = self.cusums
        self.cusums = [max(0.0, rise + z - _CUSUM_SLACK), max(0.0, fall - z - _CUSUM_SLACK)]
        return max(self.cusums) > _CUSUM_LIMIT


@dataclass(slots=True)
class Account:
    """`settled` is all that was spent, but for unreported plays, and `allowed` all that might be.

    `decisions` have been made under the present terms, and `opening` had been spent before them.
    """

    terms: list[Any] | None = None
    settled: float = 0.0
    allowed: float = 0.0
    opening: float = 0.0
    decisions: int = 0
    recent_local: float = 0.0
    last_local_at: int = 0
    until_quote: float = 0.0


class Spending(Statistic):
    """Learns what arms cost, keeps the account, and sets `state.quote`."""

    name = "spending"
    stage = 2

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.terms, self.quote = Terms(""), Quote(0.0, np.zeros(0), np.zeros(0), 0.0, 0.0)
        self.is_on = False
        self.costs = [ArmCost() for _ in state.arms]
        self._account = Account()

    def set_terms(self, terms: Terms | None, known: Sequence[tuple[float, float]] = ()) -> None:
        """New terms open a new account. `known` is each arm's count and mean of the metric."""
        account, self.terms, self.is_on = self._account, terms or self.terms, terms is not None
        stored = list(asdict(terms).values()) if terms else None
        if stored != account.terms:
            if not (stored and account.terms and stored[0] == account.terms[0]):
                self.costs = [ArmCost() for _ in self.state.arms]
                for cost, (count, mean) in zip(self.costs, known, strict=False):
                    cost.mean, cost.weight, cost.played_at = mean, min(count, 10), account.settled
                self.changed.update(range(len(self.costs)))
            account.terms, account.decisions = stored, 0
            account.allowed = account.opening = self._spent()
            self.changed.add(_ACCOUNT)
        self.requote()

    def served(self, decision: Decision) -> None:
        if not self.is_on:
            return
        account, terms = self._account, self.terms
        for arm in decision.arms:
            self.costs[arm].play(account.allowed)
        self.changed.update(decision.arms)
        account.decisions += 1
        # What no price could have saved is not held against later decisions.
        if decision.source == "frozen" or terms.budget is None:
            account.allowed += sum(self.costs[arm].mean for arm in decision.arms)
        else:
            account.allowed += max(terms.budget, self.quote.least_spending)
        if decision.source == "local":
            fading = math.exp(-abs(decision.at - account.last_local_at) / _LOCAL_MICROSECONDS)
            account.recent_local = account.recent_local * fading + 1
            account.last_local_at = decision.at
        else:
            account.recent_local *= 1 - 1 / (_HORIZON + account.recent_local)
        self._count_down()

    def hear(
        self, arm: int, round_: int, before: float | None, after: float | None, imported: bool
    ) -> None:
        """A play's cost has been reported, or has changed. Imported history is not charged."""
        if not self.is_on:
            return
        own, account, cost = self.costs[arm], self._account, after or 0.0
        is_news = not own.weight or abs(cost - own.mean) > 10 * (self.terms.budget or math.inf)
        if before is not None:
            own.mean = max(0.0, own.mean + (cost - before) / max(own.weight, 1))
            account.settled += cost - before
        elif imported:
            own.add(cost)
            own.played_at = account.allowed
        else:
            own.add(cost)
            # Unreported plays beyond what this cost's delay explains settle at the mean.
            others = own.unreported - 1
            own.unreported = max(0.0, min(others, max(self.state.round - round_, 0.95 * others)))
            account.settled += cost + (others - own.unreported) * own.mean
        self.changed.add(arm)
        self._count_down(at_once=is_news and not imported)

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        self._count_down()

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        self._count_down()

    def arms_added(self) -> None:
        self.costs += [ArmCost() for _ in self.state.arms[len(self.costs) :]]
        self.requote()

    def mean_spending(self) -> float | None:
        """For a decision under the present terms. An unreported cost counts as its arm's mean."""
        account = self._account
        return (self._spent() - account.opening) / account.decisions if account.decisions else None

    def mean_costs(self) -> Floats:
        """By arm. One with no cost so far is taken to be the average of the rest."""
        known = [cost.mean for cost in self.costs if cost.weight]
        usual = sum(known) / len(known) if known else 0.0
        return np.array([cost.mean if cost.weight else usual for cost in self.costs])

    def best_mix(self, budget: float) -> Mix:
        """What is expected to earn most within that budget, or the cheapest mix if none is."""
        _, means, relative = self._prospects()
        costs = self.mean_costs() * relative
        dear, cheap = _Market(self.state, means, costs, costs).clear(self.terms.price, budget)
        if not cheap.spending < budget < dear.spending:
            return cheap
        part = (budget - cheap.spending) / (dear.spending - cheap.spending)
        shares = cheap.shares + part * (dear.shares - cheap.shares)
        return Mix(cheap.price, shares, budget, cheap.score + part * (dear.score - cheap.score))

    def requote(self) -> None:
        if not self.is_on:
            self.state.quote = None
            return
        account, means = self._account, self.mean_costs()
        for cost, mean in zip(self.costs, means.tolist(), strict=True):
            cost.mean = mean
        assumed = np.array(
            [cost.assumed(account.allowed, self.terms.budget) for cost in self.costs]
        )
        draws, _, relative = self._prospects()
        market = _Market(self.state, draws, assumed * relative, means * relative)
        known = np.where([cost.weight for cost in self.costs], means, assumed) * relative
        least = _Market(self.state, draws, known, known).cheapest().spending
        mix = self._within_budget(market, least)
        # Forced exploration of an arm that costs many decisions' spending would come as a shock.
        affordable = _AFFORDABLE * (self.terms.budget or mix.spending)
        floors = np.square(np.minimum(1, (affordable + 1e-300) / (means + 1e-300)))
        quote = Quote(mix.price, mix.price * assumed, floors, mix.spending, least)
        self.quote = self.state.quote = quote
        account.until_quote = min(max(account.decisions / 16, _LEAST_GAP), _MOST_GAP)
        self.changed |= {_ACCOUNT, _QUOTE}

    def dump(self, part: int) -> Any:
        if part == _QUOTE:
            return [np.asarray(x).tolist() for x in vars(self.quote).values()]
        return asdict(self._account if part == _ACCOUNT else self.costs[part])

    def load(self, part: int, data: Any) -> None:
        if part == _ACCOUNT:
            self._account = Account(**data)
        elif part != _QUOTE:
            self.costs[part] = ArmCost(**data)
        elif self.is_on:
            price, penalties, floors, *spendings = data
            quote = Quote(price, np.array(penalties), np.array(floors), *spendings)
            self.quote = self.state.quote = quote

    def _within_budget(self, market: "_Market", least: float) -> Mix:
        """Aims below the budget while in debt, and above it with savings."""
        account, budget = self._account, self.terms.budget
        if budget is None:
            return market.at(self.terms.price)
        horizon, spent = _HORIZON + account.recent_local, self._spent()
        # Savings past the cap lapse, unless they may yet be needed for plays of unknown cost.
        unsure = sum(cost.unreported for cost in self.costs if cost.weight < _FEW_COSTS)
        account.allowed = min(account.allowed, spent + (_MOST_SAVED * horizon + unsure) * budget)
        repayment = max((spent - account.allowed) / horizon, -_MOST_SAVED * budget)
        room = max(budget - least, 0.0)
        # The cut never takes all the room above the cheapest mix, as that part buys the most.
        cut = repayment * room / (room + repayment) if repayment > 0 else repayment
        dear, cheap = market.clear(self.terms.price, budget - cut)
        # Where spending jumps at the price, taking each side in turn keeps the budget.
        return cheap if repayment > 0 else dear

    def _prospects(self) -> Prospects:
        bandit = cast(Bandit, self.state)
        if bandit.abilities.reads_context:
            return cast(ReadsContext, bandit.policy).prospects(bandit)
        draws = bandit.policy.sample_scores(bandit)
        return Prospects(draws, np.median(draws, axis=0, keepdims=True))

    def _spent(self) -> float:
        unreported = [cost.unreported for cost in self.costs]
        return self._account.settled + float(self.mean_costs() @ unreported)

    def _count_down(self, *, at_once: bool = False) -> None:
        if self.is_on:
            self._account.until_quote -= 1
            self.changed.add(_ACCOUNT)
            if at_once or self._account.until_quote <= 0:
                self.requote()


class _Market:
    """Each row plays the arms with the highest `scores` less a price times `felt`, for `costs`."""

    def __init__(self, state: BanditState, scores: Floats, felt: Any, costs: Any) -> None:
        self._state = state
        self._arms = np.flatnonzero([arm.usage.active for arm in state.arms])
        self._scores, self._felt, self._costs = (
            np.broadcast_to(each, scores.shape)[:, self._arms] for each in (scores, felt, costs)
        )
        # At this price, a millionth of the highest cost outweighs any difference in score.
        self._highest_price = 1e6 * (np.ptp(self._scores) or 1.0) / (self._felt.max() or 1.0)

    def at(self, price: float) -> Mix:
        state, count = self._state, len(self._arms)
        net, plays = self._scores - price * self._felt, min(state.plays, count)
        chosen = net.argmax(axis=1)[:, None] if plays == 1 else np.argsort(-net)[:, :plays]
        cells = np.arange(len(net))[:, None], chosen
        picks = np.bincount(chosen.ravel(), minlength=count)
        shares = np.zeros(len(state.arms))
        shares[self._arms] = picks / len(net)
        spending, score = self._costs[cells].sum() / len(net), self._scores[cells].mean()
        if state.shares:
            # The bounds move plays between arms; those count at each arm's mean.
            places = np.argsort(np.argsort(-net.mean(axis=0)))
            weights = shares.copy()
            weights[self._arms] += 1e-6 * 0.01 ** np.minimum(places, 100)
            bounded = Allocation(
                weights.tolist(), plays, shares=state.shares, order=self._arms.tolist()
            )
            moved = [bounded.chances.get(arm, 0.0) - shares[arm] for arm in self._arms.tolist()]
            shares[self._arms] += moved
            spending += self._costs.mean(axis=0) @ moved
            score += self._scores.mean(axis=0) @ moved / plays
        return Mix(float(price), shares, float(spending), float(score))

    def cheapest(self) -> Mix:
        return self.at(self._highest_price)

    def clear(self, least_price: float, spending: float) -> tuple[Mix, Mix]:
        """Bisects for that spending, and gives the mixes just dearer and cheaper, if any are."""
        dear = self.at(least_price)
        if dear.spending <= spending:
            return dear, dear
        cheap = self.at(max(self._highest_price, least_price))
        spending = max(spending, cheap.spending)
        if dear.spending <= spending:
            return dear, dear
        low = max(least_price, 1e-15 * cheap.price)
        while cheap.price > low * (1 + 1e-6) and dear.spending > cheap.spending * 1.01:
            middle = self.at(math.sqrt(low) * math.sqrt(cheap.price))
            if middle.spending > spending:
                dear, low = middle, middle.price
            else:
                cheap = middle
        return dear, cheap


def spending_of(state: BanditState) -> Spending | None:
    """The account, while there is a price or a budget."""
    return state.statistic(Spending) if state.quote else None


def set_terms(
    state: BanditState, terms: Terms | None, known: Sequence[tuple[float, float]] = ()
) -> None:
    """Call it whenever the terms, the policy, the shares or the active arms may have changed."""
    if terms or state.quote:
        state.statistic(Spending).set_terms(terms, known)


def standing(state: BanditState, scores: Floats) -> Floats:
    """Ranks arms for serving to everyone: by score less the price, those over budget last."""
    if not (spending := spending_of(state)):
        return scores
    costs, terms = spending.mean_costs(), spending.terms
    net = scores - terms.price * costs
    if terms.budget is None:
        return net
    finite = net[np.isfinite(net)]
    last = finite.min(initial=0.0) - (np.abs(finite).max(initial=0.0) + 1) * costs / terms.budget
    return np.where(costs * state.plays > terms.budget, last, net)
