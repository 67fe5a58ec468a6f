"""Selects the part of a record that a figure shows: an agent, a time window, an order of units."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from hebbly_figures.panels import Values

MAX_EVENTS = 2_000_000


class OptionError(ValueError):
    """An option of a figure does not suit the result."""


class UnknownRecord(KeyError):
    """The result has no record of that name."""


@dataclass(frozen=True)
class Selection:
    agent: int | None = None
    window: tuple[float, float] | None = None
    sort_by: str | None = None
    unit_order: Values | None = None  # the positions of the units, in ascending order of `sort_by`

    def sorts(self, unit_count: int) -> bool:
        return self.unit_order is not None and len(self.unit_order) == unit_count


def get_group(tree: xr.DataTree, name: str) -> xr.DataTree:
    names = [other for other in tree.children if other != "agents"]
    if name not in names:
        raise UnknownRecord(f"there is no record {name!r}, only {', '.join(names)}")
    return tree.children[name]


def make_selection(
    tree: xr.DataTree, agent: int | None, window: tuple[float, float] | None, sort_by: str | None
) -> Selection:
    agent_count = tree["agents"].sizes["agent"]
    if agent is not None and not 0 <= agent < agent_count:
        raise OptionError(f"agent {agent} is out of range\n  Give one from 0 to {agent_count - 1}.")
    if window is not None and not window[0] < window[1]:
        raise OptionError(f"the window {window} is empty\n  Give its start, and then its end.")
    if sort_by is None:
        return Selection(agent, window)
    group = get_group(tree, sort_by)
    if "value" not in group or "unit" not in group["value"].dims:
        raise OptionError(f"{sort_by} has no value per unit\n  Sort by a record of a population.")
    samples = group["value"][agent or 0]
    last = samples.isel({axis: -1 for axis in samples.dims if axis != "unit"})
    return Selection(agent, window, sort_by, np.argsort(last.values, kind="stable"))


def select_values(group: xr.DataTree, selection: Selection) -> xr.DataArray:
    """The record's lazy value, with indices in place of any names that an edge list gave its units.

    A record with trials keeps the trials that overlap the window.
    """
    value = group["value"]
    assert isinstance(value, xr.DataArray)
    first_indices = dict.fromkeys(("unit", "target"), group.attrs.get("first_unit")) | {"source": 0}
    value = value.assign_coords(
        {
            axis: first + np.arange(value.sizes[axis])
            for axis, first in first_indices.items()
            if axis in value.dims and first is not None
        }
    )
    if selection.agent is not None:
        value = value[selection.agent : selection.agent + 1]
    if selection.window is not None:
        times = value.time.values
        is_inside = (times >= selection.window[0]) & (times <= selection.window[1])
        rows = np.flatnonzero(is_inside.reshape(len(times), -1).any(1))
        if len(rows) == 0:
            raise OptionError(
                f"{group.name} has no sample from {selection.window[0]:g} to "
                f"{selection.window[1]:g} s\n  Change the window, or choose other records."
            )
        value = value[:, rows[0] : rows[-1] + 1]
    if selection.sorts(value.sizes.get("unit", -1)):
        value = value.isel(unit=selection.unit_order).assign_coords(unit=range(value.sizes["unit"]))
    return value


def select_events(group: xr.DataTree, selection: Selection) -> tuple[Values, Values, bool]:
    """The times and units of one agent's first events, and whether any later ones are left out."""
    start, end = selection.window or (-np.inf, np.inf)
    times, units = [np.empty(0)], [np.empty(0, int)]
    for first in range(0, group.sizes["event"], MAX_EVENTS):
        part = group.to_dataset().isel(event=slice(first, first + MAX_EVENTS))
        time = part.time.values
        is_shown = (part.agent.values == (selection.agent or 0)) & (time >= start) & (time <= end)
        times.append(time[is_shown])
        units.append(part.unit.values[is_shown])
        if sum(map(len, times)) > MAX_EVENTS:
            break
    time, unit = np.concatenate(times), np.concatenate(units)
    if selection.unit_order is not None and selection.sorts(group.attrs["unit_count"]):
        unit = np.argsort(selection.unit_order)[unit - group.attrs["first_unit"]]
    return time[:MAX_EVENTS], unit[:MAX_EVENTS], len(time) > MAX_EVENTS
