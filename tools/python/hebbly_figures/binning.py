"""Reduces axes that are longer than a panel is wide, from every sample and without aliasing."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hebbly_figures.panels import Values

MAX_VALUES_PER_READ = 1 << 24


@dataclass(frozen=True)
class Bins:
    """Each bin has the coordinates of its first sample."""

    mean: xr.DataArray
    minimum: Values
    maximum: Values
    is_reduced: bool

    def get_typical_range(self) -> tuple[float, float]:
        """A color scale that covers this shows a rhythm that the means cancel as flat."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # all values may be missing
            return float(np.nanmedian(self.minimum)), float(np.nanmedian(self.maximum))


def reduce_to_bins(array: xr.DataArray, **max_sizes: int) -> Bins:
    """Reads the array in parts, so it may be larger than memory. Missing values are skipped."""
    widths = [
        math.ceil(size / max_sizes.get(str(axis), size)) for axis, size in array.sizes.items()
    ]
    if max(widths) == 1:
        loaded = array.compute()
        return Bins(loaded, loaded.values, loaded.values, False)
    split_axis = int(np.argmax(np.array(array.shape) / widths * (np.array(widths) > 1)))
    bin_size = array.size // array.shape[split_axis] * widths[split_axis]
    part_length = widths[split_axis] * max(1, MAX_VALUES_PER_READ // bin_size)
    parts = []
    for start in range(0, array.shape[split_axis], part_length):
        values = array[{array.dims[split_axis]: slice(start, start + part_length)}].values
        is_present = np.isfinite(values)
        statistics = [np.where(is_present, values, 0.0), is_present, values, values]
        for axis, width in enumerate(widths):
            starts = np.arange(0, values.shape[axis], width)
            statistics = [
                function.reduceat(statistic, starts, axis, dtype=float)
                for function, statistic in zip(
                    (np.add, np.add, np.fmin, np.fmax), statistics, strict=True
                )
            ]
        parts.append(np.array(statistics))
    sums, counts, minimum, maximum = np.concatenate(parts, split_axis + 1)
    firsts = array[tuple(slice(None, None, width) for width in widths)]
    means = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
    return Bins(firsts.copy(data=means), minimum, maximum, True)
