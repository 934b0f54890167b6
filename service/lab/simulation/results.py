"""What a comparison found, as objects, as JSON and as tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from service.core.families.base import Floats


@dataclass(frozen=True)
class Seen:
    """One look at the verdict. It is `wrong` if it is clear for arms that are not the best.

    `loss` is the share of the reward that stopping here would lose.
    """

    round: int
    state: str
    wrong: bool
    loss: float = 0.0


@dataclass(frozen=True)
class VerdictPoint:
    """The shares of runs whose verdict had been so at some look up to that round.

    `close` takes in `clear`, since either lets an experiment stop.
    """

    round: int
    clear: float
    close: float
    wrong: float


@dataclass(frozen=True)
class Verdicts:
    """The last point of `curve`, and the round by which half of the runs got there, if they did.

    `loss_at_close` is the mean loss of stopping at the first verdict, over the runs that had one.
    """

    clear: float
    close: float
    wrong: float
    median_rounds_to_clear: int | None
    median_rounds_to_close: int | None
    loss_at_close: float | None
    curve: list[VerdictPoint]


def look_rounds(rounds: int, looks: int) -> list[int]:
    return sorted({math.ceil(rounds * look / looks) for look in range(1, looks + 1)})


def summarise_verdicts(runs: Sequence[Sequence[Seen]]) -> Verdicts:
    flags = [[(s.state == "clear", s.state != "open", s.wrong) for s in run] for run in runs]
    shares = np.logical_or.accumulate(flags, axis=1).mean(axis=0).tolist()
    curve = [VerdictPoint(seen.round, *share) for seen, share in zip(runs[0], shares, strict=True)]
    losses = [s.loss for run in runs for s in [s for s in run if s.state != "open"][:1]]
    return Verdicts(
        clear=curve[-1].clear,
        close=curve[-1].close,
        wrong=curve[-1].wrong,
        median_rounds_to_clear=next((point.round for point in curve if point.clear >= 0.5), None),
        median_rounds_to_close=next((point.round for point in curve if point.close >= 0.5), None),
        loss_at_close=float(np.mean(losses)) if losses else None,
        curve=curve,
    )


@dataclass(frozen=True)
class Outcome:
    """One run: its regret at each checkpoint, and each arm's plays, and the sum of its values."""

    regret: Floats
    plays: Sequence[int]
    earned: float = 0.0
    looks: Sequence[Seen] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    retired: Mapping[int, int] = field(default_factory=dict)
    segments_differ: bool | None = None


@dataclass(frozen=True)
class Retirement:
    """The share of runs in which a guardrail retired that arm, and its median plays until then."""

    arm: int
    share: float
    median_plays: float


@dataclass(frozen=True)
class Point:
    """The mean regret after that round, and its standard error."""

    round: int
    regret: float
    se: float | None


@dataclass(frozen=True)
class Result:
    """One policy over all its runs. A single run has no standard error.

    `plays` holds each arm's mean number of plays, and `regrets` each run's final regret.
    `earned_mean` is the sum of a run's rewards, or of its costs, averaged over the runs.
    `metrics` are means for a round. `segments_differ` is the share of runs in which one ever did.
    """

    policy: str
    label: str
    regret_mean: float
    regret_se: float | None
    regret_p95: float
    curve: list[Point]
    plays: list[float]
    regrets: list[float]
    earned_mean: float = 0.0
    verdicts: Verdicts | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    retired: list[Retirement] = field(default_factory=list)
    segments_differ: float | None = None

    def regret_at(self, round_: int) -> float:
        """The mean regret after a round of `curve`, such as one after which an arm changes."""
        return {point.round: point.regret for point in self.curve}[round_]


def summarise(
    policy: str, label: str, checkpoints: Sequence[int], outcomes: Sequence[Outcome]
) -> Result:
    regret = np.array([outcome.regret for outcome in outcomes])
    runs, final = len(outcomes), regret[:, -1]
    curve = [
        Point(
            round_, float(at.mean()), float(at.std(ddof=1)) / math.sqrt(runs) if runs > 1 else None
        )
        for round_, at in zip(checkpoints, regret.T, strict=True)
    ]
    differ = [outcome.segments_differ for outcome in outcomes]
    return Result(
        policy,
        label,
        regret_mean=curve[-1].regret,
        regret_se=curve[-1].se,
        regret_p95=float(np.quantile(final, 0.95)),
        curve=curve,
        plays=np.mean([outcome.plays for outcome in outcomes], axis=0).tolist(),
        regrets=final.tolist(),
        earned_mean=float(np.mean([outcome.earned for outcome in outcomes])),
        verdicts=summarise_verdicts([each.looks for each in outcomes])
        if outcomes[0].looks
        else None,
        metrics={
            name: float(np.mean([each.metrics[name] for each in outcomes]))
            for name in outcomes[0].metrics
        },
        retired=_retirements(outcomes),
        segments_differ=None if None in differ else sum(map(bool, differ)) / runs,
    )


def _retirements(outcomes: Sequence[Outcome]) -> list[Retirement]:
    found = []
    for arm in sorted({arm for each in outcomes for arm in each.retired}):
        plays = [each.retired[arm] for each in outcomes if arm in each.retired]
        found.append(Retirement(arm, len(plays) / len(outcomes), float(np.median(plays))))
    return found


def results_json(results: Sequence[Result]) -> dict[str, Any]:
    return {"results": [asdict(result) for result in results]}


def results_table(results: Sequence[Result], earned: str | None = None) -> Table:
    """`earned` is the heading of two more columns: the total of a run, and that for each play."""
    headings = ["Mean\nregret", "Standard\nerror", "95th\npercentile"]
    table = _table(*headings, *([earned, "A play"] if earned else []))
    for result in results:
        cells = list(map(figure, (result.regret_mean, result.regret_se, result.regret_p95)))
        if earned:
            cells += [figure(result.earned_mean), f"{result.earned_mean / sum(result.plays):#.4g}"]
        table.add_row(Text(result.label), *cells)
    return table


def verdicts_table(results: Sequence[Result]) -> Table:
    table = _table(
        "Clear", "Wrongly", "Median\nround", "Clear\nor close", "Median\nround", "Loss\nthen"
    )
    for result in results:
        if found := result.verdicts:
            to_clear, to_close = (
                f"{rounds:,}" if rounds else "-"
                for rounds in (found.median_rounds_to_clear, found.median_rounds_to_close)
            )
            shares = f"{found.clear:.0%}", f"{found.wrong:.1%}"
            loss = "-" if found.loss_at_close is None else f"{found.loss_at_close:.2%}"
            cells = *shares, to_clear, f"{found.close:.0%}", to_close, loss
            table.add_row(Text(result.label), *cells)
    return table


def metrics_table(results: Sequence[Result], rounds: int) -> Table:
    table = _table("Reward", *results[0].metrics, "Retired by a guardrail")
    for result in results:
        means = (result.earned_mean / rounds, *result.metrics.values())
        retired = "\n".join(
            f"arm {each.arm} in {each.share:.0%}, after {each.median_plays:,.0f} plays"
            for each in result.retired
        )
        table.add_row(Text(result.label), *(f"{mean:#.4g}" for mean in means), retired or "-")
    return table


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    table.add_column("Policy", overflow="fold")
    for heading in headings:
        table.add_column(Text(heading), justify="right", overflow="fold")
    return table


def figure(number: float | None) -> str:
    """A regret for people to read, in whatever units rewards have."""
    if number is None:
        return "-"
    return f"{number:,.1f}" if abs(number) >= 1 else f"{number:.3g}"
