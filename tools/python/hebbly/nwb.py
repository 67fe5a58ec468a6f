"""Write a simulated recording as an NWB 2 file, for `Recording.to_nwb`."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pynwb
import xarray as xr

from hebbly import _core

SIMULATED = "Simulated with Hebbly. No animal or microscope was involved."
SYNTHETIC = "http://purl.obolibrary.org/obo/NCBITaxon_32630"


def write_nwb(
    recording: xr.Dataset,
    spikes: tuple[Sequence[float], Sequence[int]] | None,
    path: Path,
    indicator: str,
    metadata: Mapping[str, object],
) -> None:
    """Write a simulated recording and its trials to a new NWB 2 file.

    Parameters
    ----------
    recording : xarray.Dataset
        The recording, in the layout of `Recording.to_xarray`.
    spikes : tuple of (times, unit indices), or None
        Spikes to write instead of the traces. Times are in seconds.
    path : pathlib.Path
        The file to create.
    indicator : str
        The name of the calcium indicator.
    metadata : mapping
        Arguments of `pynwb.NWBFile`, which override the defaults.

    Raises
    ------
    UserError
        If `path` exists.
    """
    if path.exists():
        raise _core.UserError(f"{path}: the file exists\n  Choose another.")
    # NWB's checks ask for a species, an age and a sex: a synthetic construct, any age, and unknown.
    subject = pynwb.file.Subject(
        subject_id="agent", description=SIMULATED, species=SYNTHETIC, age="P0D/", sex="U"
    )
    file = pynwb.NWBFile(
        **{
            "session_description": SIMULATED,
            "experiment_description": SIMULATED,
            "identifier": str(uuid.uuid4()),
            "session_start_time": datetime.now().astimezone(),
            "keywords": ["simulation"],
            "subject": subject,
            **metadata,
        }
    )
    if spikes is None:
        add_traces(file, recording, indicator)
    else:
        add_units(file, recording, *spikes)
    add_trials(file, recording)
    with pynwb.NWBHDF5IO(path, "x") as io:
        io.write(file)


def add_units(
    file: pynwb.NWBFile, recording: xr.Dataset, times: Sequence[float], units: Sequence[int]
) -> None:
    """Add a ``Units`` table with the spike train of each unit.

    Parameters
    ----------
    file : pynwb.NWBFile
        The file to add to.
    recording : xarray.Dataset
        The recording, in the layout of `Recording.to_xarray`.
    times : sequence of float
        The time of each spike, in seconds.
    units : sequence of int
        The index of the unit that fired each spike.
    """
    ends = np.bincount(np.asarray(units, int), minlength=recording.sizes["unit"]).cumsum()
    trains = np.split(np.asarray(times)[np.lexsort((times, units))], ends[:-1])
    observed = [[recording.time.values[0], recording.time.values[-1] + 1 / recording.rate]]
    file.units = pynwb.misc.Units(name="units", description=SIMULATED)
    for identifier, train in zip(recording.unit.values, trains, strict=True):
        file.add_unit(id=int(identifier), spike_times=train, obs_intervals=observed)


def add_traces(file: pynwb.NWBFile, recording: xr.Dataset, indicator: str) -> None:
    """Add the traces as a dF/F ``RoiResponseSeries`` in the processing module ``ophys``.

    Parameters
    ----------
    file : pynwb.NWBFile
        The file to add to.
    recording : xarray.Dataset
        The recording, in the layout of `Recording.to_xarray`.
    indicator : str
        The name of the calcium indicator.
    """
    module = file.create_processing_module(name="ophys", description=SIMULATED)
    rois = add_cells(file, module, recording, indicator)
    times = recording.time.values
    is_regular = np.allclose(np.diff(times), 1 / recording.rate)
    timing = (
        {"starting_time": times[0], "rate": recording.rate} if is_regular else {"timestamps": times}
    )
    module.add(pynwb.ophys.DfOverF()).create_roi_response_series(
        name="RoiResponseSeries",
        description=SIMULATED,
        unit="n.a.",
        rois=rois,
        data=pynwb.H5DataIO(recording.traces.values.T, compression="gzip"),
        **timing,
    )


def add_cells(
    file: pynwb.NWBFile, module: pynwb.ProcessingModule, recording: xr.Dataset, indicator: str
) -> object:
    """Add an imaging plane with one ROI for each unit.

    Simulated units have no position, so the ROIs are consecutive pixels of one row.

    Parameters
    ----------
    file : pynwb.NWBFile
        The file to add to.
    module : pynwb.ProcessingModule
        The module that receives the segmentation.
    recording : xarray.Dataset
        The recording, in the layout of `Recording.to_xarray`.
    indicator : str
        The name of the calcium indicator.

    Returns
    -------
    hdmf.common.DynamicTableRegion
        A table region that refers to all the ROIs.
    """
    plane = file.create_imaging_plane(
        name="plane",
        description=SIMULATED,
        indicator=indicator,
        location="simulated",
        excitation_lambda=np.nan,
        imaging_rate=recording.rate,
        device=file.create_device(name="Hebbly", description=SIMULATED),
        optical_channel=pynwb.ophys.OpticalChannel(
            name="channel", description=SIMULATED, emission_lambda=np.nan
        ),
    )
    cells = module.add(pynwb.ophys.ImageSegmentation()).create_plane_segmentation(
        name="PlaneSegmentation", description=SIMULATED, imaging_plane=plane
    )
    for column in range(recording.sizes["unit"]):
        cells.add_roi(pixel_mask=[(column, 0, 1.0)])
    return cells.create_roi_table_region(description="All units", region=list(range(len(cells))))


def add_trials(file: pynwb.NWBFile, recording: xr.Dataset) -> None:
    """Add the trials and their labels, if the trials have stop times.

    Parameters
    ----------
    file : pynwb.NWBFile
        The file to add to.
    recording : xarray.Dataset
        The recording, in the layout of `Recording.to_xarray`.
    """
    if "stop" not in recording:
        return
    for start, stop in zip(recording.start.values, recording.stop.values, strict=True):
        file.add_trial(start_time=start, stop_time=stop)
    for name, values in recording.drop_vars(["traces", "start", "stop"]).items():
        file.add_trial_column(
            name=name, description=f"The model's {name}", data=values.values.tolist()
        )
