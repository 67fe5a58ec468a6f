"""Changes the units of a finished panel's axes, and marks phases on it."""

import json
import math
import re
from collections.abc import Sequence

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from hebbly_figures.selection import OptionError

EXPONENTS = {"f": -15, "p": -12, "n": -9, "µ": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9}
SYMBOLS = "s|V|A|m|M|Hz|S|F|ohm"
UNIT = re.compile(f"([fpnuµmkMG]?)({SYMBOLS})")
LABEL = re.compile(rf"(.*) \(({SYMBOLS})\)(.*)")


def parse_units(units: str | Sequence[str]) -> dict[str, str]:
    """The prefix for each SI symbol, from texts such as "mV"."""
    prefixes = {}
    for unit in [units] if isinstance(units, str) else units:
        if not (match := UNIT.fullmatch(unit)):
            raise OptionError(f"unknown unit {unit!r}\n  Give one with an SI prefix, such as mV.")
        prefixes[match[2]] = match[1].replace("u", "µ")
    return prefixes


def choose_prefix(symbol: str, magnitude: float) -> str:
    """The prefix that puts `magnitude` between 1 and 1000. Usual times and rates get none."""
    if not 0 < magnitude < math.inf or (symbol in ("s", "Hz") and magnitude >= 0.1):
        return ""
    exponent = min(max(3 * math.floor(math.log10(magnitude) / 3), -15), 9)
    return next(prefix for prefix, own in EXPONENTS.items() if own == exponent)


def scale_units(figure: Figure, prefixes: dict[str, str]) -> None:
    """Changes the ticks and the label of each axis whose label has an SI unit, but not the data."""
    for panel in figure.axes:
        for axis in (panel.xaxis, panel.yaxis):
            if not (match := LABEL.fullmatch(axis.get_label_text())):
                continue
            name, symbol, rest = match.groups()
            limits = panel.get_xlim() if axis is panel.xaxis else panel.get_ylim()
            prefix = prefixes.get(symbol, choose_prefix(symbol, max(map(abs, limits))))
            if prefix:
                scale = 10.0 ** EXPONENTS[prefix]
                axis.set_major_formatter(
                    FuncFormatter(
                        lambda value, _, scale=scale: f"{round(value / scale, 9) + 0:.9g}"
                    )
                )
                axis.set_label_text(f"{name} ({prefix}{symbol}){rest}")


def mark_phases(panel: Axes, tree: xr.DataTree) -> None:
    """Draws a line where each top-level phase begins, and its name above the panel."""
    if "phases" not in tree.attrs:
        raise OptionError("the result does not list its phases\n  Run the model again.")
    if not panel.get_xlabel().startswith("time (s)"):
        return
    left, right = panel.get_xlim()
    for name, (start, stop) in json.loads(tree.attrs["phases"]).items():
        if left < start < right and start > 0:
            panel.axvline(start, color="0.5", lw=0.8, ls="--")
        if max(start, left) < min(stop, right):
            middle = (max(start, left) + min(stop, right)) / 2
            text = panel.text(middle, 1, name, transform=panel.get_xaxis_transform())
            text.set(ha="center", va="bottom", fontsize=7, color="0.4")
    panel.set_title(panel.get_title(), fontsize=10, pad=14)
