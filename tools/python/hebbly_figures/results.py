"""Chooses a panel to suit each record of a result."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hebbly_figures.annotations import mark_phases, parse_units, scale_units
from hebbly_figures.binning import MAX_VALUES_PER_READ, Bins, reduce_to_bins
from hebbly_figures.panels import Values, band, dots, grid, heatmap, legend, mean_and_sd
from hebbly_figures.selection import (
    OptionError,
    Selection,
    get_group,
    make_selection,
    select_events,
    select_values,
)

MAX_PER_AXIS = 1500  # a panel has fewer pixels, so longer axes are reduced to bins
MAX_AGENTS = 2000
MAX_AS_LINES = 4
MAX_CONDITIONS = 64  # more are drawn as one group of agents
EVERYTHING = Selection()


def open_result(path: Path) -> xr.DataTree:
    return xr.open_datatree(path, engine="h5netcdf")


def conditions_of(tree: xr.DataTree) -> list[str]:
    agents = tree["agents"]
    swept = [agents[name] for name in agents.attrs["swept"].split()]
    return [
        ", ".join(
            f"{each.name} = {float(each[row]):g} {each.attrs['units']}".removesuffix(" 1")
            for each in swept
        )
        for row in range(0, agents.sizes["agent"], tree.attrs["agents"])
    ]


def time_axis(group: xr.DataTree, value: xr.DataArray) -> tuple[Values, str]:
    """The repeats of a phase around the samples, if they tell the samples apart."""
    if "at" in group.attrs:
        for phase, repeats in value.coords.items():
            if phase != "time" and repeats.dims == ("time",) and np.all(np.diff(repeats) > 0):
                return repeats.values, str(phase)
    return value.time.values, "time (s)"


def describe_bins(bins: Bins) -> str:
    return ", in bins" if bins.is_reduced else ""


def draw_envelope(panel: Axes, x: Values, minimum: Values, maximum: Values) -> None:
    """The range within each bin, in the color of the last curve."""
    panel.fill_between(x, minimum, maximum, color=panel.lines[-1].get_color(), alpha=0.3, lw=0)


def draw_scalar(
    panel: Axes,
    group: xr.DataTree,
    whole: xr.DataArray,
    label: str,
    names: Sequence[str],
    sample: int | None,
) -> None:
    """`whole` has equally many agents for each of the conditions in `names`."""
    each = len(whole) // len(names)
    if sample is not None and "time" in whole.dims:
        whole = whole.isel(time=[sample])
        sample = 0
    sizes = dict.fromkeys(("time", "trial", "bin"), MAX_PER_AXIS)
    bins = [
        reduce_to_bins(whole[first : first + min(each, MAX_AGENTS)], **sizes)
        for first in range(0, len(whole), each)
    ]
    value, values = bins[0].mean, np.array([own.mean.values for own in bins])
    if "trial" not in value.dims:
        x, axis = time_axis(group, value)
    elif value.sizes["bin"] == 1:
        values, x, axis = values[..., 0], value.trial.values, "trial"
    else:
        values, x, axis = mean_and_sd(values, 2)[0], value.bin.values, "bin, averaged over trials"
    if len(x) == 1 or sample is not None:
        dots(panel, values[..., -1 if sample is None else sample], names)
    else:
        for condition, own, own_bins in zip(names, values, bins, strict=True):
            band(panel, x, own, condition)
            if own_bins.is_reduced and own_bins.minimum[0].size == len(x):
                ends = (own_bins.minimum, own_bins.maximum)
                draw_envelope(panel, x, *(mean_and_sd(end)[0].ravel() for end in ends))
        panel.set_xlabel(axis + describe_bins(bins[0]))
        legend(panel)
    panel.set_ylabel(label)


def draw_events(panel: Axes, group: xr.DataTree, selection: Selection, offset: int = 0) -> None:
    times, units, is_cut = select_events(group, selection)
    panel.plot(
        times,
        units + offset,
        "|",
        color="k",
        ms=2 if len(times) < 5000 else 0.6,
        mew=0.5,
        rasterized=True,
    )
    panel.set(xlabel="time (s)" + (", of the first events" if is_cut else ""), ylabel="unit")


def draw_population(panel: Axes, group: xr.DataTree, whole: xr.DataArray, label: str) -> None:
    units = (whole.unit.values[0] - 0.5, whole.unit.values[-1] + 0.5)
    bins = reduce_to_bins(whole, unit=MAX_PER_AXIS, time=MAX_PER_AXIS, trial=100, bin=200)
    value = bins.mean
    if "trial" in value.dims and value.sizes["bin"] > 2:
        # The last group of trials may be smaller than the others, so all trials form one group.
        average = reduce_to_bins(whole, unit=MAX_PER_AXIS, trial=1, bin=200).mean.values[0]
        heatmap(panel, average.T, label, (-0.5, whole.sizes["bin"] - 0.5, *units))
        panel.set(xlabel="bin, averaged over trials", ylabel="unit")
    elif value.size == value.sizes["unit"]:
        panel.plot(value.unit, value.values.ravel(), ".", ms=3)
        if bins.is_reduced:
            draw_envelope(panel, value.unit.values, bins.minimum.ravel(), bins.maximum.ravel())
        panel.set(xlabel="unit" + describe_bins(bins), ylabel=label)
    else:
        x, axis = (
            (value.trial.values, "trial") if "trial" in value.dims else time_axis(group, value)
        )
        if value.sizes["unit"] <= MAX_AS_LINES and value.ndim == 2:
            for column, unit in enumerate(value.unit.values):
                panel.plot(x, value[:, column], label=f"unit {unit}")
                if bins.is_reduced:
                    draw_envelope(panel, x, bins.minimum[:, column], bins.maximum[:, column])
            panel.set(xlabel=axis + describe_bins(bins), ylabel=label)
            return legend(panel)
        if not np.allclose(np.diff(x), np.diff(x)[:1]):
            x, axis = np.linspace(0, len(whole) - 1, len(x)), "sample"
        half = (x[1] - x[0]) / 2 if len(x) > 1 else 0.5
        heatmap(
            panel,
            value.values.reshape(-1, value.sizes["unit"]).T,
            label,
            (x[0] - half, x[-1] + half, *units),
            bins.get_typical_range(),
        )
        panel.set(xlabel=axis + describe_bins(bins), ylabel="unit")


def draw_sheet(panel: Axes, group: xr.DataTree, value: xr.DataArray, label: str) -> None:
    """The last sample as an image. Channels and planes are tiled, with a gap between them."""
    last = value.isel({axis: -1 for axis in value.dims if axis != "unit"})
    *_, rows, columns = map(int, group.attrs["sheet_shape"].split())
    tiles = last.values.reshape(-1, rows, columns)
    across = int(np.ceil(np.sqrt(len(tiles))))
    down = -(-len(tiles) // across)
    padding = ((0, down * across - len(tiles)), (0, 1), (0, 1))
    padded = np.pad(tiles, padding, constant_values=np.nan).reshape(down, across, rows + 1, -1)
    image = padded.swapaxes(1, 2).reshape(down * (rows + 1), -1)[:-1, :-1]
    heatmap(panel, image, label, (-0.5, image.shape[1] - 0.5, -0.5, image.shape[0] - 0.5))
    row_axis, column_axis = group.attrs["sheet_axes"].split()[-2:]
    panel.set(aspect="equal", xlabel=f"{column_axis}, at {float(last.time):g} s", ylabel=row_axis)


def draw_projection(panel: Axes, value: xr.DataArray, label: str) -> None:
    last = value[0].isel({axis: -1 for axis in ("time", "trial", "bin") if axis in value.dims})
    if "synapse" in last.dims:
        weights = last.values
        panel.hist(weights[np.isfinite(weights)], 50)
        panel.set(xlabel=label, ylabel="synapses")
        return
    extent = (
        -0.5,
        last.sizes["source"] - 0.5,
        last.target.values[0] - 0.5,
        last.target.values[-1] + 0.5,
    )
    bins = reduce_to_bins(last, target=MAX_PER_AXIS, source=MAX_PER_AXIS)
    heatmap(panel, bins.mean.values, label, extent)
    panel.set(xlabel="source" + describe_bins(bins), ylabel="target")


def make_label(name: str, unit: str) -> str:
    return name if unit == "1" else f"{name} ({unit})"


def draw_record(
    panel: Axes,
    tree: xr.DataTree,
    name: str,
    conditions: Sequence[str] = (),
    sample: int | None = None,
    selection: Selection = EVERYTHING,
) -> None:
    """With `sample`, a scalar is drawn at that one sample, against the conditions."""
    group = tree[name]
    panel.set_title(f"{name}, agent {selection.agent or 0}", fontsize=10)
    if "value" not in group:
        return draw_events(panel, group, selection)
    value = select_values(group, selection)
    label = make_label(name, value.attrs["units"])
    if "sheet_axes" in group.attrs and not selection.sorts(value.sizes["unit"]):
        return draw_sheet(panel, group, value[0], label)
    if "unit" in value.dims:
        return draw_population(panel, group, value[0], label)
    if "source" in value.dims or "synapse" in value.dims:
        return draw_projection(panel, value, label)
    if selection.agent is not None:
        return draw_scalar(panel, group, value, label, [""], sample)
    is_pooled = len(value) > MAX_CONDITIONS * tree.attrs["agents"]
    conditions = conditions or ([""] if is_pooled else conditions_of(tree))
    draw_scalar(panel, group, value, label, conditions, sample)
    agents = len(value) // len(conditions)
    panel.set_title(
        f"{name}, mean and SD of {min(agents, MAX_AGENTS)} agents" if agents > 1 else name,
        fontsize=10,
    )
    return None


def draw_overlay(
    panel: Axes, tree: xr.DataTree, names: Sequence[str], selection: Selection
) -> None:
    """Stacks rasters, or draws scalars and a few units' values against one time axis."""
    groups = [get_group(tree, name) for name in names]
    panel.set_title(", ".join(names), fontsize=10)
    if not any("value" in group for group in groups):
        offset = 0
        for index, group in enumerate(groups):
            draw_events(panel, group, selection, offset)
            panel.lines[-1].set(color=f"C{index}", label=group.name)
            offset += group.attrs["first_unit"] + group.attrs["unit_count"]
        panel.legend(
            frameon=False, fontsize=7, markerscale=4, loc="upper left", bbox_to_anchor=(1, 1)
        )
        return
    units = {}
    for group in groups:
        value = select_values(group, selection) if "value" in group else xr.DataArray()
        is_curve = value.dims == ("agent", "time") or (
            value.dims == ("agent", "time", "unit") and value.sizes["unit"] <= MAX_AS_LINES
        )
        if not is_curve:
            raise OptionError(
                f"{group.name} cannot be overlaid\n  Overlay lists of events, or records of up to "
                f"{MAX_AS_LINES} values that have no trials."
            )
        units[str(group.name)] = value.attrs["units"]
        shown = value[: 1 if "unit" in value.dims else MAX_AGENTS]
        bins = reduce_to_bins(shown, time=MAX_PER_AXIS)
        for unit in range(value.sizes.get("unit", 1)):
            means, lows, highs = (
                np.atleast_3d(each)[..., unit]
                for each in (bins.mean.values, bins.minimum, bins.maximum)
            )
            suffix = f", unit {value.unit.values[unit]}" if value.sizes.get("unit", 1) > 1 else ""
            band(panel, bins.mean.time.values, means, f"{group.name}{suffix}")
            if bins.is_reduced:
                draw_envelope(
                    panel, bins.mean.time.values, mean_and_sd(lows)[0], mean_and_sd(highs)[0]
                )
    if len(set(units.values())) > 1:
        raise OptionError(f"the records have different units: {units}\n  Give each its own panel.")
    panel.set(xlabel="time (s)", ylabel=make_label(", ".join(names), units[names[0]]))
    legend(panel)


def label_sorted_units(panel: Axes, tree: xr.DataTree, name: str, selection: Selection) -> bool:
    """Returns whether the record's units are sorted, and says so on their axis."""
    group = tree[name]
    if not selection.sorts(group.attrs.get("unit_count", group.sizes.get("unit", -1))):
        return False
    for axis in (panel.xaxis, panel.yaxis):
        if axis.get_label_text().startswith("unit"):
            axis.set_label_text(f"{axis.get_label_text()}, sorted by {selection.sort_by}")
    return True


def is_all_zero(group: xr.DataTree) -> bool:
    """A large record is not read for this, and counts as having values."""
    if "value" not in group or group["value"].size > MAX_VALUES_PER_READ:
        return False
    return not group["value"].values.any()


def list_default_records(tree: xr.DataTree) -> tuple[list[str], list[str]]:
    """The records that have samples: those to draw, and those that are 0 throughout."""
    names = [
        name
        for name, group in tree.children.items()
        if name != "agents" and ("value" not in group or group["value"].size)
    ]
    zero_names = [name for name in names if is_all_zero(tree[name])]
    if len(zero_names) == len(names):
        return names, []
    return [name for name in names if name not in zero_names], zero_names


def draw_result(
    path: Path,
    records: Sequence[str] = (),
    *,
    agent: int | None = None,
    window: tuple[float, float] | None = None,
    sort_by: str | None = None,
    overlay: bool = False,
    phases: bool = False,
    units: str | Sequence[str] = (),
) -> Figure:
    """The arguments are those of hebbly.Result.plot."""
    prefixes = parse_units(units)
    with open_result(path) as tree:
        names, zero_names = (list(records), []) if records else list_default_records(tree)
        if not names or "format" not in tree.attrs or "agents" not in tree.children:
            raise ValueError("the file has no record with a sample")
        contents = [name.split("+") for name in (["+".join(names)] if overlay else names)]
        for content in contents:
            for name in content:
                get_group(tree, name)
        selection = make_selection(tree, agent, window, sort_by)
        figure, panels = grid(len(contents))
        if zero_names:
            figure.supxlabel(f"0 throughout, and not drawn: {', '.join(zero_names)}", fontsize=8)
        is_sorted = False
        for panel, content in zip(panels, contents, strict=True):
            if len(content) > 1:
                draw_overlay(panel, tree, content, selection)
            else:
                draw_record(panel, tree, content[0], selection=selection)
            is_sorted |= any(label_sorted_units(panel, tree, name, selection) for name in content)
            if window is not None and panel.get_xlabel().startswith("time (s)"):
                panel.set_xlim(*window)
            if phases:
                mark_phases(panel, tree)
        if sort_by is not None and not is_sorted:
            raise OptionError(
                f"no record in the figure has as many units as {sort_by}\n"
                "  Sort by a record of the same population."
            )
    scale_units(figure, prefixes)
    return figure
