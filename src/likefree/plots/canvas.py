"""Panels, colours and labels that all plots share."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from likefree.errors import InputError, warn

Item = TypeVar("Item")

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, GREY, INK = "#0072B2", "#D55E00", "#009E73", "#8C8C8C", "#222222"
# Users' names are text: `$x_$` must not be read as a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_LONGEST_LABEL = 36


def panels(
    ax: Any, count: int, columns: int | None = None, size: tuple[float, float] | None = None
) -> list[Any]:
    """`count` axes: the ones given, or new ones in the given figure or in a new one."""
    if ax is not None and not isinstance(ax, FigureBase):
        given = list(np.ravel(ax))
        if len(given) < count:
            raise InputError(f"this plot has {count} panels, but ax holds {len(given)}")
        return given[:count]
    columns = columns or (count if count <= 4 else 3 if count <= 9 else 4 if count <= 16 else 5)
    rows = math.ceil(count / columns)
    width, height = size or ((4.8, 3.2) if count == 1 else (2.8, 2.3) if count <= 9 else (2.2, 1.6))
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained")
    if not ax.axes and ax.get_figure(root=True) is ax:
        ax.set_size_inches(columns * width, rows * height)
    grid = ax.add_gridspec(rows, columns)
    axes = [ax.add_subplot(grid[index]) for index in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize="small")
        panel.ticklabel_format(scilimits=(-3, 5))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
            axis.get_offset_text().set_fontsize("small")
    return axes


def returned(axes: Sequence[Any]) -> Any:
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"


def label(ax: Any, x: str = "", y: str = "", title: str = "") -> None:
    ax.set_xlabel(shortened(x), **PLAIN)
    ax.set_ylabel(shortened(y), **PLAIN)
    ax.set_title(title, fontsize="medium", **PLAIN)


def legend(axes: Sequence[Any]) -> None:
    """One legend: above the panels if they fill their figure, or else inside the first."""
    entries = {
        name: handle
        for panel in axes
        for handle, name in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure = axes[0].figure
    style = {"frameon": False, "fontsize": "small"}
    whole = figure.get_figure(root=True)
    if len(axes) > 1 and len(figure.axes) == len(axes) and whole.get_constrained_layout():
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=4, **style)
    else:
        axes[0].legend(entries.values(), entries, **style)


def first_few(items: Sequence[Item], most: int) -> Sequence[Item]:
    if len(items) > most:
        warn(f"Only the first {most} of {len(items):,} quantities are drawn.")
    return items[:most]
