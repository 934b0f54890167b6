"""Line charts as a picture file. Matplotlib is slow to import, so import this only to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from service.lab.errors import BadInput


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
