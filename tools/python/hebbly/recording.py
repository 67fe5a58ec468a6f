"""Read a population's activity and trials, from an experiment or a simulation."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hebbly import _core
from hebbly._options import FilePath, Scratch, fill, refuse, to_real_array, warn

if TYPE_CHECKING:
    import xarray as xr

    from hebbly.result import Result

_State = tuple[Path | ArrayLike, "Result | None", dict[str, object]]


def _to_dataset(read: _core.Recording) -> "xr.Dataset":
    import xarray as xr

    if read.is_divided_by_trial:
        raise _core.UserError('dF/F by trial has no whole traces\n  Use dff="running".')
    labels = {name: ("trial", values) for name, values in read.labels.items() if name != "trial"}
    times = {"start": read.starts} | ({"stop": read.stops} if read.stops else {})
    return xr.Dataset(
        {
            **labels,
            **{name: ("trial", values, {"units": "s"}) for name, values in times.items()},
            "traces": (("unit", "time"), read.values),
        },
        coords={"unit": read.rois, "time": ("time", read.times, {"units": "s"})},
        attrs={"rate": read.rate, "signal": read.signal},
    )


def _save_events(events: object, directory: Path) -> Path:
    import pandas as pd

    remedy = 'Give a path, a DataFrame, or a dict of equally long columns such as "time".'
    if not isinstance(events, Mapping | pd.DataFrame):
        refuse("events", events, remedy)
    try:
        table = pd.DataFrame(events)
    except ValueError:
        refuse("events", events, remedy)
    has_named_index = any(table.index.names) and not set(table.index.names) & set(table.columns)
    table.to_csv(directory / "events.csv", index=has_named_index)
    return directory / "events.csv"


def _save_times(times: object, directory: Path) -> Path:
    array = to_real_array("times", times)
    if array.ndim != 1:
        refuse("times", times, "Give a path, or an array with the time of each frame.")
    np.save(directory / "times.npy", array)
    return directory / "times.npy"


class Recording:
    """A population's activity over time, with its trials.

    The file is not read until its content is needed. The options correspond to those of ``hebbly
    data``, with times in seconds. docs/imaging.md describes the supported formats.

    Parameters
    ----------
    path : str, path-like or array_like
        A recording's file, a Suite2p directory, or a result file. Or the traces themselves, with a
        row for each unit and NaN for a dropped frame, which need `rate` or `times`.
    _result : Result, optional
        For internal use by `Result.recording`.
    series : str, optional
        The traces to read, if the file has several.
    rate : float, optional
        The frame rate in Hz, which overrides the file's. For spikes, the rate of the bins.
    times : str, path-like or array_like, optional
        The time of each frame, or a file or MATLAB variable that holds those times.
    trim : bool, default False
        Whether to drop surplus frames or timestamps if their numbers differ.
    units_in : {"rows", "columns"}, optional
        The axis of the array that holds the units.
    signal : {"fluorescence", "dff", "demixed", "deconvolved", "spikes"}, optional
        The kind of signal, which overrides what the file declares.
    all_cells : bool, default False
        Whether to keep rejected ROIs.
    neuropil : float, optional
        The fraction of the neuropil to subtract. The default is the file's value, or 0.7.
    events : str, path-like, pandas.DataFrame or dict, optional
        A CSV file, a DataFrame or a dict of columns, with a row for each trial. It has a column
        ``time`` or ``start``, optionally ``stop``, and any labels.
    trials : str, optional
        The table of the file that holds the trials.
    align : str, optional
        The trial column with the times to align to.
    where : dict, optional
        The label values of the trials to keep, as in ``{"event": ["plus", "minus"]}``.
    dff : {"running", "trial"}, optional
        The baseline with which to compute dF/F.
    dff_window : float, default 60
        The window of the running baseline.
    dff_baseline : (float, float), default (-1, 0)
        The baseline interval of each trial.
    segments : list of int, optional
        The frames at which concatenated recordings begin.
    agent : int, default 0
        For a result file, the index on its agent axis.

    Attributes
    ----------
    path : pathlib.Path
        The absolute path of the recording.

    Raises
    ------
    UserError
        If an option is unknown or invalid.
    """

    def __init__(
        self, path: FilePath | ArrayLike, _result: "Result | None" = None, **options: object
    ) -> None:
        self._scratch = None
        if not isinstance(path, str | os.PathLike):
            traces = to_real_array("traces", path)
            if traces.ndim != 2:
                refuse("traces", path, "Give a path, or an array with a row for each unit.")
            self._scratch = Scratch()
            path = self._scratch.path / "traces.npy"
            np.save(path, traces)
            options.setdefault("units_in", "rows")
        self.path = Path(path).absolute()
        self._result = _result  # keeps a temporary result file alive
        self._arguments = dict(options)
        self._options = _core.ReadOptions()
        self._option_scratch = None
        for name, save_option in (("events", _save_events), ("times", _save_times)):
            value = options.get(name)
            if value is not None and not isinstance(value, str | os.PathLike):
                self._option_scratch = self._option_scratch or Scratch()
                options[name] = save_option(value, self._option_scratch.path)
                self._arguments[name] = copy.deepcopy(value)
        where = options.get("where")
        if isinstance(where, str):
            refuse("where", where, 'Give a dict, as in {"event": ["plus", "minus"]}.')
        if isinstance(where, dict):
            options["where"] = [
                f"{name}=" + ",".join(f'"{value}"' for value in np.atleast_1d(values))
                for name, values in where.items()
            ]
        fill([self._options], options)

    def __getstate__(self) -> _State:
        source = self.path if self._scratch is None else np.load(self.path)
        return source, self._result, self._arguments

    def __setstate__(self, state: _State) -> None:
        path, result, options = state
        Recording.__init__(self, path if result is None else result.path, result, **options)

    def get_path(self) -> Path:
        """Return the path from which the recording is read.

        Returns
        -------
        pathlib.Path
            The absolute path.

        Raises
        ------
        UserError
            If the recording comes from a `Result` whose file another run has replaced.
        """
        return self.path if self._result is None else self._result.get_path()

    def _read(self) -> _core.Recording:
        read = _core.read_recording(self.get_path(), self._options)
        warn(read.warnings)
        return read

    def to_xarray(self) -> "xr.Dataset":
        """Read the traces and trials.

        Returns
        -------
        xarray.Dataset
            ``traces`` has the axes ``unit`` and ``time``. Along the axis ``trial`` are ``start``,
            ``stop`` if it is known, and the labels. The attributes are ``rate`` and ``signal``.

        Raises
        ------
        UserError
            If the file cannot be read, or ``dff="trial"`` was given, which yields no continuous
            traces.

        Warns
        -----
        UserWarning
            If cells are excluded, or the file needs a correction such as transposing.
        """
        return _to_dataset(self._read())

    def to_nwb(self, path: FilePath, indicator: str = "unknown", **metadata: object) -> None:
        """Write a simulated recording to a new NWB 2 file.

        Traces are written as dF/F with a one-pixel ROI for each unit, and spikes as a ``Units``
        table. The file states that it is simulated.

        Parameters
        ----------
        path : str or path-like
            The file to create.
        indicator : str, default "unknown"
            The name of the calcium indicator.
        **metadata
            Arguments of `pynwb.NWBFile`, which override the defaults.

        Raises
        ------
        UserError
            If `path` exists, or the recording cannot be read or does not come from a result.
        ImportError
            If pynwb is not installed.
        """
        from hebbly.nwb import write_nwb

        arguments = self._arguments | {"keeps_spikes": True}
        read = Recording(self.get_path(), None, **arguments)._read()
        if read.format != "Hebbly result" or read.signal not in ("simulated", "spike rate"):
            raise _core.UserError(f"{path}: the recording is not simulated\n  Export a result's.")
        spikes = (read.spike_times, read.spike_units) if read.signal == "spike rate" else None
        write_nwb(_to_dataset(read), spikes, Path(path), indicator, metadata)
