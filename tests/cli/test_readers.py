"""Each format gives the numbers that were saved, and each known pitfall is handled."""

import gzip
import pickle
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.ndimage
from conftest import get_error_message, hebbly, hebbly_json, shared, write_events, write_model

F = np.random.default_rng(0).uniform(100, 200, (4, 60)).round(2)
NEUROPIL = np.random.default_rng(1).uniform(10, 50, (4, 60)).round(2)
ISCELL = np.array([[1, 0.9], [0, 0.1], [1, 0.8], [1, 0.7]])
TIMES = np.arange(60) / 10


def traces(file, *options):
    """Unit, frame: as one trial that takes the whole recording."""
    data = hebbly_json("data", file, *options)
    whole = [write_events(time=[data["start"]]), f"--window=0,{data['duration']}"]
    return np.array(hebbly_json("analyze", "average", file, *options, *whole)["average"])[0].T


def assert_reads(expected, file, *options):
    assert traces(file, *options) == pytest.approx(expected, rel=1e-5, abs=1e-6)


def warnings(file, *options):
    return " ".join(hebbly_json("data", file, *options)["warnings"])


def write_nwb(data=F.T, rate=10.0, timestamps=None, rois=range(4), iscell=None, **attributes):
    with h5py.File("data.nwb", "w") as file:
        file.attrs["nwb_version"] = np.bytes_("2.6.0")
        table = file.create_group("processing/ophys/ImageSegmentation/cells")
        table["id"] = np.arange(4) + 100
        if iscell is not None:
            table["iscell"] = iscell
        series = file.create_group("processing/ophys/any name/traces")
        series.parent.attrs["neurodata_type"] = attributes.pop("container", "Fluorescence")
        series.attrs["neurodata_type"] = "RoiResponseSeries"
        series.create_dataset("data", data=data, compression="gzip").attrs.update(attributes)
        series.create_dataset("rois", data=list(rois)).attrs["table"] = table.ref
        if rate is not None:
            series.create_dataset("starting_time", data=2.0).attrs["rate"] = rate
        if timestamps is not None:
            file["acquisition/timestamps"] = timestamps
            series["timestamps"] = h5py.SoftLink("/acquisition/timestamps")
    return "data.nwb"


def write_suite2p(directory="suite2p/plane0", f=F):
    Path(directory).mkdir(parents=True)
    for name, array in {"F": f, "Fneu": NEUROPIL, "spks": F / 100, "iscell": ISCELL}.items():
        np.save(f"{directory}/{name}.npy", array.astype("f4"))
    return directory


def test_nwb_as_pynwb_writes_it():
    pynwb = pytest.importorskip("pynwb")
    file = pynwb.NWBFile("", "id", datetime(2020, 1, 1, tzinfo=UTC))
    channel = pynwb.ophys.OpticalChannel(name="green", description="", emission_lambda=510.0)
    plane = file.create_imaging_plane(
        "plane", channel, "", file.create_device("scope"), 920.0, "GCaMP6s", "V1"
    )
    module = file.create_processing_module("ophys", "")
    cells = module.add(pynwb.ophys.ImageSegmentation()).create_plane_segmentation(
        "", plane, "cells"
    )
    for k in range(4):
        cells.add_roi(pixel_mask=[(k, k, 1.0)])
    rois = cells.create_roi_table_region("", region=list(range(4)))
    module.add(pynwb.ophys.DfOverF()).create_roi_response_series(
        name="dff", data=F.T / 200, rois=rois, unit="1", timestamps=TIMES + 5
    )
    file.add_trial_column("tone", "")
    file.add_trial_column("licks", "", index=True)
    file.add_trial(7.0, 8.0, tone="low", licks=[1, 2])
    file.add_trial(5.5, 6.5, tone="high", licks=[3])
    with pynwb.NWBHDF5IO("data.nwb", "w") as io:
        io.write(file)
    data = hebbly_json("data", "data.nwb")
    assert [data[key] for key in ("units", "frames", "rate", "trials")] == [4, 60, 10, 2]
    assert data["signal"] == "dF/F"
    assert data["labels"] == {"licks": ["3", "1|2"], "tone": ["high", "low"]}
    high, low = hebbly_json("analyze", "average", "data.nwb", "--label=Tone")["average"]
    assert np.array([high, low]) == pytest.approx(np.array([F.T[5:15], F.T[20:30]]) / 200)


def test_nwb_orientation_conversion_and_cells():
    assert_reads(F, write_nwb(F))
    assert "transpose" in warnings("data.nwb")
    assert_reads(F[:, :4], write_nwb(F[:, :4].T))
    assert not warnings("data.nwb")
    assert_reads(
        F.round() * 0.5 - 3, write_nwb(F.T.round().astype("u2"), conversion=0.5, offset=-3)
    )
    for flags in (ISCELL, ISCELL[:, 0], ISCELL[:, 0] > 0):
        assert_reads(F[[0, 2]], write_nwb(F.T[:, :3], rois=[3, 1, 0], iscell=flags))
    assert_reads(F[:3], "data.nwb", "--all-cells")
    assert "lists 3 ROIs" in get_error_message("data", write_nwb(rois=range(3)))
    assert "row 7" in get_error_message("data", write_nwb(rois=[0, 1, 2, 7]))


def test_nwb_rates_and_timestamps():
    message = get_error_message("data", write_nwb(rate=0.0))
    assert "0 Hz" in message and "--rate" in message
    assert hebbly_json("data", "data.nwb", "--rate=30Hz")["duration"] == pytest.approx(2)
    assert "600 s" in warnings(write_nwb(rate=0.1))
    assert "timestamps are used" in warnings(write_nwb(rate=5.0, timestamps=TIMES))
    assert hebbly_json("data", "data.nwb")["rate"] == 10
    for count in (59, 61):
        message = get_error_message("data", write_nwb(rate=None, timestamps=np.arange(count) / 10))
        assert f"60 frames and {count} timestamps" in message and "--trim" in message
        assert_reads(F[:, :count], "data.nwb", "--trim")
        assert_reads(F, "data.nwb", "--rate=10")
    assert "must rise" in get_error_message("data", write_nwb(rate=None, timestamps=TIMES[::-1]))
    Path("data.nwb").write_bytes(Path("data.nwb").read_bytes()[:3000])
    assert "cut short" in get_error_message("data", "data.nwb")


def test_other_projects_nwb_files():
    with gzip.open(shared("nwb/v2.5.0_optinist_transposed.nwb.gz")) as packed:
        Path("a.nwb").write_bytes(packed.read())
    assert "--rate" in get_error_message("data", "a.nwb")
    with h5py.File("a.nwb") as file:
        assert_reads(
            file["processing/ophys/Fluorescence/Fluorescence/data"][:], "a.nwb", "--rate=30"
        )
    two = shared("nwb/v2.6.0_optinist_caiman.nwb")
    assert traces(two, "--rate=30").shape == (4, 1000)
    assert "Background" in get_error_message("data", two, "--rate=30", "--series=absent")
    assert traces(shared("nwb/v2.0b_RoiResponseSeries.nwb")).shape == (1, 10)
    assert "no RoiResponseSeries" in get_error_message(
        "data", shared("nwb/v2.0b_TimeIntervals.nwb")
    )


def test_allen_nwb_1():
    shares = np.array([0.1, 0.2, 0.3, 0.4])
    with h5py.File("allen.nwb", "w") as file:
        file["nwb_version"] = "NWB-1.0.5"
        root = file.create_group("processing/brain_observatory_pipeline")
        for name, data in {"DfOverF": F / 200, "Fluorescence": F}.items():
            root[f"{name}/imaging_plane_1/data"] = data
            root[f"{name}/imaging_plane_1/timestamps"] = TIMES + 30
        root["Fluorescence/imaging_plane_1_neuropil_response/data"] = NEUROPIL
        root["Fluorescence/imaging_plane_1_neuropil_response/r"] = shares
        gratings = file.create_group("stimulus/presentation/drifting_gratings_stimulus")
        gratings["features"] = np.array([b"orientation", b"blank_sweep"])
        gratings["data"] = [[90, 0], [np.nan, 1], [0, 0]]
        gratings["frame_duration"] = [[5.0, 10], [20, 25], [40, 45]]
    assert_reads(F / 200, "allen.nwb")
    assert_reads(F - shares[:, None] * NEUROPIL, "allen.nwb", "--series=Fluorescence")
    found = hebbly_json("analyze", "average", "allen.nwb", "--label=orientation")
    assert found["labels"]["class"] == ["0", "90", "nan"]
    assert np.array(found["average"][0]) == pytest.approx(F.T[40:45] / 200)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_suite2p_directories():
    directory = write_suite2p()
    np.save(f"{directory}/ops.npy", np.array(Trap()), allow_pickle=True)
    assert "--rate" in get_error_message("data", directory)
    assert "pickle" in get_error_message("data", f"{directory}/ops.npy", "--rate=10")
    Path("plain.npy").write_bytes(pickle.dumps(Trap()))
    assert "not a .npy" in get_error_message("data", "plain.npy", "--rate=10")
    assert not Path("sprung").exists()
    corrected = (F - 0.7 * NEUROPIL)[[0, 2, 3]]
    for path in (".", "suite2p", directory, f"{directory}/F.npy"):
        assert_reads(corrected, path, "--rate=10")
    assert hebbly_json("data", directory, "--rate=10")["signal"] == "fluorescence"
    assert_reads(F, directory, "--rate=10", "--all-cells", "--neuropil=0")
    assert_reads(F / 100, directory, "--rate=10", "--all-cells", "--series=spks")
    write_suite2p("suite2p/plane1", F + 1)
    assert_reads(np.vstack([corrected, corrected + 1]), "suite2p", "--rate=10")
    write_suite2p("suite2p/plane2", F[:, :59])
    assert "59 frames" in get_error_message("data", "suite2p/plane2", "--rate=10")


@pytest.mark.parametrize("compressed", [False, True])
def test_fall_mat(compressed):
    whole = {"F": F.astype("f4"), "Fneu": NEUROPIL, "iscell": ISCELL, "ops": {"fs": 10, "tau": 1.0}}
    scipy.io.savemat("Fall.mat", whole, do_compression=compressed)
    assert_reads((F - 0.7 * NEUROPIL)[[0, 2, 3]], "Fall.mat")
    Path("Fall.mat").write_bytes(Path("Fall.mat").read_bytes()[:1500])
    assert "cut short" in get_error_message("data", "Fall.mat", "--rate=10", "--all-cells")
    scipy.io.savemat("Fall.mat", {"F": F})
    assert "Fneu" in get_error_message("data", "Fall.mat", "--rate=10")


def test_caiman():
    def write(**estimates):
        with h5py.File("caiman.hdf5", "w") as file:
            file["params/data/fr"] = 10
            for name, value in {"C": F, "YrA": NEUROPIL, "nr": 184, **estimates}.items():
                file[f"estimates/{name}"] = value
        return "caiman.hdf5"

    assert_reads(F + NEUROPIL, write(F_dff="NoneType", idx_components="NoneType"))
    assert "not dF/F" in warnings("caiman.hdf5")
    assert hebbly_json("data", "caiman.hdf5")["signal"] != "dF/F"
    assert "no series" in get_error_message("data", "caiman.hdf5", "--series=F_dff")
    assert_reads(F[[1, 3]] / 200, write(F_dff=F / 200, idx_components=[3, 1]))
    assert "--all-cells" in get_error_message("data", write(idx_components=[9]))


def rows_of(first, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in np.vstack([first, F]).T)


def test_inscopix():
    heading = " , C0, C1, C2, C3\nTime(s)/Cell Status, accepted, rejected, undecided, accepted\n"
    Path("cells.csv").write_text(heading + rows_of(TIMES + 1.7e9, ", "))
    assert_reads(F[[0, 2, 3]], "cells.csv")
    assert hebbly_json("data", "cells.csv")["rate"] == 10
    Path("cells.csv").write_text("Time (s), C0, C1\n0, 1, 2\n0.1, nan, nan\n0.2, 3, \n0.3, 5, 8\n")
    options = [write_events(time=[0]), "--window=0,0.4", "--bin=0.4"]
    assert hebbly_json("analyze", "average", "cells.csv", *options)["average"] == [[[3, 5]]]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Mouse 7, day 2\n\n" + text.upper() + ",,,,\n",
        lambda text: text.replace(",", "\t"),
        lambda text: "".join(",".join(row.split(",")[::-1]) + "\n" for row in text.splitlines()),
    ],
)
def test_csv_as_people_save_it(saved):
    Path("cells.csv").write_text(saved("time,a,b,c,d\n" + rows_of(TIMES)))
    order = F[::-1] if saved("a,b\n") == "b,a\n" else F
    assert_reads(order, "cells.csv")
    Path("trials.csv").write_text(saved("tone,Start (ms)\n1.5,500.5\n2,2000\n"))
    options = ["--events=trials.csv", "--label=tone", "--window=0,100ms"]
    found = hebbly_json("analyze", "average", "cells.csv", *options)
    assert found["labels"]["class"] == ["1.5", "2"]
    assert np.array(found["average"])[:, 0] == pytest.approx(order.T[[5, 20]])


def test_a_row_of_units_counts_and_a_damaged_row_is_not_a_heading():
    Path("cells.csv").write_text("time,a,b,c,d\nms,V,V,V,V\n" + rows_of(1000 * TIMES))
    assert hebbly_json("data", "cells.csv")["rate"] == 10
    Path("cells.csv").write_text("time,a,b,c,d\n~" + rows_of(TIMES))
    assert "line 2" in get_error_message("data", "cells.csv", "--rate=10")


def test_an_empty_last_column_does_not_hide_the_heading():
    Path("cells.csv").write_text("time,a,b,c,d,e\n" + rows_of(TIMES).replace("\n", ",\n"))
    assert_reads(F, "cells.csv", "--rate=10")


def test_plain_arrays_and_which_way_round_they_lie():
    Path("pandas.csv").write_text(",0,1,2,3\n" + rows_of(np.arange(60)))
    np.save("fortran.npy", np.asfortranarray(F[None]).astype(">f8"))
    scipy.io.savemat("plain.mat", {"dff": F, "fs": 10})
    for name in ("pandas.csv", "fortran.npy", "plain.mat"):
        assert "--rate" in get_error_message("data", name)
        assert_reads(F, name, "--rate=10")
    np.save("turned.npy", F.T)
    np.save("times.npy", TIMES)
    assert "--units-in" in get_error_message("data", "turned.npy", "--rate=10")
    assert_reads(F, "turned.npy", "--rate=10", "--units-in=columns")
    assert_reads(F, "turned.npy", "--times=times.npy")
    assert "transpose" in warnings("turned.npy", "--rate=10", write_events(time=[1, 5]))
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file.create_dataset("dff", data=F.T).attrs["MATLAB_class"] = np.bytes_("double")
    with Path("new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_reads(F, "new.mat", "--rate=10")


def test_a_result_has_its_frames_trials_and_labels():
    model = write_model(
        state={"kind": 0},
        populations={"p": {"size": 3, "state": {"x": 0}}},
        step=["p.x = 100 * agent + step + index / 10"],
        protocol=[{"name": "go", "repeat": 3, "steps": "4 + 2 * go", "before": ["kind = go == 1"]}],
        record={"x": {"of": "p.x", "every": "2 ms", "by": "go", "labels": ["kind"]}},
    )
    hebbly("run", model, "--agents=3")
    data = hebbly_json("data", "model.h5")
    assert [data[key] for key in ("units", "frames", "rate", "trials")] == [3, 9, 500, 3]
    expected = np.arange(1, 18, 2) + np.arange(3)[:, None] / 10
    assert_reads(expected + 200, "model.h5", "--agent=2")
    found = hebbly_json("analyze", "average", "model.h5", "--label=kind", "--window=0,4ms")
    assert [agent["response"] for agent in found["agents"]] == [
        pytest.approx([first + 7.1, first + 6.1]) for first in (0, 100, 200)
    ]
    assert found["response"] == pytest.approx([107.1, 106.1])


def test_a_running_baseline_is_taken_within_each_segment():
    def expected(part):
        smooth = scipy.ndimage.uniform_filter1d(part, 21, mode="constant")
        smooth /= scipy.ndimage.uniform_filter1d(np.ones_like(part), 21, mode="constant")
        least = scipy.ndimage.minimum_filter1d(smooth, 11, mode="nearest")
        return part / scipy.ndimage.maximum_filter1d(least, 11, mode="nearest") - 1

    joined = np.hstack([F, 3 * F])
    np.save("joined.npy", joined)
    options = ["joined.npy", "--rate=10", "--dff=running", "--dff-window=1s"]
    assert_reads(expected(joined), *options)
    assert_reads(np.tile(expected(F), 2), *options, "--segments=60")
    np.save("times.npy", np.r_[TIMES, TIMES + 100])
    done = hebbly_json("data", "joined.npy", "--times=times.npy", "--dff=running")
    assert "2 segments" in done["processing"][0]


def test_baselines_that_cannot_be_right_are_flagged():
    np.save("f.npy", F * np.array([[1], [-1], [1], [1]]))
    for dff in ("running", "trial"):
        options = ["f.npy", "--rate=10", write_events(time=[2]), f"--dff={dff}"]
        assert "(ROI 1)" in warnings(*options)
    found = hebbly_json("analyze", "average", *options, "--window=0,1")
    assert found["roi"] == [0, 2, 3]
    assert np.array(found["average"][0]) == pytest.approx(
        (F.T[20:30] / F.T[10:20].mean(0) - 1)[:, [0, 2, 3]], abs=1e-6
    )
    assert "faulty baseline" in warnings(write_nwb(container="DfOverF"))
    assert "already dF/F" in get_error_message("data", "data.nwb", "--dff=running")


def test_trials_that_the_frames_do_not_cover_are_counted_out():
    np.save("f.npy", F)
    options = ["analyze", "average", "f.npy", "--rate=10", write_events(time=[0.2, 3, 5, 5.1])]
    found = hebbly_json(*options, "--window=0,1", "--baseline=-0.5,0")
    assert found["trials"] == 2 and "2 of 4 trials" in found["warnings"][0]
    assert "every trial" in get_error_message(*options, "--window=0,100")
    assert '"time,label"' in get_error_message(*options[:4], write_events(frame=[1]))
