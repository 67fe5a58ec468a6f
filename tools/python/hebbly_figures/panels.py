"""The kinds of panel."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

Values = NDArray[Any]
MAX_IN_A_LEGEND = 13


def grid(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(4.4 * columns, 3.5 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.locator_params("x", nbins=6)
    return figure, panels


def mean_and_sd(values: Values, axis: int = 0) -> tuple[Values, Values]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a sample may be missing in every agent
        return np.nanmean(values, axis), np.nanstd(values, axis)


def band(panel: Axes, x: Values, by_agent: Values, label: str = "", **style: object) -> None:
    """The mean over agents, and one standard deviation each way."""
    mean, sd = mean_and_sd(by_agent)
    (line,) = panel.plot(x, mean, label=label, marker="o" if len(x) <= 20 else "", ms=3, lw=1.3)
    line.set(**style)
    panel.locator_params("x", integer=bool(np.all(x % 1 == 0)))
    panel.fill_between(x, mean - sd, mean + sd, color=line.get_color(), alpha=0.2, lw=0)


def legend(panel: Axes) -> None:
    """A long one goes below, where it hides no curve."""
    count = len(panel.get_legend_handles_labels()[1])
    if 3 < count <= MAX_IN_A_LEGEND:
        panel.legend(
            frameon=False, fontsize=7, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.22)
        )
    elif 1 < count <= 3:
        panel.legend(frameon=False, fontsize=7)


def heatmap(
    panel: Axes,
    values: Values,
    label: str,
    extent: tuple[float, float, float, float],
    min_range: tuple[float, float] = (np.nan, np.nan),
) -> None:
    """Signed values get a scale with white at 0, which covers at least `min_range`."""
    present = values[np.isfinite(values)]
    low, high = np.percentile(present, [0.2, 99.8]) if present.size else (0, 1)
    low, high = np.fmin(low, min_range[0]), np.fmax(high, min_range[1])
    reach = max(-low, high)
    scale = (
        {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if low < 0 < high else {"cmap": "magma"}
    )
    blend = "nearest" if min(values.shape) <= 100 else "antialiased"
    image = panel.imshow(
        values, aspect="auto", origin="lower", extent=extent, interpolation=blend, **scale
    )
    panel.figure.colorbar(image, ax=panel, label=label)
    for axis, start in ((panel.xaxis, extent[0]), (panel.yaxis, extent[2])):
        if start == -0.5:  # the axis holds indices from 0
            axis.set_major_locator(
                MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
            )


def dots(panel: Axes, by_condition: Values, names: Sequence[str]) -> None:
    """Each agent as a dot, and the means as a line."""
    places = np.arange(len(by_condition))
    spread = np.linspace(-0.15, 0.15, by_condition.shape[1] + 2)[1:-1]
    panel.plot(places[:, None] + spread, by_condition, ".", color="0.7", ms=3)
    panel.errorbar(places, *mean_and_sd(by_condition, 1), marker="o", capsize=3)
    is_long = sum(map(len, names)) > 40
    panel.set_xticks(
        places, names, fontsize=7, rotation=30 * is_long, ha="right" if is_long else "center"
    )
