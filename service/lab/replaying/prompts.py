"""A table of every model's quality and cost on each prompt, played under budgets."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy.optimize import linprog

from service.core.decision import Context
from service.core.families.base import Floats
from service.core.observation import NO_STATE, Observation
from service.core.policies.budget import Terms
from service.experiments.schemas.definition import Definition
from service.lab.connection import connect
from service.lab.errors import BadInput
from service.lab.logs.plays import DEFAULT_LAYOUT, Layout
from service.lab.logs.prompts import has_measures, read_prompts
from service.lab.logs.table import column_key, read_header
from service.lab.replaying.players import (
    COST,
    LocalPlayer,
    ServedPlayer,
    policy_seed,
    shuffled_rows,
)
from service.lab.simulation.contenders import (
    Contender,
    Entry,
    check_contenders,
    checked_definition,
    contenders,
)
from service.lab.simulation.engine import progress_bar
from service.lab.simulation.feedback import IMMEDIATE, DelayedRewards, Feedback

WINDOW = 1_000
_DEFAULT_BUDGETS = 4

Costs = Mapping[str, float] | str | None
"""Each model's fixed cost, or the name of the measure that holds costs if there are several."""


@dataclass(frozen=True)
class PromptTable:
    """`quality` and `costs` are by row and arm."""

    arms: list[str]
    quality: Floats
    costs: Floats
    contexts: list[Context]
    warnings: list[str]

    @classmethod
    def read(
        cls, path: Path, costs: Costs = None, layout: Layout = DEFAULT_LAYOUT
    ) -> "PromptTable":
        if isinstance(costs, Mapping) and not has_measures(path):
            layout = _with_only_these_arms(path, layout, list(costs))
        read = read_prompts(path, layout)
        if isinstance(costs, Mapping):
            if set(costs) != set(read.arms):
                raise BadInput(f"{path}: give one --cost for each of {', '.join(read.arms)}")
            spent = np.tile([float(costs[arm]) for arm in read.arms], (len(read.values), 1))
        elif costs in read.metrics or (costs is None and len(read.metrics) == 1):
            spent = read.metrics[costs or next(iter(read.metrics))]
        else:
            raise BadInput(
                f"{path}: say what the models cost, with --cost MODEL=AMOUNT for each"
                + "".join(f", or --cost {name}" for name in read.metrics)
            )
        whole = np.flatnonzero(~np.isnan(read.values + spent).any(axis=1))
        if len(read.arms) < 2 or not len(whole):
            raise BadInput(f"{path}: a replay needs two models, and a row with all their results")
        if not (spent[whole].min() >= 0 and 0 < spent[whole].max() < math.inf):
            raise BadInput(f"{path}: costs must be finite and not negative, and some above 0")
        gaps = len(read.values) - len(whole)
        warnings = read.warnings + [f"{path}: rows left out for a missing cell: {gaps:,}"] * (
            gaps > 0
        )
        contexts = [read.contexts[row] for row in whole.tolist()]
        return cls(read.arms, read.values[whole], spent[whole], contexts, warnings)

    def definition(self, terms: Terms, minimize: bool = False) -> Definition:
        is_binary = np.isin(self.quality, (0, 1)).all()
        cost = {"goal": "minimize", "price": terms.price, "budget": terms.budget}
        return checked_definition(
            {
                "key": "replay",
                "description": "Replay of a table of prompts",
                "arms": self.arms,
                "model": {"family": "bernoulli" if is_binary else "gaussian"},
                "goal": "minimize" if minimize else "maximize",
                "policy": {"name": "thompson"},
                "metrics": {COST: cost},
            }
        )


@dataclass(frozen=True)
class BudgetResult:
    """Means for a prompt, over the runs. `shares` are the arms' shares of the prompts.

    `peak_spending` is the highest mean cost of 1,000 rounds in any run, after its first 1,000.
    `best_mix` is the quality of the best fixed mix in hindsight, or None if none is affordable.
    """

    label: str
    budget: float
    quality: float
    quality_se: float | None
    spending: float
    peak_spending: float | None
    best_mix: float | None
    shares: list[float]


@dataclass(frozen=True)
class BudgetReplay:
    """`qualities` and `costs` are the means of `arms`. `experiments` were left on a server."""

    arms: list[str]
    qualities: list[float]
    costs: list[float]
    minimize: bool
    results: list[BudgetResult]
    experiments: list[str]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def plot(self, path: Path) -> None:
        """Quality against budget, for each policy and for the best fixed mix."""
        from service.lab.simulation.charts import Chart, Line, save_charts

        lines = []
        for label in dict.fromkeys(result.label for result in self.results):
            own = [result for result in self.results if result.label == label]
            band = [2 * (result.quality_se or 0.0) for result in own]
            lines.append(Line(label, [r.budget for r in own], [r.quality for r in own], band))
        budgets = [result.budget for result in self.results]
        ends = (
            min(*budgets, min(cost for cost in self.costs if cost)),
            max(*budgets, min(self.costs)) * 1.5,
        )
        grid = np.geomspace(*ends, 100).tolist()
        mixes = [best_mix(self.qualities, self.costs, each, self.minimize) for each in grid]
        best = [math.nan if quality is None else quality for quality in mixes]
        lines.append(Line("Best fixed mix, in hindsight", grid, best, dashed=True))
        save_charts([Chart("", "Budget for a prompt", "Mean quality", lines, log_x=True)], path)


def replay_prompts(
    table: Path | str,
    budgets: Sequence[float] = (),
    policies: Sequence[Entry] | None = None,
    *,
    costs: Costs = None,
    layout: Layout = DEFAULT_LAYOUT,
    rounds: int = 10_000,
    half_life: float | None = None,
    runs: int = 1,
    seed: int = 0,
    delay: int = 0,
    jitter: int = 0,
    loss: float = 0.0,
    url: str | None = None,
    key: str | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> BudgetReplay:
    """Plays the rows from a cold start under each budget. Raises `BadInput`.

    A cost is reported at once; `delay`, `jitter` and `loss` apply to the quality. By default the
    budgets lie between the cheapest model's cost and the best one's.
    """
    if min(rounds, runs, 1 if jobs is None else jobs) < 1 or seed < 0:
        raise BadInput("rounds, runs and jobs must be at least 1, and the seed at least 0")
    feedback, read = Feedback(delay, jitter, loss), PromptTable.read(Path(table), costs, layout)
    qualities, means = read.quality.mean(axis=0).tolist(), read.costs.mean(axis=0).tolist()
    if not budgets:
        best = means[qualities.index((min if layout.minimize else max)(qualities))]
        least = min(means) or max(means) / 100
        budgets = np.geomspace(least, max(best, 2 * least), _DEFAULT_BUDGETS + 1)[1:].tolist()
    budgets = sorted(set(budgets))
    shared = {each: read.definition(Terms(COST, budget=each), layout.minimize) for each in budgets}
    if policies is None:
        policies = ["contextual"] * any(read.contexts) + ["thompson"]
    entered = contenders(policies, shared[budgets[0]].build_model(), read.arms, half_life)
    for contender in entered:
        if contender.spec is None:
            raise BadInput(f"{contender.label} cannot keep a budget; use thompson or contextual")
    check_contenders(entered, shared[budgets[0]])
    cases, experiments = list(product(entered, budgets)), list[str]()
    with ExitStack() as stack:
        client = stack.enter_context(connect(url, key)) if url else None
        advance = stack.enter_context(progress_bar(len(cases) * runs * rounds, progress))

        def one_run(contender: Contender, budget: float, run: int) -> Floats:
            player: LocalPlayer | ServedPlayer
            if client:
                player = ServedPlayer(client, contender, shared[budget], policy_seed(seed, run))
                experiments.append(player.key)
            else:
                terms = Terms(COST, budget=budget)
                player = LocalPlayer(contender, len(read.arms), policy_seed(seed, run), terms)
            return play(read, player, rounds, seed, run, feedback)

        workers = 1 if url else jobs or min(cpu_count(), len(cases) * runs)
        tasks = (delayed(one_run)(*case, run) for case in cases for run in range(runs))
        played = []
        for outcome in Parallel(workers, return_as="generator")(tasks):
            played.append(outcome)
            advance(rounds)
    results = []
    for (contender, budget), own in zip(cases, np.split(np.array(played), len(cases)), strict=True):
        best_quality = best_mix(qualities, means, budget, layout.minimize)
        results.append(summarise(contender.label, budget, own, best_quality, len(read.arms)))
    return BudgetReplay(
        read.arms, qualities, means, layout.minimize, results, experiments, read.warnings
    )


def play(
    table: PromptTable,
    player: LocalPlayer | ServedPlayer,
    rounds: int,
    seed: int,
    run: int = 0,
    feedback: Feedback = IMMEDIATE,
    start: int = 0,
) -> Floats:
    """The arm, the quality and the cost of each round, after the `start` already played."""
    held = DelayedRewards(feedback, np.random.default_rng([seed, run, 2]))
    played, rows = [], shuffled_rows(len(table.contexts), seed, run)
    for round_, row in zip(range(start + 1, start + rounds + 1), rows, strict=False):
        arm = player.decide(table.contexts[row])
        quality, cost = table.quality.item(row, arm), table.costs.item(row, arm)
        played.append((arm, quality, cost))
        player.pay(round_, cost)
        for _, due in held.exchange(round_, [(arm, Observation(round_, 0, NO_STATE, quality))]):
            player.reward(due.round, due.value)
    return np.array(played).T


def best_mix(
    qualities: Sequence[float], costs: Sequence[float], budget: float, minimize: bool = False
) -> float | None:
    """The best mean quality of any fixed split within the budget: a linear programme."""
    sign = 1.0 if minimize else -1.0
    objective, spending = sign * np.array(qualities), np.array([costs]) / budget
    solved = linprog(objective, spending, [1], np.ones_like(spending), [1])
    return sign * solved.fun if solved.success and solved.fun is not None else None


def summarise(
    label: str, budget: float, runs: Floats, best: float | None, arms: int
) -> BudgetResult:
    chosen, quality, costs = runs.transpose(1, 0, 2)
    by_run, totals = quality.mean(axis=1), costs.cumsum(axis=1)[:, WINDOW - 1 :]
    windows = (totals[:, WINDOW:] - totals[:, :-WINDOW]) / WINDOW
    return BudgetResult(
        label,
        budget,
        float(by_run.mean()),
        float(by_run.std(ddof=1) / math.sqrt(len(runs))) if len(runs) > 1 else None,
        float(costs.mean()),
        float(windows.max()) if windows.size else None,
        best,
        (np.bincount(chosen.astype(int).ravel(), minlength=arms) / chosen.size).tolist(),
    )


def _with_only_these_arms(path: Path, layout: Layout, arms: list[str]) -> Layout:
    """The other columns are context, unless some are named as that."""
    known = set(map(column_key, [*arms, *layout.context_columns, *layout.ignored_columns]))
    others = [name for name in read_header(path) if column_key(name) not in known]
    if layout.context_columns:
        return replace(layout, ignored_columns=[*layout.ignored_columns, *others])
    return replace(layout, context_columns=others)
