"""A simulation's results as charts."""

import math
from collections.abc import Sequence
from pathlib import Path

from service.lab.simulation.charts import Chart, Line, check_plot_path, save_charts
from service.lab.simulation.results import Result

__all__ = ["check_plot_path", "plot_regret"]


def plot_regret(
    results: Sequence[Result], constant: float | None, title: str, path: Path, log_x: bool = True
) -> None:
    """Mean regret within two standard errors, and below it the verdicts if they were read.

    On a logarithmic axis the bound C·ln t is a straight line.
    """
    charts = [_regret_chart(results, constant, title, log_x)]
    if any(result.verdicts for result in results):
        charts.append(_verdict_chart(results))
    save_charts(charts, path)


def _regret_chart(
    results: Sequence[Result], constant: float | None, title: str, log_x: bool
) -> Chart:
    rounds = [point.round for point in results[0].curve]
    lines = [
        Line(r.label, rounds, [p.regret for p in r.curve], [2 * (p.se or 0) for p in r.curve])
        for r in results
    ]
    bound = [(constant or 0) * math.log(round_) for round_ in rounds]
    if constant is not None:
        lines.append(Line(f"C·ln t, with C = {constant:.4g}", rounds, bound, dashed=True))
    # Uniform play's regret is linear, and would flatten every other curve.
    shown = [p.regret for result in results if result.policy != "uniform" for p in result.curve]
    has_range = shown and max(shown) > 0
    y_range = (1.1 * min(0, *shown), 1.1 * max(bound[-1], *shown)) if has_range else None
    return Chart(title, "Round t", "Mean regret", lines, log_x, y_range)


def _verdict_chart(results: Sequence[Result]) -> Chart:
    lines = []
    for colour, result in enumerate(results):
        curve = result.verdicts.curve if result.verdicts else []
        rounds = [point.round for point in curve]
        lines.append(Line(result.label, rounds, [100 * p.clear for p in curve], colour=colour))
        if any(wrong := [100 * point.wrong for point in curve]):
            lines.append(Line(f"{result.label}, wrongly", rounds, wrong, None, True, colour))
    return Chart("", "Round t", "Runs with a clear verdict so far, %", lines, y_range=(-2, 102))
