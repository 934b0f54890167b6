"""Quality and spending under a budget, from a cold start, as Markdown tables.

    python -m benchmarks.budget made-up | changes | late

`made-up` routes among 4 and 24 models with heavy-tailed costs. `changes` moves the budget, the
price or a provider's costs in mid-run. `late` delays and loses the rewards. For a real table, use
`markov-bandit replay TABLE.csv --budget B`.
"""

from dataclasses import replace

import numpy as np
import typer

from benchmarks.changing_arms import heading, row
from service.core.families.base import Floats
from service.core.policies.budget import Terms, set_terms
from service.lab.replaying.labelled import CLICKS
from service.lab.replaying.players import COST, LocalPlayer
from service.lab.replaying.prompts import PromptTable, best_mix, play, summarise
from service.lab.simulation.contenders import contenders
from service.lab.simulation.feedback import IMMEDIATE, Feedback

ROUNDS, ROWS = 10_000, 20_000
FIGURES = "Quality ÷ best fixed mix", "Worst run", "Spent ÷ budget", "Peak"

app = typer.Typer(add_completion=False, help=__doc__)


def made_up_table(means: Floats, costs: Floats, random: np.random.Generator) -> PromptTable:
    """Right or wrong answers, and lognormal costs with σ = 1."""
    shape = ROWS, len(means)
    quality = (random.random(shape) < means).astype(float)
    spent = costs * random.lognormal(-0.5, 1, shape)
    return PromptTable(list(map(str, range(len(means)))), quality, spent, [{}] * ROWS, [])


def random_table(models: int, seed: int) -> PromptTable:
    """Costs span a factor of 300. Dearer models tend to be better, from about 0.45 to 0.85."""
    random = np.random.default_rng([seed, models])
    rank = np.append([0, 1], random.random(models - 2))
    return made_up_table(0.45 + 0.4 * rank + random.normal(0, 0.05, models), 300**rank, random)


def router(table: PromptTable, policy: str, terms: Terms, seed: int) -> LocalPlayer:
    (contender,) = contenders([policy], CLICKS, table.arms)
    return LocalPlayer(contender, len(table.arms), seed, terms)


def figures(
    models: int, policy: str, budget: float, seeds: range, feedback: Feedback = IMMEDIATE
) -> list[str]:
    """Each seed has a table of its own."""
    found = []
    for seed in seeds:
        table = random_table(models, seed)
        player = router(table, policy, Terms(COST, budget=budget), seed)
        best = best_mix(table.quality.mean(0).tolist(), table.costs.mean(0).tolist(), budget)
        played = play(table, player, ROUNDS, seed, 0, feedback)
        result = summarise(policy, budget, played[None], best, models)
        found.append([result.quality / (best or 1), result.spending, result.peak_spending])
    ratios, spent, peaks = np.array(found).T
    cells = ratios.mean(), ratios.min(), spent.max() / budget, peaks.max() / budget
    return [f"{cell:.3f}" for cell in cells]


@app.command()
def made_up(runs: int = 4, seed: int = 0, policy: str = "thompson") -> None:
    """The cheapest model costs 1. Spending and its peak are those of the worst run."""
    heading("Models", "Budget", *FIGURES)
    for models in (4, 24):
        for budget in (3, 15, 75):
            row(models, budget, *figures(models, policy, budget, range(seed, seed + runs)))


@app.command()
def late(runs: int = 4, seed: int = 0, policy: str = "thompson") -> None:
    """Four models and a budget of 15. Costs come at once."""
    cases = {
        "1,000 rounds late": Feedback(delay=1_000),
        "Nine in ten lost": Feedback(loss=0.9),
        "All lost": Feedback(loss=1),
    }
    heading("Rewards", *FIGURES)
    for name, feedback in cases.items():
        row(name, *figures(4, policy, 15, range(seed, seed + runs), feedback))


@app.command()
def changes(runs: int = 4, seed: int = 0, policy: str = "thompson") -> None:
    """Models of quality .5, .75 and .85 cost 1, 5 and 25. The change comes after 3,000 rounds."""
    tight, loose = Terms(COST, budget=3), Terms(COST, budget=15)
    cases = {  # The terms before and after, the factors on the costs, and the right split after.
        "Budget from 3 to 15": (tight, loose, (1, 1, 1), "0 / 50 / 50"),
        "Budget from 15 to 3": (loose, tight, (1, 1, 1), "50 / 50 / 0"),
        "Price from 0 to 0.02": (Terms(COST), Terms(COST, 0.02), (1, 1, 1), "0 / 100 / 0"),
        "Price from 0.02 to 0": (Terms(COST, 0.02), Terms(COST), (1, 1, 1), "0 / 0 / 100"),
        "The second's cost triples": (tight, tight, (1, 3, 1), "86 / 14 / 0"),
        "The third's cost halves": (loose, loose, (1, 1, 0.5), "0 / 0 / 100"),
        "The idle third's cost falls to 2.5": (tight, tight, (1, 1, 0.1), "0 / 0 / 100"),
    }
    heading("Change", "Best split", "Rounds 201 to 300", "2,001 to 3,000", "Next 1,000 ÷ budget")
    for name, (before, after, factors, best) in cases.items():
        played = []
        for run in range(seed, seed + runs):
            random = np.random.default_rng(run)
            table = made_up_table(np.array([0.5, 0.75, 0.85]), np.array([1, 5, 25]), random)
            player = router(table, policy, before, run)
            play(table, player, 3_000, run)
            set_terms(player.bandit, after)
            table = replace(table, costs=table.costs * factors)
            played.append(play(table, player, 3_000, run, 1, start=3_000))
        arms, _, costs = np.transpose(played, (1, 0, 2))
        splits = [
            " / ".join(f"{100 * np.mean(arms[:, rounds] == arm):.0f}" for arm in range(3))
            for rounds in (slice(200, 300), slice(2_000, None))
        ]
        spent = f"{costs[:, :1_000].mean() / after.budget:.2f}" if after.budget else ""
        row(name, best, *splits, spent)


if __name__ == "__main__":
    app()
