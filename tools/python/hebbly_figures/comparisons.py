"""A model beside the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hebbly_figures.panels import grid, legend


def draw_comparison(comparison: Mapping[str, Any]) -> Figure:
    """Each condition of the model gets a row."""
    classes = comparison["classes"]
    conditions = dict.fromkeys(match["condition"] for match in comparison["matches"])
    figure, panels = grid(len(comparison["matches"]))
    for panel, match in zip(panels, comparison["matches"], strict=True):
        is_in_time = "distribution" not in match["match"]
        for side, style in (("data", "-"), ("model", "--")):
            for k, curve in enumerate(
                np.array(match[f"{side}_curve"], float).reshape(len(classes), -1)
            ):
                x = comparison["time"] if is_in_time else (np.arange(len(curve)) + 0.5) / len(curve)
                panel.plot(
                    x,
                    curve,
                    style,
                    color=f"C{k}",
                    label=f"{classes[k]}, {side}".replace("$", r"\$"),
                )
        r, ceiling = np.array([match["model"], match["ceiling"]], float)
        condition = f"{match['condition']}: " if len(conditions) > 1 else ""
        panel.set_title(
            f"{match['match']}\n{condition}r = {r:.2f}, ceiling {ceiling:.2f}", fontsize=10
        )
        panel.set(xlabel="time (s)" if is_in_time else "quantile of the units", ylabel="response")
    legend(panels[0])
    return figure
