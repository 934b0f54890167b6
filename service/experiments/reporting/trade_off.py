"""The report's `trade_off` section and its checks, under a price or a budget."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from service.core.analysis.sums import Finding
from service.core.policies.budget import Mix, spending_of
from service.experiments.experiment import Experiment

_OTHER_BUDGETS = (0.5, 0.8, 1.0, 1.25, 2.0)  # As multiples of the present one.
_FEWEST_COSTS = 5  # Before a budget is called too small.
_LEAST_SHARE_SHOWN = 1e-4


def trade_off_section(experiment: Experiment) -> dict[str, Any] | None:
    bandit, names = experiment.bandit, experiment.settings.arm_names
    if not (spending := spending_of(bandit)):
        return None
    terms, quote, mean = spending.terms, spending.quote, spending.mean_spending()
    costs = {name: own.mean for name, own in zip(names, spending.costs, strict=True) if own.weight}

    def described(budget: float, mix: Mix) -> dict[str, Any]:
        shares = zip(names, mix.shares.tolist(), strict=True)
        return {
            "budget": budget,
            "mean": mix.spending,
            "reward": bandit.model.sign * mix.score,
            "shares": {name: share for name, share in shares if share > _LEAST_SHARE_SHOWN},
        }

    present, alternatives = terms.budget or quote.spending, []
    if costs and bandit.observations and present:
        budgets = [present * factor for factor in _OTHER_BUDGETS]
        alternatives = [described(each, spending.best_mix(each)) for each in budgets]
    section = {
        "metric": terms.metric,
        "price": quote.price,
        "mean": mean if costs else None,
        "budget": terms.budget,
        "costs": costs,
        "alternatives": alternatives,
    }
    return section | {"text": _in_words(section)}


def trade_off_findings(experiment: Experiment) -> Iterator[Finding]:
    bandit, names = experiment.bandit, experiment.settings.arm_names
    if not (spending := spending_of(bandit)):
        return
    terms, quote, costs = spending.terms, spending.quote, spending.mean_costs()
    active = [position for position, arm in enumerate(bandit.arms) if arm.usage.active]
    cheapest = min(active, key=costs.__getitem__)
    is_known = sum(own.weight for own in spending.costs) >= _FEWEST_COSTS
    if is_known and terms.budget is not None and quote.least_spending > terms.budget:
        yield Finding(
            "over-budget",
            f"The budget of {terms.budget:.3g} for “{terms.metric}” cannot be kept. The policy is "
            f"spending as little as it can, about {quote.least_spending:.3g} a decision; the "
            f"cheapest arm is “{names[cheapest]}”. Raise the budget, add a cheaper arm, or relax "
            "any least or most shares.",
            undermines=True,
        )
    elif quote.price > 0:
        # The verdict compares rewards alone. That settles the matter only for the cheapest arm.
        means = np.array([bandit.arms[arm].evidence.weighted.mean for arm in active])
        if bandit.plays > 1 or active[means.argmax()] != cheapest:
            mix = "the best use of the budget is a mix of arms"
            why = mix if quote.price > terms.price else f"“{terms.metric}” has a price"
            yield Finding(
                "cost-matters",
                f"No single winner is named, because {why}: the arm that does best is not "
                "the cheapest. The policy keeps weighing the two, and needs no action.",
                undermines=True,
            )


def _in_words(section: dict[str, Any]) -> str:
    if section["mean"] is None:
        return f"No decision has had its “{section['metric']}” reported yet."
    text = f"“{section['metric']}” averages {section['mean']:.3g} a decision"
    text += f", against a budget of {section['budget']:.3g}." if section["budget"] else "."
    if section["alternatives"]:
        half, _, present, _, double = section["alternatives"]
        text += f" The mean reward is expected to be {present['reward']:.3g}"
        if section["budget"]:
            text += f", or {double['reward']:.3g} with twice the budget"
        if half["mean"] <= half["budget"] * 1.001:
            text += f", or {half['reward']:.3g} for half the cost"
        text += "."
    return text
