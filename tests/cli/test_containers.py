"""One recording gives the same traces, cells and kind of signal from every container."""

import warnings
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np
import pynwb
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
from conftest import ROOT, get_error_message, hebbly_json

import hebbly

START_TIME = datetime(2020, 1, 1, tzinfo=UTC)


def read(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return hebbly.Recording(path, **options).to_xarray()


def assert_recording(path, expected, signal, /, **options):
    recording = read(path, **options)
    np.testing.assert_allclose(recording.traces, expected, rtol=1e-5, atol=1e-5, err_msg=str(path))
    assert (recording.signal, recording.rate) == (signal, 10)


def draw_plane(seed, frame_count=40):
    random = np.random.default_rng(seed)
    roi_count = random.integers(3, 9)
    is_cell = random.permutation(np.arange(roi_count) < random.integers(1, roi_count))
    arrays = {
        name: random.uniform(low, 2 * low, (roi_count, frame_count)).astype("f4")
        for name, low in {"F": 100, "Fneu": 20, "spks": 1}.items()
    }
    return arrays | {"iscell": np.c_[is_cell, 0.1 + 0.8 * is_cell]}


def get_cells(*planes):
    frame_count = min(plane["F"].shape[1] for plane in planes)
    return np.vstack(
        [(p["F"] - 0.7 * p["Fneu"])[p["iscell"][:, 0] > 0, :frame_count] for p in planes]
    )


def write_plane(directory, plane):
    Path(directory).mkdir(parents=True)
    roi_count, frame_count = plane["F"].shape
    stat = [{"ypix": [k], "xpix": [k], "lam": [1.0], "med": [k, k]} for k in range(roi_count)]
    ops = {"fs": 10.0, "nframes": frame_count, "Ly": 9, "Lx": 9, "nplanes": 1, "nchannels": 1}
    for name, array in (plane | {"stat": np.array(stat), "ops": np.array(ops)}).items():
        np.save(f"{directory}/{name}.npy", array)


def combine_planes(*planes):
    frame_count = max(plane["F"].shape[1] for plane in planes)

    def pad(name, array):
        return (
            array
            if name == "iscell"
            else np.pad(array, [(0, 0), (0, frame_count - array.shape[1])])
        )

    return {name: np.vstack([pad(name, plane[name]) for plane in planes]) for name in planes[0]}


def create_nwb(roi_count, ids=None, **columns):
    file = pynwb.NWBFile("", "id", START_TIME)
    channel = pynwb.ophys.OpticalChannel(name="green", description="", emission_lambda=510.0)
    plane = file.create_imaging_plane(
        "plane", channel, "", file.create_device("scope"), 920.0, "GCaMP6s", "V1"
    )
    module = file.create_processing_module("ophys", "")
    table = module.add(pynwb.ophys.ImageSegmentation()).create_plane_segmentation(
        "", plane, "cells"
    )
    for row in range(roi_count):
        table.add_roi(id=row if ids is None else ids[row], pixel_mask=[(row, row, 1.0)])
    for name, values in columns.items():
        table.add_column(name, "", data=values)
    return file, module, table


def add_series(module, table, path, traces, first_row=0, transposed=False):
    container, name = path.split("/")
    if container not in module.data_interfaces:
        module.add(pynwb.ophys.Fluorescence(name=container))
    rois = table.create_roi_table_region("", region=list(range(first_row, first_row + len(traces))))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module[container].create_roi_response_series(
            name=name, data=traces if transposed else traces.T, rois=rois, unit="1", rate=10.0
        )


def save_nwb(file, path="data.nwb"):
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


def write_suite2p_nwb(planes, has_plane_names, transposed=False):
    whole = combine_planes(*planes)
    file, module, table = create_nwb(len(whole["F"]), iscell=whole["iscell"])
    for key, container in {"F": "Fluorescence", "Fneu": "Neuropil", "spks": "Deconvolved"}.items():
        first_row = 0
        for index, plane in enumerate(planes if has_plane_names else [whole]):
            name = f"plane{index}" if has_plane_names else container
            add_series(module, table, f"{container}/{name}", plane[key], first_row, transposed)
            first_row += len(plane[key])
    return save_nwb(file)


def convert_with_neuroconv(*interfaces):
    import neuroconv

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        converter = neuroconv.ConverterPipe({f"{k}": each for k, each in enumerate(interfaces)})
        metadata = converter.get_metadata()
        metadata["NWBFile"]["session_start_time"] = START_TIME
        converter.run_conversion("neuroconv.nwb", metadata=metadata, overwrite=True)
    return "neuroconv.nwb"


@pytest.mark.parametrize("seed", range(4))
def test_a_suite2p_recording_is_the_same_from_every_container(seed):
    from neuroconv.datainterfaces import Suite2pSegmentationInterface

    planes = [draw_plane([seed, index]) for index in range(1 + seed % 3)]
    for index, plane in enumerate(planes):
        write_plane(f"suite2p/plane{index}", plane)
    scipy.io.savemat("Fall.mat", combine_planes(*planes) | {"ops": {"fs": 10}})
    expected = get_cells(*planes), "fluorescence"
    assert_recording("suite2p", *expected, rate=10)
    assert_recording("Fall.mat", *expected)
    for has_plane_names in False, True:
        assert_recording(write_suite2p_nwb(planes, has_plane_names, seed % 2 == 1), *expected)
    interfaces = [
        Suite2pSegmentationInterface("suite2p", plane_name=f"plane{index}")
        for index in range(len(planes))
    ]
    assert_recording(convert_with_neuroconv(*interfaces), *expected)


def write_caiman(seed, **estimates):
    plane = draw_plane(seed)
    roi_count = len(plane["F"])
    is_cell = plane["iscell"][:, 0] > 0
    masks = scipy.sparse.eye(81, roi_count, format="csc")
    estimates = {
        **{"C": plane["F"], "YrA": plane["Fneu"], "S": plane["spks"], "F_dff": plane["F"] / 200},
        **{"b": np.ones((81, 1)), "f": np.ones((1, 40)), "dims": (9, 9)},
        **{
            "idx_components": np.flatnonzero(is_cell),
            "idx_components_bad": np.flatnonzero(~is_cell),
        },
        **{f"A/{name}": getattr(masks, name) for name in ("data", "indices", "indptr", "shape")},
        **estimates,
    }
    with h5py.File("caiman.hdf5", "w") as file:
        file["params/data/fr"], file["params/data/dims"] = 10, (9, 9)
        for name, value in estimates.items():
            file[f"estimates/{name}"] = value
    return plane, is_cell


@pytest.mark.parametrize("seed", range(4))
def test_a_caiman_recording_is_the_same_from_neuroconv(seed):
    from neuroconv.datainterfaces import CaimanSegmentationInterface

    has_dff = seed % 2 == 0
    plane, is_cell = write_caiman(seed, **{} if has_dff else {"F_dff": "NoneType"})
    traces, signal = (
        (plane["F"] / 200, "dF/F") if has_dff else (plane["F"] + plane["Fneu"], "demixed")
    )
    for path in "caiman.hdf5", convert_with_neuroconv(CaimanSegmentationInterface("caiman.hdf5")):
        assert_recording(path, traces[is_cell], signal)


def test_caiman_without_a_background_is_not_dff_and_its_gui_decides():
    plane, is_cell = write_caiman(0, b="NoneType", f="NoneType")
    assert_recording("caiman.hdf5", plane["F"][is_cell] / 200, "demixed")
    assert_recording("caiman.hdf5", plane["F"][is_cell] / 200, "dF/F", signal="dff")
    write_caiman(0, accepted_list=[2, 0])
    assert read("caiman.hdf5").unit.values.tolist() == [0, 2]


def test_suite2p_planes_with_a_gap_a_flyback_and_uneven_lengths():
    planes = [draw_plane(0), draw_plane(1), draw_plane(2, 39)]
    for number, plane in zip((0, 2, 10), planes, strict=True):
        write_plane(f"suite2p/plane{number}", plane)
    Path("suite2p/plane3").mkdir()
    write_plane("suite2p/combined", combine_planes(*planes))
    for path in "suite2p", "suite2p/combined":
        assert_recording(path, get_cells(*planes), "fluorescence", rate=10)
    assert "plane3" in hebbly_json("data", "suite2p", "--rate=10")["warnings"][0]
    write_plane("suite2p/plane11", draw_plane(3, 30))
    assert "40 frames, and another 30" in get_error_message("data", "suite2p", "--rate=10")


def test_the_curated_iscell_is_told_by_its_content():
    planes = [draw_plane(0), draw_plane(1)]
    combined = combine_planes(*planes)
    combined["iscell"][-1, 0] = 1 - combined["iscell"][-1, 0]
    for name, plane in {"combined": combined, "plane0": planes[0], "plane1": planes[1]}.items():
        write_plane(f"suite2p/{name}", plane)
    assert_recording("suite2p", get_cells(combined), "fluorescence", rate=10)
    planes[0]["iscell"][0, 0] = 1 - planes[0]["iscell"][0, 0]
    np.save("suite2p/plane0/iscell.npy", planes[0]["iscell"])
    assert "either could be the curated one" in get_error_message("data", "suite2p", "--rate=10")
    np.save("suite2p/combined/iscell.npy", combine_planes(draw_plane(0), draw_plane(1))["iscell"])
    assert_recording("suite2p", get_cells(*planes), "fluorescence", rate=10)


@pytest.mark.parametrize("column", ["valid_roi", "is_accepted", "keep", "Accepted"])
def test_nwb_flags_and_identifiers(column):
    traces = draw_plane(0)["F"][:3]
    file, module, table = create_nwb(3, ids=[100, 105, 230], **{column: [True, False, True]})
    add_series(module, table, "Fluorescence/DfOverF", traces / 200)
    assert_recording(save_nwb(file), traces[[0, 2]] / 200, "dF/F")
    assert read("data.nwb").unit.values.tolist() == [100, 230]


def test_nwb_with_a_time_series_for_each_cell():
    traces = np.random.default_rng(0).normal(size=(12, 40))
    file = pynwb.NWBFile("", "id", START_TIME)
    for name, data in {
        "speed": traces[0],
        **{f"cell_{k}": v for k, v in enumerate(traces)},
    }.items():
        file.add_acquisition(pynwb.TimeSeries(name=name, data=data, unit="1", rate=10.0))
    assert_recording(save_nwb(file), traces, "unknown")
    assert_recording("data.nwb", traces[:1], "unknown", series="speed")


def test_numbered_series_that_follow_each_other_are_not_cells():
    file = pynwb.NWBFile("", "id", START_TIME)
    for index in range(2):
        timing = {"starting_time": 4.0 * index, "rate": 10.0}
        file.add_acquisition(pynwb.TimeSeries(f"trial{index}", np.ones(40), "1", **timing))
    assert "differ in their start or rate" in get_error_message("data", save_nwb(file))


def test_a_trace_named_neuron_is_not_a_list_of_spikes():
    Path("a.csv").write_text("time,neuron\n0,0.5\n0.1,2\n")
    assert_recording("a.csv", [[0.5, 2]], "unknown")


def test_nwb_trial_columns_invalid_times_and_alignment():
    file, module, table = create_nwb(3)
    add_series(module, table, "Fluorescence/traces", draw_plane(0, 100)["F"][:3])
    for start in range(1, 7):
        file.add_trial(start_time=float(start), stop_time=start + 0.9)
    columns = {
        "start": ["north", "south"] * 3,
        "stimulus": ["a", "b"] * 3,
        "stimulus_index": [0, 1] * 3,
        "tone": np.float32([0.1, 0.3] * 3),
        "correct": [True, False] * 3,
        "session": [2**60, 2**60 + 1] * 3,
        "reward_time": [1.5, 2.5, 3.5, np.nan, 5.25, 6.5],
    }
    for name, values in columns.items():
        file.add_trial_column(name, "", data=values)
    file.add_invalid_time_interval(start_time=0.0, stop_time=2.5)
    save_nwb(file)
    assert read("data.nwb").start.values.tolist() == [3, 4, 5, 6]
    for name, values in list(columns.items())[:-1]:
        assert read("data.nwb", where={name: str(values[0])}).start.values.tolist() == [3, 5], name
    assert read("data.nwb", align="reward_time").start.values.tolist() == [3.5, 5.25, 6.5]
    assert read("data.nwb", align="stop_time").start.values.tolist() == [3.9, 4.9, 5.9, 6.9]
    assert 'holds "a"' in get_error_message("data", "data.nwb", "--align=stimulus")


def test_nwb_events_and_bids():
    file, module, table = create_nwb(3)
    add_series(module, table, "Fluorescence/traces", draw_plane(0)["F"][:3])
    events = file.create_events_table(name="tones", description="")
    for time in 2.0, 1.0:
        events.add_row(timestamp=time)
    assert read(save_nwb(file)).start.values.tolist() == [1, 2]
    Path("events.tsv").write_text("onset\tduration\ttrial_type\n1\t0.5\t1.1\n2\t0.25\t1.10\n")
    trials = read("data.nwb", events="events.tsv")
    assert trials.stop.values.tolist() == [1.5, 2.25]
    assert trials.trial_type.values.tolist() == ["1.1", "1.10"]
    Path("events.tsv").write_text(
        "onset\tduration\tday\n1\tn/a\t20240101120001\n2\t1\t20240101120002\n"
    )
    trials = read("data.nwb", events="events.tsv")
    assert "stop" not in trials and len(set(trials.day.values)) == 2


def test_allen_fluorescence_is_the_demixed_trace():
    with h5py.File("allen.nwb", "w") as file:
        file["nwb_version"] = "NWB-1.0.5"
        group = file.create_group("processing/brain_observatory_pipeline/Fluorescence")
        for suffix, level in {"": 500, "_demixed_signal": 300, "_neuropil_response": 100}.items():
            group[f"imaging_plane_1{suffix}/data"] = np.full((2, 9), level)
            group[f"imaging_plane_1{suffix}/timestamps"] = np.arange(9) / 10
        group["imaging_plane_1_neuropil_response/r"] = [0.5, 0.5]
    assert_recording("allen.nwb", np.full((2, 9), 250), "fluorescence", series="Fluorescence")


def write_mat_73(path, traces):
    """A cell of two arrays, and a sparse array, in MATLAB's layout."""
    with h5py.File(path, "w", userblock_size=512) as file:
        cells = [file.create_dataset(f"#refs#/{k}", data=k * traces.T).ref for k in (1, 2)]
        file.create_dataset("cell", data=cells, dtype=h5py.ref_dtype).attrs["MATLAB_class"] = (
            b"cell"
        )
        sparse = scipy.sparse.csc_array(traces)
        file["S/data"], file["S/ir"], file["S/jc"] = sparse.data, sparse.indices, sparse.indptr
        file["S"].attrs["MATLAB_sparse"] = len(traces)


@pytest.mark.parametrize("seed", range(3))
def test_collections_of_arrays(seed):
    plane = draw_plane(seed)
    traces = np.where(plane["F"] > 150, plane["F"], 0).astype(float)
    is_cell = plane["iscell"][:, 0]
    times = np.arange(40) / 10
    stored = traces.T if seed == 1 else traces
    scipy.io.savemat("sparse.mat", {"S": scipy.sparse.csc_array(stored), "time": times})
    np.savez("plain.npz", traces=stored, t=times, note=np.array({"a": 1}))
    np.savez_compressed("packed.npz", traces=np.asfortranarray(stored), time_ms=1000 * times)
    with h5py.File("plain.h5", "w") as file:
        file.create_dataset("day1/dff", data=stored, compression="lzf", shuffle=True)
        file["day1/timestamps"] = times
    packing = {"dff": {"dtype": "i4", "scale_factor": 1e-6, "_FillValue": -1}}
    time = "time", 1000 * times, {"units": "ms"}
    xr.Dataset({"dff": (("cell", "time"), traces)}, {"time": time}).to_netcdf(
        "a.nc", encoding=packing
    )
    np.savetxt(
        "a.csv",
        np.c_[times, traces.T],
        delimiter=",",
        comments="",
        header="Seconds," + ",".join("abcdefghi"[: len(traces)]),
    )
    for path in "sparse.mat", "plain.npz", "packed.npz", "plain.h5", "a.nc", "a.csv":
        assert_recording(path, traces, "unknown")
    scipy.io.savemat("own.mat", {"dff": traces, "iscell": is_cell})
    assert_recording("own.mat", traces[is_cell > 0], "unknown", rate=10)
    write_mat_73("new.mat", traces)
    assert "cell{1}, cell{2}" in get_error_message("data", "new.mat", "--rate=10")
    assert_recording("new.mat", 2 * traces, "unknown", rate=10, series="cell{2}")
    assert_recording("new.mat", traces, "unknown", rate=10, series="S")
    assert "pickle" in get_error_message("data", "plain.npz", "--series=note")


def test_minian():
    traces = draw_plane(0)["F"][:3]
    variables = {"C": (("frame", "unit_id"), traces.T), "S": (("unit_id", "frame"), traces / 2)}
    xr.Dataset(variables, {"unit_id": [4, 9, 11], "frame": range(40)}).to_netcdf("minian.nc")
    assert_recording("minian.nc", traces, "demixed", rate=10, series="C")
    assert_recording("minian.nc", traces / 2, "deconvolved", rate=10, series="S")
    assert read("minian.nc", rate=10, series="C").unit.values.tolist() == [4, 9, 11]


def test_a_sound_file_is_not_called_damaged():
    with h5py.File("filtered.h5", "w") as file:
        file.create_dataset("dff", (3, 9), "f4", compression=305, allow_unknown_filter=True)
    Path("a.xlsx").touch()
    Path("a.yaml").touch()
    Path("a.nwb.zarr").mkdir()
    causes = {"filtered.h5": "filter 305", "a.xlsx": "CSV", "a.yaml": "YAML", "a.nwb.zarr/": "Zarr"}
    for path, cause in causes.items():
        message = get_error_message("data", path, "--rate=10")
        assert cause in message and "damaged" not in message


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("neuroconv_suite2p.nwb", "s2p_single"),
        ("neuroconv_caiman_offset.nwb", "caiman_2p_offset.hdf5"),
    ],
)
def test_stored_exports(name, other):
    directory = ROOT.parent / "shared/faults/recordings"
    if not directory.exists():
        pytest.skip(f"{directory} is not here")
    original = read(directory / other, rate=10)
    assert_recording(directory / name, original.traces, original.signal)
