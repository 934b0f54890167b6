"""Regret curves as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from service.lab.errors import BadInput
from service.lab.simulation.results import Result


def check_plot_path(path: Path) -> None:
    """Refuses what `plot_regret` could not write, so that no long run is wasted."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise BadInput(f"{path}: a plot's file name ends in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise BadInput(f"{path}: the folder {path.parent} does not exist")


def plot_regret(results: Sequence[Result], constant: float | None, title: str, path: Path) -> None:
    """Mean regret within two standard errors, on an axis where C·ln t is a straight line."""
    check_plot_path(path)
    figure = Figure(figsize=(8, 4.8), dpi=110, layout="constrained")
    axes = figure.subplots()
    lines, labels = [], [result.label for result in results]
    for result in results:
        rounds, regret, error = np.array([(p.round, p.regret, p.se or 0) for p in result.curve]).T
        lines += axes.plot(rounds, regret)
        colour = lines[-1].get_color()
        axes.fill_between(rounds, regret - 2 * error, regret + 2 * error, fc=colour, alpha=0.15)
    if constant is not None:
        lines += axes.plot(rounds, constant * np.log(rounds), color="black", linestyle="--")
        labels.append(f"C·ln t, with C = {constant:.4g}")
    _leave_uniform_out_of_scale(axes, results, (constant or 0) * np.log(rounds[-1]))
    axes.set(xscale="log", xlabel="Round t", ylabel="Mean regret", xmargin=0)
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for text in axes.legend(lines, labels, loc="best", frameon=False).get_texts():
        text.set_parse_math(False)
    try:
        figure.savefig(path)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def _leave_uniform_out_of_scale(axes: Axes, results: Sequence[Result], bound: float) -> None:
    """Its regret is linear, and would flatten every other curve."""
    shown = [p.regret for result in results if result.policy != "uniform" for p in result.curve]
    if shown and max(shown) > 0:
        axes.set_ylim(1.1 * min(0, *shown), 1.1 * max(bound, *shown))
