"""Line charts as a picture file. Matplotlib is slow to import, so import this only to draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from service.lab.errors import BadInput
from service.lab.simulation.results import Result


@dataclass(frozen=True)
class Line:
    """`band` is the half-width of a shaded band. Lines with one `colour` number look alike."""

    label: str
    x: Sequence[float]
    y: Sequence[float]
    band: Sequence[float] | None = None
    dashed: bool = False
    colour: int | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log_x: bool = False
    y_range: tuple[float, float] | None = None


def check_plot_path(path: Path) -> None:
    """Refuses what `save_charts` could not write, so that no long run is wasted."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise BadInput(f"{path}: a plot's file name ends in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise BadInput(f"{path}: the folder {path.parent} does not exist")


def save_charts(charts: Sequence[Chart], path: Path) -> None:
    """Draws the charts one above the other, in the format of the file's ending."""
    check_plot_path(path)
    figure = Figure(figsize=(8, 1.2 + 3.6 * len(charts)), dpi=110, layout="constrained")
    for row, chart in enumerate(charts, start=1):
        _draw(figure.add_subplot(len(charts), 1, row), chart)
    try:
        figure.savefig(path)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def _draw(axes: Axes, chart: Chart) -> None:
    drawn = []
    for index, line in enumerate(chart.lines):
        colour = f"C{index if line.colour is None else line.colour}"
        drawn += axes.plot(line.x, line.y, color=colour, linestyle="--" if line.dashed else "-")
        if line.band is not None:
            low, high = np.subtract(line.y, line.band), np.add(line.y, line.band)
            axes.fill_between(line.x, low, high, fc=colour, alpha=0.15)
    axes.set(xscale="log" if chart.log_x else "linear", xmargin=0)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    if chart.y_range:
        axes.set_ylim(*chart.y_range)
    axes.set_title(chart.title, parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    labels = [line.label for line in chart.lines]
    for text in axes.legend(drawn, labels, loc="best", frameon=False).get_texts():
        text.set_parse_math(False)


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
