"""Each kind of file, beside the Python library that users would read it with."""

import gzip
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import ndimage

from features import Row, Task, best_of, run_of, write_model
from features.interfaces import Interfaces
from peers import Floats
from peers.arrays import Array

SIZES = [(130, 9000), (1900, 21_000)]
Written = tuple[str, str, Callable[[], Array]]  # the path, the peer, and how that reads the traces


def from_hdf5(path: str, dataset: str) -> Array:
    with h5py.File(path) as file:
        return file[dataset][...]


def npy(traces: Floats) -> Written:
    np.save("traces.npy", traces)
    return "traces.npy", "NumPy", lambda: np.load("traces.npy")


def suite2p(traces: Floats) -> Written:
    Path("plane0").mkdir(exist_ok=True)
    flags = np.c_[np.arange(len(traces)) % 4 > 0, np.ones(len(traces))]
    for name, values in ("F", traces), ("Fneu", traces / 3), ("iscell", flags):
        np.save(f"plane0/{name}.npy", values)

    def read() -> Array:
        cells = np.load("plane0/iscell.npy")[:, 0] > 0
        return np.load("plane0/F.npy")[cells] - 0.7 * np.load("plane0/Fneu.npy")[cells]

    return "plane0", "NumPy", read


def csv(traces: Floats) -> Written:
    names = ",".join(f"C{unit}" for unit in range(len(traces)))
    with open("traces.csv", "w") as file:
        np.savetxt(file, traces.T[:1000], "%.6g", ",", header=names, comments="")
    header, block = Path("traces.csv").read_text().split("\n", 1)
    Path("traces.csv").write_text(f"{header}\n{block * (traces.shape[1] // 1000)}")
    return "traces.csv", "pandas", lambda: pd.read_csv("traces.csv", dtype=np.float32).to_numpy().T


def mat(traces: Floats) -> Written:
    scipy.io.savemat("traces.mat", {"dff": traces}, do_compression=True)
    return "traces.mat", "SciPy", lambda: scipy.io.loadmat("traces.mat")["dff"]


def mat_as_hdf5(traces: Floats) -> Written:
    with h5py.File("later.mat", "w", userblock_size=512) as file:
        file["dff"] = traces.T
    return "later.mat", "h5py", lambda: from_hdf5("later.mat", "dff").T


def nwb(traces: Floats) -> Written:
    series = "processing/ophys/DfOverF/RoiResponseSeries"
    with h5py.File("traces.nwb", "w") as file:
        file.attrs["nwb_version"] = "2.7.0"
        file.create_dataset(f"{series}/data", data=traces.T, compression="gzip", compression_opts=1)
        file[series].attrs["neurodata_type"] = "RoiResponseSeries"
    return "traces.nwb", "h5py", lambda: from_hdf5("traces.nwb", f"{series}/data").T


def caiman(traces: Floats) -> Written:
    with h5py.File("caiman.hdf5", "w") as file:
        file["estimates/F_dff"] = traces.astype(float)
        file.create_dataset("estimates/C", traces.shape, float)
    return "caiman.hdf5", "h5py", lambda: from_hdf5("caiman.hdf5", "estimates/F_dff")


def npz(traces: Floats) -> Written:
    np.savez("traces.npz", traces=traces)
    return "traces.npz", "NumPy", lambda: np.load("traces.npz")["traces"]


def plain_hdf5(traces: Floats) -> Written:
    with h5py.File("plain.h5", "w") as file:
        file.create_dataset("dff", data=traces, compression="lzf")
    return "plain.h5", "h5py", lambda: from_hdf5("plain.h5", "dff")


def nwb_planes(traces: Floats) -> Written:
    paths = [f"processing/ophys/DfOverF/plane{index}" for index in range(5)]
    with h5py.File("planes.nwb", "w") as file:
        file.attrs["nwb_version"] = "2.7.0"
        for path, plane in zip(paths, np.array_split(traces, len(paths)), strict=True):
            file[f"{path}/data"] = plane.T
            file[path].attrs["neurodata_type"] = "RoiResponseSeries"

    def read() -> Array:
        return np.vstack([from_hdf5("planes.nwb", f"{path}/data").T for path in paths])

    return "planes.nwb", "h5py", read


FORMATS = {"NumPy": npy, "Suite2p": suite2p, "CSV": csv, "MATLAB 7": mat}
FORMATS |= {"MATLAB 7.3": mat_as_hdf5, "NWB": nwb, "CaImAn": caiman}
FORMATS |= {"NumPy archive": npz, "HDF5 with LZF": plain_hdf5, "NWB planes": nwb_planes}


def checked(read: Callable[[], Array]) -> float:
    """As Hebbly does: a float32 row for each unit, and one pass that would show a missing value."""
    return float(np.ascontiguousarray(read(), np.float32).mean(1).mean())


def running_baseline() -> Array:
    traces = np.load("traces.npy")
    lows = ndimage.minimum_filter1d(ndimage.uniform_filter1d(traces, 61), 1801)
    return traces / ndimage.maximum_filter1d(lows, 1801) - 1


def tables() -> Iterator[Row]:
    for images in 900, 55_000:
        pixels = np.random.default_rng(0).integers(-200, 256, (images, 28, 28)).clip(0)
        head = b"\0\0\x08\x03" + np.array(pixels.shape, ">u4").tobytes()
        Path("a.idx.gz").write_bytes(gzip.compress(head + pixels.astype("u1").tobytes(), 1))

        def read() -> float:
            values = np.frombuffer(gzip.decompress(Path("a.idx.gz").read_bytes()), "u1", offset=16)
            return float(values.astype(np.float32)[:784].mean())

        model = write_model(0, "mean(images[0])", data={"images": "a.idx.gz"})
        yield Row(f"IDX, {images} x 784", run_of(model), "NumPy", partial(best_of, read))


def rows(_: Interfaces) -> Iterator[Row]:
    for units, frames in SIZES:
        traces = 1 + np.random.default_rng(0).random((units, frames), np.float32)
        for name, write in [*FORMATS.items(), ("A running baseline", npy)]:
            path, peer, read = write(traces)
            options: dict[str, object] = {"rate": 30}
            if name not in FORMATS:
                peer, read, options = "SciPy", running_baseline, options | {"dff": "running"}
            yield Row(
                f"{name}, {units} x {frames}",
                Task("data", [path], options),
                peer,
                partial(best_of, partial(checked, read)),
                measure="traces",
            )
    yield from tables()
