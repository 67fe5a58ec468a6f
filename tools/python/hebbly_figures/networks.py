"""A fitted network beside its recording."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hebbly_figures.panels import grid, legend

TRACE_TITLES = ("data (test frames)", "forecasts", "free run")
EXAMPLE_COUNT = 4
TRACE_SPACING = 5  # in standard deviations


def sort_units(traces: NDArray[Any]) -> NDArray[Any]:
    """Orders the columns by their angle in the plane of the first two principal components."""
    centered = np.nan_to_num(traces - np.nanmean(traces, axis=0))
    components = np.linalg.svd(centered, full_matrices=False)[2]
    return np.argsort(np.arctan2(components[min(1, len(components) - 1)], components[0]))


def draw_matrix(panel: Axes, values: NDArray[Any], limit: float, **options: Any) -> None:  # noqa: ANN401
    image = panel.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", **options)
    panel.figure.colorbar(image, ax=panel)


def draw_examples(panel: Axes, traces: NDArray[Any], report: Mapping[str, Any]) -> None:
    horizon = report["horizon"]
    times = np.arange(min(traces.shape[1], 16 * horizon)) / report["rate"]
    for row, unit in enumerate(np.linspace(0, traces.shape[2] - 1, EXAMPLE_COUNT).astype(int)):
        data, forecast = traces[:2, : len(times), unit] + row * TRACE_SPACING
        panel.plot(times, data, color="0.6", linewidth=0.8)
        panel.plot(times.reshape(-1, horizon).T, forecast.reshape(-1, horizon).T, color="C3")
    panel.set(title="data and forecasts", xlabel="time (s)", yticks=[])


def draw_network(report: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Figure:
    """Draws report.json and the fit's arrays. Every panel orders the units in the same way."""
    order = sort_units(arrays["sample_traces"][0])
    traces = arrays["sample_traces"][..., order]
    regions = report["regions"]
    figure, panels = grid(7 + bool(regions))
    extent = (0, traces.shape[1] / report["rate"], len(order), 0)
    for panel, title, values in zip(panels, TRACE_TITLES, traces, strict=False):
        draw_matrix(panel, values.T, 3, extent=extent)
        panel.set(title=title, xlabel="time (s)", ylabel="unit, sorted")
    draw_examples(panels[3], traces, report)
    for name, errors in report["scores_by_horizon"].items():
        width = 2.5 if name == "network" else 1
        panels[4].plot(1 + np.arange(len(errors)), np.array(errors, float), label=name, lw=width)
    panels[4].set(title="held-out error", xlabel="frames ahead", ylabel="mean squared error")
    legend(panels[4])
    spectrum = report["free_run"]["spectrum"]
    for side, label in (("data", "data"), ("model", "free run")):
        panels[5].loglog(spectrum["frequency"], np.array(spectrum[side], float), label=label)
    panels[5].set(title="spectrum", xlabel="frequency (Hz)", ylabel="power (1/Hz)")
    panels[5].minorticks_off()
    legend(panels[5])
    weights = arrays["sample_weights"][np.ix_(order, order)]
    draw_matrix(panels[6], weights, float(np.quantile(abs(weights), 0.995)) or 1)
    fraction = report["reliability"]["reliable_fraction"]
    panels[6].set(title=f"mean weights, {fraction:.1%} reliable", xlabel="source", ylabel="target")
    if regions:
        strengths, reliable = (
            np.reshape([current[key] for current in report["currents"]], (len(regions), -1)).T
            for key in ("strength", "reliable")
        )
        figure.colorbar(panels[7].imshow(strengths, "Blues", vmin=0, aspect="auto"), ax=panels[7])
        panels[7].plot(*np.nonzero(reliable)[::-1], ".", color="C1")
        panels[7].set(title="RMS currents (dots: reliable)", xlabel="source", ylabel="target")
        if len(regions) <= 20:
            names = [name.replace("$", r"\$") for name in regions]
            panels[7].set_xticks(range(len(names)), names, rotation=90)
            panels[7].set_yticks(range(len(names)), names)
    return figure


def draw_directory(directory: Path) -> Figure:
    arrays = {
        name: np.load(directory / f"{name}.npy") for name in ("sample_traces", "sample_weights")
    }
    return draw_network(json.loads((directory / "report.json").read_text()), arrays)
